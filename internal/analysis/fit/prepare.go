package fit

import (
	"cmp"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// An entry is one of the configs that the DRA driver gets with a claim.
type entry struct {
	allocation.DeviceConfig
	// owner names where the entry is written. requests are those that it names, if any.
	owner    string
	requests []string
}

// prepare returns a refusal if the DRA driver would fail to prepare the devices that the pod gets on a node, and o otherwise.
func (c *catalog) prepare(d *demand, asks []ask, g *gpus, o outcome) outcome {
	for _, a := range asks {
		var ofClaim []resourcev1.DeviceClaimConfiguration
		if a.resource == "" {
			ofClaim = d.Claims[a.claim].Config
		}
		refused := c.prepareRequest(a, ofClaim, g)
		if refused.Certain {
			return refusal(NeverStarts, refused.Why, func() *change {
				if len(ofClaim) == 0 {
					return nil
				}
				text := "correct the claim's config, or drop it"
				if refused.Gate != "" {
					text = "set featureGates." + refused.Gate + ": true for the DRA driver, or drop the claim's config"
				}
				return &change{text: text, cost: costTypo, apply: func(d *demand) { d.Claims[a.claim].Config = nil }}
			})
		}
		if refused.Why != "" {
			o.warning = cmp.Or(o.warning, "may never start, because "+refused.Why)
		}
	}
	return o
}

// prepareRequest returns why the driver refuses a request. That is certain only if it does so whichever device the request gets.
func (c *catalog) prepareRequest(a ask, ofClaim []resourcev1.DeviceClaimConfiguration, g *gpus) allocation.Refusal {
	var first allocation.Refusal
	always := true
	for _, option := range options(a.DeviceRequest) {
		entries := c.entries(option.DeviceClassName, ofClaim)
		types := []nvidia.DeviceType{""}
		if len(entries) > 0 {
			types = c.deviceTypes(option, g)
		}
		request := a.Name
		if a.Exactly == nil {
			request += "/" + option.Name
		}
		for _, t := range types {
			refused := prepareDevice(entries, request, t)
			always = always && refused.Certain
			if first.Why == "" {
				first = refused
			}
		}
	}
	first.Certain = always && first.Why != ""
	return first
}

// entries returns the configs for NVIDIA's drivers, those of the class first.
func (c *catalog) entries(class string, ofClaim []resourcev1.DeviceClaimConfiguration) []entry {
	var all []entry
	for _, written := range c.classes[class].Config {
		if config, ours := allocation.ReadDeviceConfig(c.DRA, written.DeviceConfiguration); ours {
			all = append(all, entry{DeviceConfig: config, owner: "DeviceClass " + class})
		}
	}
	for _, written := range ofClaim {
		if config, ours := allocation.ReadDeviceConfig(c.DRA, written.DeviceConfiguration); ours {
			all = append(all, entry{DeviceConfig: config, owner: "the claim", requests: written.Requests})
		}
	}
	return all
}

// deviceTypes returns the types of device that an option may get on a node.
func (c *catalog) deviceTypes(o resourcev1.DeviceSubRequest, g *gpus) []nvidia.DeviceType {
	var types []nvidia.DeviceType
	if g.draUnknown || c.undecided(o.DeviceClassName) {
		for _, d := range c.possibleDevices(o.DeviceClassName) {
			types = append(types, d.Type)
		}
		if len(types) == 0 {
			return []nvidia.DeviceType{""} // They are another driver's.
		}
		return types
	}
	for _, kind := range matchingDevices(o, g.devices(), nil).kinds {
		types = append(types, g.devices()[kind].Type)
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// prepareDevice follows prepareDevices in the driver's device_state.go: it decodes every entry, and then
// validates only the last that applies to the device. t is "" for a device that is not NVIDIA's.
func prepareDevice(entries []entry, request string, t nvidia.DeviceType) allocation.Refusal {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return t == "" || e.Driver != t.Driver() })
	var undecodable allocation.Refusal
	for _, e := range entries {
		undecodable = undecodable.Or(e.Undecodable.Of(e.owner))
	}
	return undecodable.Or(applyLast(entries, request, t))
}

func applyLast(entries []entry, request string, t nvidia.DeviceType) allocation.Refusal {
	for _, e := range slices.Backward(entries) {
		suits := e.Configures == "" || e.Configures == t
		named := slices.Contains(e.requests, request)
		if named && !suits {
			why := e.Kind + " does not apply to " + t.Noun() + ", which the request " + request + " gets"
			return allocation.Refusal{Why: why, Certain: true}.Of(e.owner)
		}
		if named || suits && len(e.requests) == 0 {
			return e.Unusable.Of(e.owner)
		}
	}
	return allocation.Refusal{}
}
