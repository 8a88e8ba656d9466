package render

import (
	"bytes"
	"context"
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
	// Installs is set if the files install the charts. Only such files keep the old config beside the new.
	Installs bool
	// Controller is the owner that a cluster shows on what the tool installs. It is empty for a tool that a person runs.
	Controller site.Controller
	// ForHub is set if the manifests of all clusters are applied to one hub cluster.
	ForHub bool
	// ReadsSecrets is set if the tool can take a Helm value from a Secret.
	ReadsSecrets bool

	// KeepsQuotas says when the tool leaves in force a quota that is no longer rendered. It is empty if it never does.
	KeepsQuotas string

	// unnamed is set if the header of a file does not name the target. Such targets may share no file name.
	unnamed bool

	Files []FileSpec
	// Others, if not nil, describes the files of any other name. They are removed as soon as they are no longer rendered.
	Others *FileSpec
	// WhyEmpty says why a folder may have no files.
	WhyEmpty string

	build func(Input, *Folder) error
	// review, if not nil, is the target's part of Review.
	review func(ctx context.Context, dir string, folders []*Folder)
	// Dir, if not nil, returns the output directory that the fleet declares, or "".
	Dir func(*fleet.Cluster) string
	// HowToInstall tells a person what to do with a folder that was just written. path quotes one of its files.
	HowToInstall func(path func(name string) string) []string
	// Step returns the line in a plan's commands that installs a folder. It is a shell comment if a controller installs it.
	Step func(folder string, narrow bool) string
}

// A FileSpec is one of the files of a Target.
type FileSpec struct {
	Name string
	// Chart is set for a plain Helm values file, and names its chart.
	Chart      site.Chart
	Executable bool
	// Printed is set if render prints the file when there is no --out.
	Printed bool
	// AfterRemoval tells the user what stays in the cluster after the file is removed.
	AfterRemoval string
}

// An Input is an evaluated cluster of a fleet.
type Input struct {
	*analysis.Result
	// Elements returns the files of the fleet's ACM elements and of the built-in element, which may be nil.
	Elements func(builtin *policystack.Element) ([]policystack.File, error)
}

// observed returns the cluster as it is now, or nil if none was given.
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
	for i, f := range folder.Files {
		if t.readsBack(f.Name) {
			folder.Files[i].Data = bytes.Replace(f.Data, []byte(header), []byte(recordedHeader), 1)
		}
	}
	if t.Controller == site.ACM && in.Fleet.Spec.Rules.ManualSync {
		if err := checkInforms(folder); err != nil {
			return nil, err
		}
	}
	folder.Notes = append(folder.Notes, h.notes(in.Widened)...)
	if err := folder.addAutoscalers(in); err != nil {
		return nil, err
	}
	if t.KeepsQuotas != "" {
		folder.Notes = append(folder.Notes, h.quotaNotes(in.Widened, t.KeepsQuotas)...)
	}
	if len(folder.Files) > 0 {
		folder.Notes = append(folder.Notes, h.controllerNotes(in.Fleet, in.Widened, t)...)
	}
	if why := in.Pruning.Unseen; why != "" {
		folder.Notes = append(folder.Notes, "--narrow dropped nothing, since "+why+". Use --live, which sees every node.")
	}
	return folder, nil
}

// Review adds the notes that depend on other clusters' folders, or on what dir contains before it is written. dir may be "".
func (t *Target) Review(ctx context.Context, dir string, folders []*Folder) {
	if t.review != nil {
		t.review(ctx, dir, folders)
	}
}

// File returns the FileSpec of the named file, with an empty Name if the target has no such file.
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

// header returns the comment that begins each file.
func (t *Target) header() string {
	if t.unnamed {
		return header
	}
	return header + targetMark + t.Name + "\n"
}

// TargetFor returns the target of the tool that owns a cluster's operator.
func TargetFor(observed *site.Site) *Target {
	owner := observed.InstallOf(site.OperatorChart).Controller
	i := slices.IndexFunc(Targets, func(t *Target) bool { return t.Controller == owner })
	return Targets[max(i, 0)]
}
