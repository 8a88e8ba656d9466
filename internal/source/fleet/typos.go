package fleet

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// If a pool is accidentally left out, its nodes are drained and returned to the device plugin. This
// file therefore looks for pools under misspelt or misplaced keys, which are otherwise not read.

// findMisplacedKeys checks the top-level keys other than "gpu". They are allowed,
// since other tools keep their keys there.
func (c *Cluster) findMisplacedKeys(merged *values.Value) {
	for _, f := range merged.Fields() {
		if f.Key == "gpu" || c.anchorsPools(f) {
			continue
		}
		needsGPUParent := merged.Get("gpu") != nil && slices.Contains([]string{"classes", "quotas", "migStrategy", "waivers"}, f.Key)
		switch {
		case c.containsPools(f.Value.Get("pools")) || isMisspeltGPU(f):
			c.Problems = append(c.Problems, values.Problem{Pos: f.Pos, Message: "unknown key " + f.Key, Key: f.Key, Valid: []string{"gpu"}})
		case c.containsPools(f.Value.At("gpu.pools")):
			c.problem(f.Value.Locate("gpu"), "gpu must be at the top, and is under %s", f.Key)
		case c.isPool(f):
			c.problem(f.Pos, "the pool %s must be under gpu.pools", f.Key)
		case c.containsPools(f.Value) || needsGPUParent:
			c.problem(f.Pos, "%s must be under gpu", f.Key)
		}
	}
}

// anchorsPools reports whether f contains a YAML anchor that a layer's pools refer to by an alias. Aliased values
// keep the positions of their anchor, so values positioned above f came from another anchor, and do not count.
func (c *Cluster) anchorsPools(f values.Field) bool {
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

// isPool reports whether f looks like a whole pool, or like a layer's change to the GPU settings of a declared pool.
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

// isMisspeltGPU reports whether f was probably meant to be "gpu". Keys such as gup and gpuu count if they contain any
// fleet setting. Keys such as cpu and tpu, which another tool may well use, count only if they contain components.
func isMisspeltGPU(f values.Field) bool {
	_, near := diag.Nearest(f.Key, []string{"gpu"})
	if strings.EqualFold(f.Key, "gpu") || f.Key == "gpus" || near && f.Value.Get("components") != nil {
		return true
	}
	letters := slices.Compact(slices.Sorted(slices.Values([]byte(strings.ToLower(f.Key)))))
	typo := near && len(f.Key) != len("gpu") || len(f.Key) == len("gpu") && string(letters) == "gpu"
	return typo && hasAnyKey(f.Value, "pools", "components", "profile", "migStrategy", "classes", "quotas")
}

func hasAnyKey(v *values.Value, keys ...string) bool {
	return slices.ContainsFunc(v.Fields(), func(f values.Field) bool { return slices.Contains(keys, f.Key) })
}
