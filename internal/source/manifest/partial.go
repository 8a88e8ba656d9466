package manifest

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// addPage adds the items of a page that is not the last of its list.
func (in *Input) addPage(list *values.Value) error {
	whole := maps.Clone(in.dump.cluster.Kinds)
	onlyIn := maps.Clone(in.dump.cluster.OnlyIn)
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
	in.dump.cluster.OnlyIn = onlyIn
	return nil
}

// CheckPages rejects a paginated list whose last page is not in the input. The
// missing objects would be mistaken for absent.
func (in *Input) CheckPages() error {
	for _, kind := range slices.Sorted(maps.Keys(in.pages)) {
		if !in.dump.cluster.Kinds[kind] {
			return diag.Errorf(in.pages[kind],
				"metadata.continue shows that this is only one page of a %sList; save the output of kubectl get, which fetches all the pages", kind)
		}
	}
	return nil
}

// IsBlank reports whether the input has a document without values, as helm get values prints for a release that has none.
func (in *Input) IsBlank() bool { return in.blank && !in.Contributes() }

// Contributes reports whether the input has anything that a result may depend on. A pod,
// a quota or a Namespace is not Recognised by itself, but matters together with a dump.
func (in *Input) Contributes() bool {
	return in.Recognised() || len(in.pages)+len(in.Submitted())+len(in.Workflows) > 0 ||
		in.dump.hasSupportingObjects() || in.proposed.hasSupportingObjects()
}

func (o *objects) hasSupportingObjects() bool {
	c := &o.cluster
	return c.UID != "" || o.autoscalerStatus() != nil || slices.Max([]int{
		len(o.located), len(o.quotas), len(o.custom),
		len(c.Workloads), len(c.Jobs), len(c.PDBs), len(c.Volumes), len(c.VolumeClaims),
	}) > 0
}

// ClusterUID returns the UID of the dump's namespace kube-system, or "".
func (in *Input) ClusterUID() string { return in.dump.cluster.UID }

// MixesClusters reports whether the input has dumps of two clusters.
func (in *Input) MixesClusters() bool { return in.dump.mixed }
