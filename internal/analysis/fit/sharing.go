package fit

import (
	"encoding/json"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// sharingGates gives the feature gate without which the DRA driver refuses each strategy.
var sharingGates = map[string]string{"MPS": "MPSSupport", "TimeSlicing": "TimeSlicingSettings"}

// prepare gives the DRA driver's answer to claims that were allocated, or else o.
func (c *catalog) prepare(d *demand, o outcome) outcome {
	for i, k := range d.Claims {
		for _, config := range k.Config {
			var parameters struct{ Sharing struct{ Strategy string } }
			if config.Opaque == nil || config.Opaque.Driver != site.DRADriverName || json.Unmarshal(config.Opaque.Parameters.Raw, &parameters) != nil {
				continue
			}
			strategy := parameters.Sharing.Strategy
			unshare := func() *change {
				return &change{text: "drop the claim's sharing config", cost: costTypo, apply: func(d *demand) { d.Claims[i].Config = nil }}
			}
			switch gate, known := sharingGates[strategy]; {
			case strategy == "":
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
