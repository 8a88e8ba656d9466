// Package loader reads the input paths, and works out which documents describe which cluster.
package loader

import (
	"context"
	"io"
)

// Options say what to read, and what kind of input the command requires.
type Options struct {
	// Paths are fleets, other directories, files, cm://namespace/name, or "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// OpenConfigMap opens the snapshot at a path cm://namespace/name.
	OpenConfigMap func(ctx context.Context, path string) (io.ReadCloser, error)
	// Cluster selects one cluster by name. Each is a path pattern; every match is a separate cluster.
	Cluster, Each string
	Live          LiveMode
	// Out is the file that the result will be written to. It must not be a part of the input.
	Out string

	// NeedsFleet requires the input to be a fleet, alone or with a dump.
	NeedsFleet bool
	// HasSets and HasRules say that --set and --rules were given.
	HasSets, HasRules bool

	// Namespace is the default for workloads that have no namespace.
	Namespace string
	// Resubmit treats a dump that contains only workloads as new workloads to evaluate.
	Resubmit bool
}

// LiveMode says when the kubeconfig's cluster is read.
type LiveMode uint8

// Offline never connects to the cluster, Live always does, and LiveWithoutDump does if the input has no dump.
const (
	Offline LiveMode = iota
	Live
	LiveWithoutDump
)
