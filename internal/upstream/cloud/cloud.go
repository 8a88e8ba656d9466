// Package cloud describes each provider of managed Kubernetes, in one file per provider, and
// reads the output of their command lines as measurements.
package cloud

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// Providers are the known clouds. Flags, help, constraints and rules are all derived from this list.
var Providers = []Provider{aks, gke, eks, oke}

// A Provider is one cloud's managed Kubernetes.
type Provider struct {
	Name string

	// Flag is the name of the flag that takes a file with the output of Command, and Help describes the
	// flag. The file's measurements are stored under snapshot.TypeK8s, in a subtype named after Flag.
	Flag, Help, Command string
	// Keys are the keys of the measurements that the subtype can have.
	Keys  []string
	parse func(content []byte) (snapshot.Data, error)
	// groups returns the node groups in content that parse accepted. It is nil if the output lists none.
	groups func(content []byte) []NodeGroup
	// Scales names the provider to the cluster autoscaler, where it has groups.
	Scales site.Provider
	// resolve implements Resolve for the provider by changing d, and may be nil.
	resolve func(d snapshot.Data, c cluster)
	// ifEmpty is advice for a Command that can succeed and print nothing.
	ifEmpty string

	// PoolLabels are the labels that name a node's node group. The first has the name that the output of Command uses.
	PoolLabels []string
	// GPULabel, unless it is empty, is on each of the provider's nodes that has GPUs.
	GPULabel string
	// KubeletMark, unless it is empty, is a substring of the version of the provider's kubelets.
	KubeletMark string
	// AddsTolerations is set where the API server runs the admission plugin ExtendedResourceToleration.
	AddsTolerations bool

	// Profiles are the built-in profiles that import tries, in order.
	Profiles []string
	// DriverRoot is where the provider installs the driver, unless that is /.
	DriverRoot string
	// NoDriverOption is the node group option that stops the provider from installing a driver.
	// It is set only for a provider that installs one by default, with no label to show it.
	NoDriverOption string
	// detect implements Detect for the provider, and may be nil. It reads only the labels in GPULabel and detectLabels.
	detect       func(s *site.Site, labels map[string]string) Platform
	detectLabels []string
}

// A Platform describes the GPU components that a provider runs on a node, for input that has no DaemonSet for them.
type Platform struct {
	// Plugin says why the provider is known to run a device plugin. It is empty if there is no such evidence.
	Plugin string
	// Driver says whether the provider installs the driver, and DriverLabel is the label that shows this.
	Driver      site.Truth
	DriverLabel string
}

// Detect returns what a provider runs on a node that has those labels.
func Detect(s *site.Site, labels map[string]string) Platform {
	for _, p := range Providers {
		if p.detect == nil {
			continue
		}
		if platform := p.detect(s, labels); platform != (Platform{}) {
			return platform
		}
	}
	return Platform{}
}

// ReadLabels returns the labels on which Detect and OfGPUNode depend.
func ReadLabels() []string {
	var keys []string
	for _, p := range Providers {
		keys = append(keys, p.detectLabels...)
		if p.GPULabel != "" {
			keys = append(keys, p.GPULabel)
		}
	}
	return keys
}

// OfGPUNode returns the provider whose GPULabel is among the labels, or a zero Provider.
func OfGPUNode(labels map[string]string) Provider {
	for _, p := range Providers {
		if p.GPULabel != "" && labels[p.GPULabel] != "" {
			return p
		}
	}
	return Provider{}
}

// Runs reports whether the node is one of the provider's.
func (p Provider) Runs(n *site.Node) bool {
	if p.KubeletMark != "" && strings.Contains(n.Status.NodeInfo.KubeletVersion, p.KubeletMark) {
		return true
	}
	return p.Labelled(n)
}

// Labelled reports whether the node has one of the provider's PoolLabels, or its GPULabel.
func (p Provider) Labelled(n *site.Node) bool {
	has := func(key string) bool { return n.Labels[key] != "" }
	return has(p.GPULabel) || slices.ContainsFunc(p.PoolLabels, has)
}

// OwnsLabel reports whether a label has the domain of one of the provider's PoolLabels.
func (p Provider) OwnsLabel(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return slices.ContainsFunc(p.PoolLabels, func(label string) bool { return strings.HasPrefix(label, domain+"/") })
}
