package fleet

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A pool that gets lost returns its nodes to the device plugin, and drains them
// to do so. So it is worth looking for pools in the places that are not read.

// findMisplacedKeys looks beside "gpu", where other tools keep their keys.
func (c *Cluster) findMisplacedKeys(merged *values.Value) {
	for _, f := range merged.Fields() {
		_, typo := diag.Nearest(f.Key, []string{"gpu"})
		switch {
		case f.Key == "gpu":
		case c.sharesPools(f):
		case strings.EqualFold(f.Key, "gpu") || f.Key == "gpus" || c.containsPools(f.Value.Get("pools")) || typo && f.Value.Get("components") != nil || isMisspeltGPU(f):
			c.Problems = append(c.Problems, values.Problem{Pos: f.Pos, Message: "unknown key " + f.Key, Key: f.Key, Valid: []string{"gpu"}})
		case c.containsPools(f.Value.At("gpu.pools")):
			c.problem(f.Value.Locate("gpu"), "gpu must stand at the top, and is under %s", f.Key)
		case c.isPool(f):
			c.problem(f.Pos, "the pool %s must stand under gpu.pools", f.Key)
		case c.containsPools(f.Value) || merged.Get("gpu") != nil && slices.Contains([]string{"classes", "quotas", "migStrategy", "waivers"}, f.Key):
			c.problem(f.Pos, "%s must stand under gpu", f.Key)
		}
	}
}

// sharesPools reports whether f holds settings that a layer's pools take by a YAML
// alias. Those keep the positions that they have at their anchor, so what f
// itself takes by an alias stands above it.
func (c *Cluster) sharesPools(f values.Field) bool {
	if !c.isPool(f) && !c.containsPools(f.Value) {
		return false
	}
	anchored := map[diag.Pos]bool{}
	for _, leaf := range leaves(f.Value) {
		at := leaf.Pos()
		anchored[at] = at.File == f.Pos.File && at.Line >= max(f.Pos.Line, 1)
	}
	return slices.ContainsFunc(c.Layers, func(layer *values.Value) bool {
		for _, leaf := range leaves(layer.Get("gpu", "pools")) {
			if anchored[leaf.Pos()] {
				return true
			}
		}
		return false
	})
}

// isPool reports whether f is a whole pool, or a layer's change to how one of the cluster's pools serves its GPUs.
func (c *Cluster) isPool(f values.Field) bool {
	if f.Value.Get("gpus") != nil && f.Value.Get("model") != nil {
		return true
	}
	_, declared := c.Spec.Pools[f.Key]
	return declared && hasAnyKey(f.Value, "mig", "sharing", "advertiser", "gpus")
}

func (c *Cluster) containsPools(v *values.Value) bool {
	return slices.ContainsFunc(v.Fields(), c.isPool)
}

// isMisspeltGPU takes gup and gpuu for typos, and not cpu or tpu, which another tool may well have.
func isMisspeltGPU(f values.Field) bool {
	letters := slices.Compact(slices.Sorted(slices.Values([]byte(strings.ToLower(f.Key)))))
	_, near := diag.Nearest(f.Key, []string{"gpu"})
	typo := near && len(f.Key) != len("gpu") || len(f.Key) == len("gpu") && string(letters) == "gpu"
	return typo && hasAnyKey(f.Value, "pools", "components", "profile", "migStrategy", "classes", "quotas")
}

func hasAnyKey(v *values.Value, keys ...string) bool {
	return slices.ContainsFunc(v.Fields(), func(f values.Field) bool { return slices.Contains(keys, f.Key) })
}
