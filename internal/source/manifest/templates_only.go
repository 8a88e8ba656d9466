package manifest

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// DumpAndTemplates is like Dump, and keeps the autoscalers' files too. A fleet takes the place of the rest, and not of those.
func (in *Input) DumpAndTemplates() *Input {
	kept := in.Dump()
	for _, o := range in.proposed.custom {
		if slices.Contains(autoscaler.Kinds, o.Kind) {
			kept.proposed.custom = append(kept.proposed.custom, o)
		}
	}
	return kept
}
