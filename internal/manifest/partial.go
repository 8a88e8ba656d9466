package manifest

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/values"
)

// addPage takes the items of one page of a list. They exist, and prove nothing absent.
func (in *Input) addPage(list *values.Value) error {
	whole := maps.Clone(in.dump.cluster.Kinds)
	in.dump.cluster.Kinds = nil
	if err := in.addList(list.Get("items").Items(), list.Get("kind").Text()); err != nil {
		return err
	}
	if in.pages == nil {
		in.pages = map[string]diag.Pos{}
	}
	for kind := range in.dump.cluster.Kinds {
		in.pages[kind] = diag.Pos{File: list.Pos().File}
	}
	in.dump.cluster.Kinds = whole
	return nil
}

// HasList reports whether the input has a cluster's list of some kind, or a page of one.
func (in *Input) HasList() bool { return len(in.dump.cluster.Kinds)+len(in.pages) > 0 }

// Unfinished names the lists of which the input lacks the last page.
func (in *Input) Unfinished() []diag.Note {
	var notes []diag.Note
	for _, kind := range slices.Sorted(maps.Keys(in.pages)) {
		if !in.dump.cluster.Kinds[kind] {
			notes = append(notes, diag.Notef(in.pages[kind],
				"metadata.continue shows that this is one page of a %sList, so the cluster may have more; kubectl get fetches all the pages", kind))
		}
	}
	return notes
}

// Contributes reports whether the input has anything that a result may depend on.
// A pod, a quota or a Namespace is not Recognised by itself, but counts beside a dump.
func (in *Input) Contributes() bool {
	return in.Recognised() || len(in.Submitted())+len(in.Workflows) > 0 || in.dump.supplements() || in.loose.supplements()
}

func (o *objects) supplements() bool {
	c := &o.cluster
	return c.UID != "" || o.chartFile != nil || slices.Max([]int{
		len(o.placed), len(o.quotas), len(o.sources), len(o.generators), len(o.patches), len(o.included),
		len(c.Workloads), len(c.Jobs), len(c.Budgets), len(c.Volumes), len(c.VolumeClaims), len(c.NodeTemplates),
	}) > 0
}

// ClusterUID returns the UID of the dump's namespace kube-system, or "".
func (in *Input) ClusterUID() string { return in.dump.cluster.UID }
