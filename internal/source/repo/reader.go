// Package repo reads a repository as its own tools deploy it. Each tool is a Reader in a package below this one.
//
// Every file from which a tool could start is a candidate, and is deployed on paper. A candidate whose file another
// one takes in is a base or a child, and is dropped. Those that remain are the roots. Nothing here opens a connection, runs a program,
// or reads a file that was not given.
package repo

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Reader knows how one tool deploys. Every field but Tool is optional.
type Reader struct {
	// Tool is the tool's name, as the report gives it.
	Tool string

	// Roots returns the files from which the tool could be run, such as each helmfile.yaml. Those that another
	// takes in are dropped later. It should leave out those that cannot reach one of NVIDIA's charts.
	Roots func(r *Repo) []string
	// Read deploys one of the Roots, which is d.Root. It may be called several times.
	Read func(d *Deployment)
	// Implicit is set if such a file does not show that anybody deploys it, as a kustomization or a chart does not.
	Implicit bool

	// Controllers act on the objects that reach a cluster.
	Controllers []Controller

	// Links returns what a file refers to. It is called for every file, so it must be quick. It may name too much.
	Links func(r *Repo, path string) Links
}

// A Controller acts on the objects of one kind.
type Controller struct {
	Group, Kind string
	// Leaf is set if such an object is usually deployed by something else, and so does not show that it is in use.
	Leaf bool
	// Reconcile deploys what the object asks for. It may be called several times.
	Reconcile func(d *Deployment, object *values.Value)
}

// Links are what decides whether a file is Relevant.
type Links struct {
	// Paths are the files and directories that the file may take in. It is relevant if one of them is, or anything below.
	Paths []string
	// Uses are objects from which it takes a chart or values. It is relevant if the file of such an object mentions one of NVIDIA's charts.
	Uses []Ref
	// Generates are objects that the file makes without spelling them out. It is relevant once Find looks for one.
	Generates []Ref
}

// A Ref names an object. An empty Namespace matches any.
type Ref struct{ Group, Kind, Namespace, Name string }

// RefOf returns the Ref of an object.
func RefOf(object *values.Value) Ref {
	group, _, grouped := strings.Cut(object.Get("apiVersion").Text(), "/")
	if !grouped {
		group = ""
	}
	meta := object.Get("metadata")
	return Ref{Group: group, Kind: object.Get("kind").Text(), Namespace: meta.Get("namespace").Text(), Name: meta.Get("name").Text()}
}

func (r Ref) String() string { return r.Kind + " " + r.Name }

// anywhere returns the Ref without its namespace.
func (r Ref) anywhere() Ref {
	r.Namespace = ""
	return r
}

// anyName returns the Ref of all the objects of r's kind.
func (r Ref) anyName() Ref { return Ref{Group: r.Group, Kind: r.Kind} }

// MayBeIn reports whether an object's namespace may be the one wanted. Several tools fill in a namespace that is left out.
func (r Ref) MayBeIn(namespace string) bool {
	unknown := func(name string) bool {
		return name == "" || strings.Contains(name, "${") || strings.Contains(name, "{{")
	}
	return unknown(r.Namespace) || unknown(namespace) || r.Namespace == namespace
}

// IsForControllers reports whether a controller may act on an object, or look for it.
func IsForControllers(ref Ref) bool {
	switch ref.Group {
	case "":
		return ref.Kind == "ConfigMap" || ref.Kind == "Secret"
	case "argoproj.io":
		return strings.HasPrefix(ref.Kind, "Application")
	}
	return slices.ContainsFunc([]string{".toolkit.fluxcd.io", "helm.cattle.io", "fleet.cattle.io", "cluster.x-k8s.io"}, func(suffix string) bool {
		return strings.HasSuffix(ref.Group, suffix)
	})
}
