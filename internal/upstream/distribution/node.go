package distribution

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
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

var versionInText = regexp.MustCompile(`[0-9]+(\.[0-9]+)+`)

// OS returns the ID and VERSION_ID of a node's operating system, as far as they are known.
func OS(n *site.Node) (id, release string) {
	if id := n.Labels[site.LabelOSID]; id != "" {
		return id, n.Labels[site.LabelOSVersion]
	}
	image := n.Status.NodeInfo.OSImage
	for _, os := range osImages {
		if strings.HasPrefix(image, os.prefix) {
			return os.id, amazonRelease(image)
		}
	}
	return "", ""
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

// OSNote gives the evidence for OS.
func OSNote(n *site.Node) diag.Note {
	if id := n.Labels[site.LabelOSID]; id != "" {
		return diag.Notef(n.LabelPos(site.LabelOSID), "label %s=%s", site.LabelOSID, id)
	}
	return diag.Notef(n.Pos, "osImage: %s", n.Status.NodeInfo.OSImage)
}

// The container runtimes, as a kubelet names them.
const (
	Containerd = "containerd"
	CRIO       = "cri-o"
)

// Runtime returns the name and the version of a node's container runtime. Both are empty if n is nil or does not say.
func Runtime(n *site.Node) (name, release string) {
	if n == nil {
		return "", ""
	}
	name, release, _ = strings.Cut(n.Status.NodeInfo.ContainerRuntimeVersion, "://")
	return name, release
}

// RuntimeNote gives the evidence for Runtime.
func RuntimeNote(n *site.Node) diag.Note {
	return diag.Notef(n.Pos, "containerRuntimeVersion: %s", n.Status.NodeInfo.ContainerRuntimeVersion)
}

// HasConfigV3 reports whether the node's containerd has version 3 of the config, or a later one.
func HasConfigV3(n *site.Node) bool {
	name, release := Runtime(n)
	return name == Containerd && atLeast(release, "2.0")
}

// NRIRuntimes names the runtimes on which the operator's cdi.rst supports the NRI plugin.
const NRIRuntimes = "containerd 1.7.30 or 2.1, or CRI-O 1.34"

// PredatesNRI reports whether the node's runtime is older than NRIRuntimes.
func PredatesNRI(n *site.Node) bool {
	name, release := Runtime(n)
	switch {
	case !atLeast(release, "0.0"):
		return false
	case name == CRIO:
		return !atLeast(release, "1.34")
	case name != Containerd:
		return false
	case atLeast(release, "2.0"):
		return !atLeast(release, "2.1")
	}
	return !atLeast(release, "1.7.30")
}

// atLeast is true if oldest is empty, and otherwise false for a text that does not begin with a version.
func atLeast(text, oldest string) bool {
	if oldest == "" {
		return true
	}
	v, err := version.ParseGeneric(text)
	return err == nil && v.AtLeast(version.MustParseGeneric(oldest))
}
