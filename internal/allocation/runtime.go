package allocation

import (
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// RunsToolkit reports whether the operator's container toolkit has a pod on the node. op may be nil.
func (n *Node) RunsToolkit(op *site.Operator) site.Truth {
	if op == nil {
		return site.No
	}
	_, forVMs := n.ForVirtualMachines(op)
	return n.operand(op, op.Toolkit.Enabled, site.LabelDeployPrefix+"container-toolkit").And(site.TruthOf(!forVMs))
}

// RuncByDefault says why a pod without a RuntimeClass is not expected to get NVIDIA's runtime on the node, or returns
// an empty Note. It is never proof, since a host's own config of containerd can name any default.
func (n *Node) RuncByDefault(s *site.Site) diag.Note {
	op := s.Operator
	configures := n.RunsToolkit(op)
	if configures != site.No && (configures != site.Yes || site.On(op.NRI) != site.Yes && setsDefaultRuntime(op) != site.No) {
		return diag.Note{}
	}
	m, found := distribution.Find(n.Seen, func(m distribution.Match) bool { return m.DefaultsToRunc })
	switch {
	case found && strings.Contains(m.DefaultRuntime(), "nvidia"):
		return diag.Note{}
	case found:
		return diag.Notef(m.Note().Pos, "%s keeps runc as the default runtime", m.Name)
	case configures == site.Yes && site.On(op.NativeCDI) == site.Yes:
		return diag.Notef(op.CDI.Pos, "with CDI on, the toolkit leaves the default runtime as it is")
	}
	return diag.Note{}
}

// setsDefaultRuntime reports whether the toolkit makes NVIDIA's runtime the default. Under native CDI the
// operator sets the first variable, which hides CONTAINERD_SET_AS_DEFAULT.
func setsDefaultRuntime(op *site.Operator) site.Truth {
	set := op.Toolkit.Variable(nvidia.VarSetAsDefault)
	if site.Is(set, "") == site.Yes {
		return site.On(op.NativeCDI).Not()
	}
	on, err := strconv.ParseBool(set.Value)
	if !set.Known || err != nil {
		return site.Unknown
	}
	return site.TruthOf(on)
}

// ListsForNVIDIARuntime returns the device list strategy of the node's plugin, and whether only NVIDIA's runtime acts on it.
func (n *Node) ListsForNVIDIARuntime() (strategy site.Fact[string], only bool) {
	p := n.Plugin()
	if p == nil {
		return strategy, false
	}
	strategy = Flag(p, n.Config, site.FlagDeviceListStrategy, "envvar")
	return strategy, strategy.Known && !strings.Contains(strategy.Value, "cdi-")
}

// DeletesRuntimeClass returns the setting under which the operator deletes the RuntimeClass of that name, if it does. op may be nil.
func DeletesRuntimeClass(op *site.Operator, name string) (setting site.Fact[bool], deletes bool) {
	if op == nil || site.On(op.ClusterPolicy) != site.Yes {
		return setting, false
	}
	isOwn := site.Is(op.RuntimeClass, name) == site.Yes
	forCDI := slices.Contains([]string{"nvidia-cdi", "nvidia-legacy"}, name)
	if site.On(op.NRI) == site.Yes {
		return op.NRI, isOwn || forCDI
	}
	return op.CDI, site.On(op.CDI) == site.No && forCDI && !isOwn
}

// BeforeFirstInstall reports whether the input proposes a GPU stack for nodes of which none has been
// labelled by feature discovery or advertises a GPU. Any of them may then turn out to have GPUs.
func BeforeFirstInstall(s *site.Site) bool {
	proposes := !s.Unchanged && (s.Operator != nil || s.DRA != nil || len(s.Plugins) > 0)
	return proposes && !slices.ContainsFunc(s.Nodes, func(n *site.Node) bool {
		return HasDiscoveryLabels(n) || len(n.ResourceSlices)+len(site.PluginResources(n.Node)) > 0
	})
}

// DiscoveryPrefix begins the labels of Node Feature Discovery.
const DiscoveryPrefix = "feature.node.kubernetes.io/"

// HasDiscoveryLabels reports whether Node Feature Discovery or GPU Feature Discovery has labelled a node.
func HasDiscoveryLabels(n *site.Node) bool {
	for key := range n.Labels {
		if strings.HasPrefix(key, DiscoveryPrefix) || key == site.LabelGPUProduct {
			return true
		}
	}
	return false
}
