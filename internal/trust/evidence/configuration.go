package evidence

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// A Configuration identifies one cluster of a fleet.
type Configuration struct {
	Cluster string `json:"cluster"`
	// Digest is the SHA-256 of the resolved fleet, in hex.
	Digest string `json:"digest"`
	// Profile is the selection, as "name=value".
	Profile    string `json:"profile"`
	Advertiser string `json:"advertiser,omitempty"`
	// Closure are the components whose selector paths the profile locks, and
	// DescriptorIdentity is the identity of their entries in the descriptor.
	Closure            []string `json:"closure"`
	DescriptorIdentity string   `json:"policyDescriptorIdentity"`
}

// ConfigurationOf identifies c under this release's descriptor.
func ConfigurationOf(c *fleet.Cluster) Configuration {
	closure := c.Closure()
	components := []string{}
	for _, entry := range closure {
		components = append(components, entry.Component)
	}
	return Configuration{
		Cluster: c.Name, Digest: c.Digest(), Profile: c.Profile.Selection, Advertiser: c.Profile.Advertiser,
		Closure: components, DescriptorIdentity: allocpolicy.IdentityFor(closure),
	}
}

// differences says how the recorded configuration is not the wanted one.
func (c Configuration) differences(want Configuration) []string {
	var found []string
	for _, d := range []struct{ what, recorded, wanted string }{
		{"cluster", c.Cluster, want.Cluster},
		{"digest", c.Digest, want.Digest},
		{"profile", c.Profile, want.Profile},
		{"profile's advertiser", c.Advertiser, want.Advertiser},
	} {
		if d.recorded != d.wanted {
			found = append(found, fmt.Sprintf("the %s is %q in the evidence, and %q in the fleet", d.what, d.recorded, d.wanted))
		}
	}
	return found
}

// identityToday returns what this release's descriptor makes of the recorded closure.
func (c Configuration) identityToday() string {
	return allocpolicy.IdentityFor(slices.DeleteFunc(allocpolicy.Descriptor(), func(e allocpolicy.Entry) bool {
		return !slices.Contains(c.Closure, e.Component)
	}))
}
