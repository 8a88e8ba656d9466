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
	// Profile is the selected profile, as "name=value".
	Profile    string `json:"profile"`
	Advertiser string `json:"advertiser,omitempty"`
	// Closure lists the components whose advertiser settings the profile locks. DescriptorIdentity is a digest of their
	// entries in allocpolicy.Descriptor.
	Closure            []string `json:"closure"`
	DescriptorIdentity string   `json:"policyDescriptorIdentity"`
}

// ConfigurationOf returns c's Configuration, using this release's allocpolicy.Descriptor.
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

// differences lists the ways in which the recorded configuration differs from want.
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

// currentIdentity returns the identity of the recorded closure under this release's descriptor.
func (c Configuration) currentIdentity() string {
	return allocpolicy.IdentityFor(slices.DeleteFunc(allocpolicy.Descriptor(), func(e allocpolicy.Entry) bool {
		return !slices.Contains(c.Closure, e.Component)
	}))
}
