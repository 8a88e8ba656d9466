// Package loader reads paths, and says which documents describe which cluster.
package loader

import (
	"context"
	"io"
)

// Options say what to read, and what the command needs of it.
type Options struct {
	// Paths are fleets, other directories, files, cm://namespace/name, or "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// OpenConfigMap opens the snapshot at a path cm://namespace/name.
	OpenConfigMap func(ctx context.Context, path string) (io.ReadCloser, error)
	// Cluster picks one of several, and Each is a pattern whose matches are one cluster each.
	Cluster, Each string
	Live          Liveness
	// Out is the file that the result will go to, which may not be a part of the input.
	Out string

	// NeedsFleet refuses input that is not a fleet, alone or with a dump.
	NeedsFleet bool
	// HasSets and HasRules say that --set and --rules were given.
	HasSets, HasRules bool

	// Namespace is for the workloads that state none.
	Namespace string
	// Resubmit takes a dump of only workloads for workloads to evaluate.
	Resubmit bool
}

// Liveness says when the kubeconfig's cluster is read.
type Liveness uint8

// Only the first never opens a connection.
const (
	Offline Liveness = iota
	Live
	LiveWithoutDump
)
