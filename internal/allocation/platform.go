package allocation

import (
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// osImages maps the start of a kubelet's osImage to the ID of /etc/os-release.
var osImages = []struct{ prefix, id string }{
	{"Ubuntu", "ubuntu"},
	{"Debian", "debian"},
	{"Bottlerocket", "bottlerocket"},
	{"Talos", "talos"},
	{"Container-Optimized OS", "cos"},
	{"Amazon Linux", "amzn"},
}

var versionInText = regexp.MustCompile(`[0-9]+(\.[0-9]+)*`)

// OS returns the ID and VERSION_ID of the node's operating system, as far as
// they are known, and the evidence for them.
func (n *Node) OS() (id, version string, why diag.Note) {
	if id := n.Labels[site.LabelOSID]; id != "" {
		return id, n.Labels[site.LabelOSVersion], n.LabelNote(site.LabelOSID)
	}
	if n.Seen != nil {
		image := n.Seen.Status.NodeInfo.OSImage
		for _, os := range osImages {
			if strings.HasPrefix(image, os.prefix) {
				return os.id, amazonRelease(image), diag.Notef(n.Seen.Pos, "osImage: %s", image)
			}
		}
	}
	return "", "", diag.Note{}
}

// amazonRelease returns "2" or "2023" for Amazon Linux. Other osImages do not give their VERSION_ID, so it returns "".
func amazonRelease(image string) string {
	rest, amazon := strings.CutPrefix(image, "Amazon Linux ")
	if !amazon {
		return ""
	}
	release, _, _ := strings.Cut(rest, ".")
	return release
}

// platformPlugin finds a plugin that the platform runs and no DaemonSet in the input shows.
func (n *Node) platformPlugin(s *site.Site) Candidate {
	c := Candidate{Advertiser: site.External, Runs: site.No}
	id, _, why := n.OS()
	ofCloud := cloud.Detect(s, n.Labels).Plugin
	switch {
	case n.Pool != nil && n.Pool.Advertiser == site.External:
		c.Runs = site.Yes
		c.Why = diag.Notef(n.Pool.Pos, "pool %s has the platform's advertiser", n.Pool.Name)
	case n.Seen != nil && ofCloud != "":
		c.Runs = site.Yes
		c.Why = diag.Notef(n.Seen.Pos, "%s", ofCloud)
	case n.Seen != nil && id == "bottlerocket":
		c.Runs = n.bottlerocketPlugin(s)
		c.Why = diag.Notef(why.Pos, "Bottlerocket has a device plugin built in")
	}
	return c
}

// bottlerocketPlugin reports whether Bottlerocket's built-in plugin runs. From release 1.63
// on, a setting that no Node object shows can turn it off.
func (n *Node) bottlerocketPlugin(s *site.Site) site.Truth {
	v, err := semver.NewVersion(versionInText.FindString(n.Seen.Status.NodeInfo.OSImage))
	if err == nil && v.LessThan(semver.New(1, 63, 0, "", "")) {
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
