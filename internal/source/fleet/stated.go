package fleet

import (
	"iter"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// StatedOperatorValues yields the operator's values that the fleet or its profile sets explicitly. Unlike
// the values derived from pools, they are the same in a render that keeps the old config beside the new.
func (c *Cluster) StatedOperatorValues() iter.Seq2[[]string, *values.Value] {
	var stated *values.Value
	if operator := c.Operator(); operator != nil {
		stated = values.Merge(operator.Values, c.Profile.overrides(allocpolicy.ComponentGPUOperator))
	}
	return leaves(stated)
}
