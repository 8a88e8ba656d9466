package allocpolicy

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// The components that can advertise GPUs.
const (
	ComponentGPUOperator    = "gpu-operator"
	ComponentGPUOperatorOCP = "gpu-operator-ocp"
	ComponentDRADriver      = "nvidia-dra-driver-gpu"
	ComponentDRADriverOCP   = "nvidia-dra-driver-gpu-ocp"
)

// The Helm values that select the advertiser, as dotted paths.
const (
	PathDevicePluginEnabled    = "devicePlugin.enabled"
	PathDRAGPUsEnabled         = "resources.gpus.enabled"
	PathDRAGPUsEnabledOverride = "gpuResourcesEnabledOverride"
)

// An Entry lists the values of one component that select the advertiser.
type Entry struct {
	Component     string
	SelectorPaths []string
}

// Descriptor returns a fresh copy of every entry, with components and paths
// sorted. Later releases may add to it, and never remove or rename anything.
func Descriptor() []Entry {
	return []Entry{
		{ComponentGPUOperator, []string{PathDevicePluginEnabled}},
		{ComponentGPUOperatorOCP, []string{PathDevicePluginEnabled}},
		{ComponentDRADriver, []string{PathDRAGPUsEnabledOverride, PathDRAGPUsEnabled}},
		{ComponentDRADriverOCP, []string{PathDRAGPUsEnabledOverride, PathDRAGPUsEnabled}},
	}
}

// SelectorPaths returns a fresh copy of a component's sorted paths, or nil for a
// component that is not in the descriptor.
func SelectorPaths(component string) []string {
	for _, e := range Descriptor() {
		if e.Component == component {
			return e.SelectorPaths
		}
	}
	return nil
}

// Identity returns the identity of the whole descriptor.
func Identity() string { return IdentityFor(Descriptor()) }

// IdentityFor returns the SHA-256, in lowercase hex, of one line "component:path"
// for each distinct pair in entries, ordered by component and then by path. The
// order and repetition of entries make no difference.
func IdentityFor(entries []Entry) string {
	type pair struct{ component, path string }
	var pairs []pair
	for _, e := range entries {
		for _, path := range e.SelectorPaths {
			pairs = append(pairs, pair{e.Component, path})
		}
	}
	// Sorting the finished lines would give another order: "-" sorts before ":".
	slices.SortFunc(pairs, func(a, b pair) int {
		return cmp.Or(cmp.Compare(a.component, b.component), cmp.Compare(a.path, b.path))
	})
	var lines []byte
	for _, p := range slices.Compact(pairs) {
		lines = append(lines, p.component+":"+p.path+"\n"...)
	}
	sum := sha256.Sum256(lines)
	return hex.EncodeToString(sum[:])
}
