package allocation

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
)

// OS returns the ID and VERSION_ID of the node's operating system, as far as
// they are known, and the evidence for them.
func (n *Node) OS() (id, version string, why diag.Note) {
	if id := n.Labels[site.LabelOSID]; id != "" {
		return id, n.Labels[site.LabelOSVersion], n.LabelNote(site.LabelOSID)
	}
	if n.Seen == nil {
		return "", "", diag.Note{}
	}
	id, version = distribution.OS(n.Seen)
	if id == "" {
		return "", "", diag.Note{}
	}
	return id, version, distribution.OSNote(n.Seen)
}

// platformPlugin finds a plugin that the platform runs and no DaemonSet in the input shows.
func (n *Node) platformPlugin(s *site.Site) Candidate {
	c := Candidate{Advertiser: site.External, Runs: site.No}
	image, bringsStack := distribution.Find(n.Seen, distribution.Match.BringsStack)
	ofCloud := cloud.Detect(s, n.Labels).Plugin
	switch {
	case n.Pool != nil && n.Pool.Advertiser == site.External:
		c.Runs = site.Yes
		c.Why = diag.Notef(n.Pool.Pos, "pool %s has the platform's advertiser", n.Pool.Name)
	case n.Seen != nil && ofCloud != "":
		c.Runs = site.Yes
		c.Why = diag.Notef(n.Seen.Pos, "%s", ofCloud)
	case bringsStack:
		c.Runs = n.builtInPlugin(s, image)
		c.Why = diag.Notef(image.Note().Pos, "%s has a device plugin built in", image.Name)
	}
	return c
}

// builtInPlugin reports whether the plugin of the node's image runs.
func (n *Node) builtInPlugin(s *site.Site, image distribution.Match) site.Truth {
	if image.AlwaysRunsPlugin() {
		return site.Yes
	}
	if len(n.Advertised.Plugin) == 0 {
		return site.Unknown
	}
	for _, p := range s.Plugins {
		if site.On(p.Enabled) != site.No {
			return site.Unknown
		}
	}
	return site.Yes
}
