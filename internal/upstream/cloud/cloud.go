// Package cloud has what is known of each provider of managed Kubernetes, a file for each.
package cloud

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// Providers are the known clouds. Flags, help, constraints and rules range over it.
var Providers = []Provider{aks, gke, eks, oke}

// A Provider is one cloud's managed Kubernetes.
type Provider struct {
	Name string

	// Flag takes a file with the output of Command, and Help describes the flag.
	// The file's measurements are the subtype of that name, under snapshot.TypeK8s.
	Flag, Help, Command string
	// Keys are the measurements that the subtype can have.
	Keys  []string
	parse func(content []byte) (snapshot.Data, error)

	// PoolLabels name a node's node group. The first is the one by which the file lists them.
	PoolLabels []string
	// GPULabel, unless it is empty, is on each of the provider's nodes that has GPUs.
	GPULabel string
	// KubeletMark, unless it is empty, is in the version of the provider's kubelets.
	KubeletMark string
	// AddsTolerations is set where the API server runs the admission plugin ExtendedResourceToleration.
	AddsTolerations bool

	// Profiles are the built-in profiles that import tries, in order.
	Profiles []string
	// DriverRoot is where the provider installs the driver, unless that is /.
	DriverRoot string
	// NoDriverOption is set where the provider installs a driver that no label shows, unless a node group has that option.
	NoDriverOption string
	// detect may be nil. It reads no label but GPULabel and detectLabels.
	detect       func(s *site.Site, labels map[string]string) Platform
	detectLabels []string
}

// A Platform says what a provider runs on a node, where the input has no DaemonSet for it.
type Platform struct {
	// Plugin is the evidence that it runs a device plugin, or empty.
	Plugin string
	// Driver says whether it installs the driver, and DriverLabel is the label that shows so.
	Driver      site.Truth
	DriverLabel string
}

// Detect returns what a provider runs on a node that has those labels.
func Detect(s *site.Site, labels map[string]string) Platform {
	for _, c := range Providers {
		if c.detect == nil {
			continue
		}
		if platform := c.detect(s, labels); platform != (Platform{}) {
			return platform
		}
	}
	return Platform{}
}

// ReadLabels returns the labels on which Detect and OfGPUNode depend.
func ReadLabels() []string {
	var keys []string
	for _, c := range Providers {
		keys = append(keys, c.detectLabels...)
		if c.GPULabel != "" {
			keys = append(keys, c.GPULabel)
		}
	}
	return keys
}

// OfGPUNode returns the provider whose GPULabel is among the labels, or a zero Provider.
func OfGPUNode(labels map[string]string) Provider {
	for _, c := range Providers {
		if c.GPULabel != "" && labels[c.GPULabel] != "" {
			return c
		}
	}
	return Provider{}
}

// Runs reports whether the node is one of the provider's.
func (c Provider) Runs(n *site.Node) bool {
	if c.KubeletMark != "" && strings.Contains(n.Status.NodeInfo.KubeletVersion, c.KubeletMark) {
		return true
	}
	has := func(key string) bool { return n.Labels[key] != "" }
	return has(c.GPULabel) || slices.ContainsFunc(c.PoolLabels, has)
}

// OwnsLabel reports whether a label has the domain of one of the provider's PoolLabels.
func (c Provider) OwnsLabel(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return slices.ContainsFunc(c.PoolLabels, func(label string) bool { return strings.HasPrefix(label, domain+"/") })
}
