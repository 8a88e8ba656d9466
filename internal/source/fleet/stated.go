package fleet

import (
	"iter"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// StatedOperatorValues yields the operator's values that the fleet or its profile
// spells out. Unlike those that the pools derive, they are the same in a widened render.
func (c *Cluster) StatedOperatorValues() iter.Seq2[[]string, *values.Value] {
	var stated *values.Value
	if operator := c.Operator(); operator != nil {
		stated = values.Merge(operator.Values, c.Profile.overrides(allocpolicy.ComponentGPUOperator))
	}
	return leaves(stated)
}
