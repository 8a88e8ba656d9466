package render

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// Targets are all the tools that a fleet can be rendered for. The first is the default.
var Targets = []*Target{Helm, ArgoCD, Flux, ACM, Ansible}

// A Target is a tool that takes a fleet's files to a cluster or to its hosts.
type Target struct {
	// Name is the value of --target, and Summary says in a line what it writes.
	Name, Summary string
	// Installs is set where the files install the charts. Only those are widened.
	Installs bool
	// Controller is the owner that a cluster shows for what it installs, and is empty for a tool that a person runs.
	Controller site.Controller
	// ForHub is set where the manifests of all clusters go to one place.
	ForHub bool
	// ReadsSecrets is set where it can take a value from a Secret.
	ReadsSecrets bool

	Files []FileSpec
	// Others, unless it is nil, stands for files of any other name. They go as soon as they are no longer rendered.
	Others *FileSpec
	// Lacks says why a folder may have no files.
	Lacks string

	build func(Input, *Folder) error
	// Dir, unless it is nil, returns where a fleet says that its folders are, or "".
	Dir func(*fleet.Cluster) string
	// HowToInstall tells a person what to do with a folder that was just written. path quotes one of its files.
	HowToInstall func(path func(name string) string) []string
	// Step installs a folder among a plan's commands. It is a comment where a person and a controller take it.
	Step func(folder string, narrow bool) string
}

// A FileSpec is one of the files of a Target.
type FileSpec struct {
	Name string
	// Chart is set on a file of bare values.
	Chart      site.Chart
	Executable bool
	// Printed is set where render prints it without --out.
	Printed bool
	// AfterRemoval says what outlives it in the cluster.
	AfterRemoval string
}

// An Input is an evaluated cluster of a fleet.
type Input struct {
	*analysis.Result
	// Elements returns the files of the fleet's ACM elements, beside a built-in one that may be nil.
	Elements func(builtin *policystack.Element) ([]policystack.File, error)
}

// observed returns nil where no cluster was given.
func (in Input) observed() *site.Site { return siteOf(in.Observed) }

func siteOf(a *allocation.Allocation) *site.Site {
	if a == nil {
		return nil
	}
	return a.Site
}

// Render returns a cluster's files.
func (t *Target) Render(in Input) (*Folder, error) {
	folder := &Folder{Cluster: in.Name, Target: t}
	if !t.Installs {
		return folder, t.build(in, folder)
	}
	h := handover{controller: t.Controller, narrow: in.Pruning.Done, observed: in.observed(), earlier: siteOf(in.Previous)}
	if err := h.check(in.Widened); err != nil {
		return nil, err
	}
	folder.Kept = in.Widened.Kept
	folder.Prune = in.Pruning.Done
	if err := t.build(in, folder); err != nil {
		return nil, err
	}
	folder.Notes = append(folder.Notes, h.notes(in.Widened)...)
	if why := in.Pruning.Unseen; why != "" {
		folder.Notes = append(folder.Notes, "--narrow dropped nothing, since "+why+". Use --live, which sees every node.")
	}
	return folder, nil
}

// File returns what the target says of a file. It has no Name where the target has no such file.
func (t *Target) File(name string) FileSpec {
	if i := slices.IndexFunc(t.Files, func(f FileSpec) bool { return f.Name == name }); i >= 0 {
		return t.Files[i]
	}
	if t.Others == nil {
		return FileSpec{}
	}
	other := *t.Others
	other.Name = name
	return other
}

// header begins each file. Only those for a controller name their target.
func (t *Target) header() string {
	if t.Controller == "" {
		return header
	}
	return header + targetMark + t.Name + "\n"
}

// TargetFor returns the target of the tool that owns a cluster's operator.
func TargetFor(observed *site.Site) *Target {
	owner := installOf(site.OperatorChart, observed).Controller
	i := slices.IndexFunc(Targets, func(t *Target) bool { return t.Controller == owner })
	return Targets[max(i, 0)]
}
