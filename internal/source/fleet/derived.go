package fleet

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// validateDerivedVersion refuses a derived.version of another release, whose chart would be installed with this one's values.
func (c *Cluster) validateDerivedVersion(component *Component) {
	d := component.Derived
	if d.Version == "" {
		return
	}
	upstream := site.UpstreamVersion(d.Version)
	switch {
	case upstream == d.Version:
		c.problem(d.Pos("version"), "derived.version must be what chart derive prints, such as %s, and is %q",
			site.DerivedVersion("v26.7.0", "1a2b3c4d"), d.Version)
	case strings.TrimPrefix(upstream, "v") != strings.TrimPrefix(component.Version, "v"):
		c.problem(d.Pos("version"), "derived.version is of %s, and the component's version is %q; run chart derive on that release, and put in the lines that it prints",
			upstream, component.Version)
	}
}
