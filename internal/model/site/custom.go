package site

import (
	"cmp"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// A CustomKind is a kind of another project, such as an autoscaler or a queue, that is read from manifests, dumps and clusters alike.
type CustomKind struct {
	Group, Kind string
	// Resource is the plural that a cluster lists. It is empty for a kind that is only ever a file.
	Resource string
	// Versions are those that a cluster is asked for, newest first. A file may have any.
	Versions []string
	// ListedAs, if set, replaces the Name.
	ListedAs string
	// Record returns the parts of an object that are read, which is all that a snapshot keeps
	// beside its name, namespace and labels. They must have no credential and no free text.
	Record func(object *values.Value) *values.Value
}

// Name names the kind to Site.HasAll, and in a snapshot's list of kinds. Several projects have a Queue or a MachineSet.
func (k *CustomKind) Name() string { return cmp.Or(k.ListedAs, k.Kind+"."+k.Group) }

// A CustomObject is an object of a CustomKind.
type CustomObject struct {
	Kind *CustomKind
	Tree *values.Value
	// Live is set for an object of a dump or a cluster, and not for a manifest.
	Live bool
	// FromDirectory is set for a manifest that was found by searching a directory.
	FromDirectory bool
}

// Name returns the object's name.
func (o CustomObject) Name() string { return o.Tree.Get("metadata", "name").Text() }

// Namespace returns the object's namespace, or "".
func (o CustomObject) Namespace() string { return o.Tree.Get("metadata", "namespace").Text() }
