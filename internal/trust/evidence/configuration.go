package evidence

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/site"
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
	// Charts repeat for a reader what Digest covers of each chart's origin.
	Charts []Chart `json:"charts,omitempty"`
}

// A Chart is what a fleet states about one of its charts. Commit and TagObject are a record of review, and no proof.
type Chart struct {
	Name           string `json:"name"`
	Version        string `json:"version"`
	SHA256         string `json:"sha256,omitempty"`
	Commit         string `json:"commit,omitempty"`
	TagObject      string `json:"tagObject,omitempty"`
	DerivedVersion string `json:"derivedVersion,omitempty"`
	DerivedSHA256  string `json:"derivedSHA256,omitempty"`
}

func chartsOf(c *fleet.Cluster) (charts []Chart) {
	add := func(name site.Chart, component *fleet.Component) {
		if component == nil {
			return
		}
		origin := cmp.Or(component.Origin, &fleet.Origin{})
		derived := cmp.Or(component.Derived, &fleet.Derived{})
		charts = append(charts, Chart{
			Name: string(name), Version: component.Version, SHA256: component.SHA256, Commit: origin.Commit, TagObject: origin.TagObject,
			DerivedVersion: derived.Version, DerivedSHA256: derived.SHA256,
		})
	}
	add(site.OperatorChart, c.Operator())
	add(site.DRAChart, c.DRA())
	return charts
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
		Closure: components, DescriptorIdentity: allocpolicy.IdentityFor(closure), Charts: chartsOf(c),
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
