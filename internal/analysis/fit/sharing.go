package fit

import (
	"encoding/json"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// sharingGates maps each sharing strategy to the feature gate that the DRA driver requires for it.
var sharingGates = map[string]string{"MPS": "MPSSupport", "TimeSlicing": "TimeSlicingSettings"}

// prepare returns a refusal if the DRA driver would fail to prepare the allocated claims, and o otherwise.
func (c *catalog) prepare(d *demand, o outcome) outcome {
	for i, k := range d.Claims {
		for _, config := range k.Config {
			var parameters struct{ Sharing struct{ Strategy string } }
			if config.Opaque == nil || config.Opaque.Driver != site.DRADriverName || json.Unmarshal(config.Opaque.Parameters.Raw, &parameters) != nil {
				continue
			}
			strategy := parameters.Sharing.Strategy
			if strategy == "" {
				continue
			}
			unshare := func() *change {
				return &change{text: "drop the claim's sharing config", cost: costTypo, apply: func(d *demand) { d.Claims[i].Config = nil }}
			}
			gate, known := sharingGates[strategy]
			switch {
			case !known:
				return refusal(NeverStarts, "the claim shares by "+strategy+", and the DRA driver knows only MPS and TimeSlicing", unshare)
			case c.gate(gate) == site.No:
				return refusal(NeverStarts, "the claim shares by "+strategy+", and the DRA driver's feature gate "+gate+" is off", unshare)
			}
		}
	}
	return o
}

// gate reports whether one of the DRA driver's alpha gates is on.
func (c *catalog) gate(name string) site.Truth {
	if c.DRA == nil {
		return site.Unknown
	}
	if set, has := c.DRA.Gates[name]; has {
		return site.On(set)
	}
	if r := c.DRA.Release; c.DRA.ByOperator || r != nil && (len(r.Missing) > 0 || r.Values.Get("featureGates").IsPlaceholder()) {
		return site.Unknown
	}
	return site.No
}
