package check

import (
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var staleLabelRule = Rule{
	ID: "discovery-label-stale", Severity: diag.Warning,
	Why: "The operator chooses the driver's image, and on OpenShift its build tools, by the labels of Node Feature Discovery. " +
		"If they describe the node as it was before an upgrade, the driver is built for the wrong kernel or OS.",
	Fix:   "read the logs of the Node Feature Discovery worker on these nodes and of its master, and restart the one that has stopped labelling",
	check: staleLabels,
}

var leftBehindRule = Rule{
	ID: "state-left-behind", Severity: diag.Warning,
	Why:   "Turning off one of the operator's components deletes its pods, and does not undo what they did to the node.",
	Fix:   "undo the change while the component still runs, or remove its label if the state is meant to stay",
	check: eachNode(stateLeftBehind),
}

const (
	labelKernel = "feature.node.kubernetes.io/kernel-version.full"
	labelOSTree = "feature.node.kubernetes.io/system-os_release.OSTREE_VERSION"
)

func staleLabels(s *Subject, report Reporter) {
	if s.Observed == nil || s.Site.Operator == nil {
		return
	}
	for _, node := range s.Observed.Site.Nodes {
		n := s.Node(node.Name)
		if n == nil || n.Driver.ByOperator == site.No || !atRest(node) {
			continue
		}
		key, actual := staleLabel(node)
		if key == "" {
			continue
		}
		cited := report.OnNodes(node.Name).Citing(diag.Notef(node.LabelPos(key), "label %s=%s", key, node.Labels[key]))
		if b := s.stack.Failure(node.Name, nvidia.DiscoveryWorkerLink, nvidia.DiscoveryMasterLink); b != nil {
			cited = cited.Citing(b.Evidence).Fixf("the %s fails: %s", b.Link, b.Fix)
		}
		cited.Warnf("Node Feature Discovery's label says %s, and the kubelet reports %s", node.Labels[key], actual)
	}
}

var (
	// notInLabel matches what Node Feature Discovery replaces in a kernel's version (its source/kernel/version.go).
	notInLabel = regexp.MustCompile(`[^-A-Za-z0-9_.]`)
	osVersion  = regexp.MustCompile(`\d+(\.\d+)+`)
	// versionedImages are the systems whose osImage has their VERSION_ID, or a longer form of it.
	versionedImages = []string{"Ubuntu ", "Rocky Linux ", "Red Hat Enterprise Linux "}
)

// staleLabel returns a label that the node's kubelet contradicts, and what the kubelet reports. key is "" if there is none.
func staleLabel(node *site.Node) (key, actual string) {
	info := node.Status.NodeInfo
	kernel := strings.Trim(notInLabel.ReplaceAllString(info.KernelVersion, "_"), "-_.")
	if label := node.Labels[labelKernel]; label != "" && kernel != "" && label != kernel {
		return labelKernel, info.KernelVersion
	}
	version := osVersion.FindString(info.OSImage)
	versioned := slices.ContainsFunc(versionedImages, func(prefix string) bool { return strings.HasPrefix(info.OSImage, prefix) })
	if !versioned || version == "" {
		return "", ""
	}
	if strings.Contains(info.OSImage, "CoreOS") {
		if label := node.Labels[labelOSTree]; !strings.Contains(info.OSImage, label) {
			return labelOSTree, info.OSImage
		}
		return "", ""
	}
	if label := node.Labels[site.LabelOSVersion]; label != "" && !strings.HasPrefix(version+".", label+".") {
		return site.LabelOSVersion, info.OSImage
	}
	return "", ""
}

func stateLeftBehind(s *Subject, n *allocation.Node, report Reporter) {
	op := s.Site.Operator
	if op == nil || n.Seen == nil {
		return
	}
	// The state "success" shows that a MIG manager did the partitioning, and not the host.
	config := n.Labels[site.LabelMIGConfig]
	partitioned := n.Hardware.Geometry != nil || !n.Hardware.GeometryKnown && config != site.AllDisabled
	if site.On(op.MIG.Enabled) == site.No && n.Labels[site.LabelMIGState] == "success" && config != "" && partitioned {
		report.Citing(op.MIG.Enabled.Note(), n.LabelNote(site.LabelMIGConfig)).
			Fixf("for whole GPUs, set %s=%s while the MIG manager runs; if something else manages MIG, remove that label", site.LabelMIGConfig, site.AllDisabled).
			Warnf("the MIG manager is off: the GPUs stay partitioned, and nothing makes the MIG devices again after a reboot")
	}
	upgrade := n.Labels[site.LabelDriverUpgrade]
	if site.On(op.Driver.Enabled) == site.No && upgrade != "" && upgrade != "upgrade-done" {
		report.Citing(op.Driver.Enabled.Note(), n.LabelNote(site.LabelDriverUpgrade)).
			Fixf("once the host's driver works, remove the label %s and uncordon the node", site.LabelDriverUpgrade).
			Warnf("the operator's driver is off, so its upgrade stays at %s", upgrade)
	}
}
