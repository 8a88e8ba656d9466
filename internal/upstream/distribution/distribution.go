// Package distribution describes how distributions of Kubernetes, node operating systems and managed
// services differ from a stock node, as far as that matters to NVIDIA's components.
package distribution

import (
	"encoding/json"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// RKE2 is the Name of a distribution on which some releases of the operator fail.
const RKE2 = "RKE2"

// A Distribution is one row of the table. An empty field means that it is like a stock node in that.
type Distribution struct {
	Name string

	// A node is recognised by a part of its kubelet's version, by a label, by its OS, or as the cloud of the same Name does.
	kubeletMark, label, osID, osVersion string
	managed                             bool

	// Socket and Config are what the toolkit must be told of containerd. KubeletRoot is the kubelet's directory.
	Socket, Config, KubeletRoot string
	// MayUseStockPaths is set where options that no Node shows can restore the stock paths.
	MayUseStockPaths bool
	// RuntimeMark is in the version of the distribution's own containerd, if it can also use the host's.
	RuntimeMark string
	// HidesContainerd is set where the containerd that runs is not on the host's PATH.
	HidesContainerd bool
	ConfigSource    ConfigSource

	// DefaultsToRunc is set where NVIDIA's runtime, once installed, does not become the default. argsAnnotation has the options that change that.
	DefaultsToRunc bool
	argsAnnotation string
	// ShipsRuntimeClass is set where the distribution creates the RuntimeClass nvidia, and may do so again once it is deleted.
	ShipsRuntimeClass bool
	// Handler is containerd's name for the NVIDIA runtime of the node's image.
	Handler string

	// DriverRoot is where the image has its driver, and ToolkitDir is where the toolkit can be installed.
	DriverRoot, ToolkitDir string
	// DriverPerOSVersion is set where the operator runs a driver DaemonSet for each version of the OS.
	DriverPerOSVersion bool
	// ReadOnly is set where the toolkit cannot change containerd's config.
	ReadOnly bool
	// ToolkitVariant is in the tag of the only toolkit images that run with the host's C library.
	ToolkitVariant string
	// gpuVariant is in the name of the images that bring the driver, the toolkit and the device
	// plugin. From the release pluginOptionalFrom, a setting that no Node shows can turn that plugin off.
	gpuVariant, pluginOptionalFrom string

	// PodSecurity is the level that a namespace other than kube-system enforces unless it is labelled.
	PodSecurity string
	// LimitsCriticalPods is set where a pod of a system priority class needs a ResourceQuota for that class in its namespace.
	LimitsCriticalPods bool
}

// A ConfigSource says when the toolkit must not take its base config from the containerd on the host's PATH.
type ConfigSource struct {
	// Harm completes "the containerd on the host's PATH, which ...". It is empty where that does none.
	Harm string
	// Value is the RUNTIME_CONFIG_SOURCE that prevents the harm, if one is needed.
	Value string
	// OnlyWithDropIn and OnlyWithoutDropIn limit the harm to the toolkits that do, or do not, write a drop-in file.
	OnlyWithDropIn, OnlyWithoutDropIn bool

	kubernetesFrom, containerdFrom string
}

// Affects reports whether the harm is done with the node's versions of Kubernetes and containerd.
func (c ConfigSource) Affects(n *site.Node) bool {
	_, containerd := Runtime(n)
	return c.Harm != "" && atLeast(n.Status.NodeInfo.KubeletVersion, c.kubernetesFrom) && atLeast(containerd, c.containerdFrom)
}

// A Match is a Distribution on a node.
type Match struct {
	*Distribution
	node *site.Node
}

// Of returns every Distribution that a node belongs to, such as GKE and its operating system. n may be nil.
func Of(n *site.Node) []Match {
	if n == nil {
		return nil
	}
	var found []Match
	id, version := OS(n)
	for _, d := range table {
		isOS := d.osID != "" && d.osID == id && (d.osVersion == "" || d.osVersion == version)
		if isOS || d.marksKubelet(n) || d.label != "" && n.Labels[d.label] != "" || d.manages(n) {
			found = append(found, Match{d, n})
		}
	}
	return found
}

// Find returns the first of the node's Distributions for which has is true.
func Find(n *site.Node, has func(Match) bool) (m Match, found bool) {
	for _, m := range Of(n) {
		if has(m) {
			return m, true
		}
	}
	return Match{}, false
}

func (d *Distribution) marksKubelet(n *site.Node) bool {
	return d.kubeletMark != "" && strings.Contains(n.Status.NodeInfo.KubeletVersion, d.kubeletMark)
}

func (d *Distribution) manages(n *site.Node) bool {
	return d.managed && slices.ContainsFunc(cloud.Providers, func(p cloud.Provider) bool { return p.Name == d.Name && p.Runs(n) })
}

// Note gives the evidence for the match.
func (m Match) Note() diag.Note {
	switch {
	case m.osID != "":
		return OSNote(m.node)
	case m.marksKubelet(m.node):
		return diag.Notef(m.node.Pos, "kubeletVersion: %s", m.node.Status.NodeInfo.KubeletVersion)
	}
	return diag.Notef(m.node.Pos, "the node belongs to %s", m.Name)
}

// UsesHostContainerd reports whether the node's containerd is evidently not the distribution's own.
func (m Match) UsesHostContainerd() bool {
	_, version := Runtime(m.node)
	return version != "" && !strings.Contains(version, m.RuntimeMark)
}

const defaultRuntimeOption = "--default-runtime"

// DefaultRuntime returns the default runtime that the node's options name, or "".
func (m Match) DefaultRuntime() string { return m.defaultRuntime(m.node.Annotations) }

func (d *Distribution) defaultRuntime(annotations map[string]string) string {
	var args []string
	if d.argsAnnotation == "" || json.Unmarshal([]byte(annotations[d.argsAnnotation]), &args) != nil {
		return ""
	}
	// The annotation has an option and its value as two items, also if they came from the config file.
	for i, arg := range slices.Backward(args) {
		if arg == defaultRuntimeOption && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}

// ReadAnnotations returns the parts of a node's annotations that this package reads. A node's other options can be secret.
func ReadAnnotations(annotations map[string]string) map[string]string {
	read := map[string]string{}
	for _, d := range table {
		if runtime := d.defaultRuntime(annotations); runtime != "" {
			args, _ := json.Marshal([]string{defaultRuntimeOption, runtime})
			read[d.argsAnnotation] = string(args)
		}
	}
	return read
}

// BringsStack reports whether the node's image has the driver, the toolkit and the device plugin.
func (m Match) BringsStack() bool {
	_, variant, named := strings.Cut(m.node.Status.NodeInfo.OSImage, "(")
	return m.gpuVariant != "" && (!named || strings.Contains(strings.ToLower(variant), m.gpuVariant))
}

// AlwaysRunsPlugin reports whether the plugin of an image that BringsStack cannot be turned off.
func (m Match) AlwaysRunsPlugin() bool {
	release := versionInText.FindString(m.node.Status.NodeInfo.OSImage)
	return release != "" && !atLeast(release, m.pluginOptionalFrom)
}

// OfProfile returns the managed service that a fleet's profile of that name is for, or a zero Distribution.
func OfProfile(name string) Distribution {
	for _, d := range table {
		if d.managed && strings.ToLower(d.Name) == name {
			return *d
		}
	}
	return Distribution{}
}

// OwnerOf returns the names of the distributions that have containerd's socket at that path.
func OwnerOf(socket string) []string {
	var names []string
	for _, d := range table {
		if d.Socket != "" && d.Socket == socket {
			names = append(names, d.Name)
		}
	}
	return names
}

// Key returns a text that differs for two nodes if this package says different things of them, although their NodeInfo and OS labels are equal.
func Key(n *site.Node) string {
	var key []string
	for _, m := range Of(n) {
		key = append(key, m.Name, m.DefaultRuntime())
	}
	return strings.Join(key, "/")
}
