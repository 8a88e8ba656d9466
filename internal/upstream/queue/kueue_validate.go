package queue

import (
	"cmp"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// mistakenKeys are the names that other objects have for a key of a ResourceFlavor.
var mistakenKeys = map[string]string{"nodeSelector": "nodeLabels", "labels": "nodeLabels", "taints": "nodeTaints"}

// misspelt returns an error for a key that stands in place of one that is read. Any other key may be a newer release's.
func misspelt(v *values.Value, read ...string) error {
	for _, f := range v.Fields() {
		nearest, typo := diag.Nearest(f.Key, read)
		if typo && !v.Get(nearest).IsSet() && nearest != f.Key {
			return diag.Errorf(f.Pos, "there is no key %s, but there is %s", f.Key, nearest)
		}
	}
	return nil
}

func validateFlavor(o site.CustomObject) error {
	spec := o.Tree.Get("spec")
	for _, f := range spec.Fields() {
		if right := mistakenKeys[f.Key]; right != "" {
			return diag.Errorf(f.Pos, "there is no key %s, but there is %s", f.Key, right)
		}
	}
	return misspelt(spec, "nodeLabels", "nodeTaints", "tolerations", "topologyName")
}

// validateClusterQueue refuses the keys that the CRD does, and the limits that validateLimit of Kueue's webhook does.
func validateClusterQueue(o site.CustomObject) error {
	spec := o.Tree.Get("spec")
	if spec.Get("cohort").IsSet() && strings.HasSuffix(o.Tree.Get("apiVersion").Text(), "/v1beta2") {
		return diag.Errorf(spec.Locate("cohort"), "the key cohort of v1beta1 is cohortName in v1beta2")
	}
	hasCohort := cmp.Or(spec.Get("cohortName").Text(), spec.Get("cohort").Text()) != ""
	err := misspelt(spec, "resourceGroups", "namespaceSelector", "cohortName", "cohort", "stopPolicy")
	for _, g := range spec.Get("resourceGroups").Items() {
		for _, f := range g.Get("flavors").Items() {
			for _, r := range f.Get("resources").Items() {
				err = cmp.Or(err, misspelt(r, "name", "nominalQuota", "borrowingLimit", "lendingLimit"))
				if limit := cmp.Or(r.Get("borrowingLimit"), r.Get("lendingLimit")); limit.IsSet() && !hasCohort {
					err = cmp.Or(err, diag.Errorf(limit.Pos(), "a borrowingLimit or lendingLimit needs a cohort"))
				}
			}
		}
	}
	return err
}
