package allocpolicy

import (
	"slices"
	"strings"
	"testing"
)

const fullIdentity = "cafd61f00de1871f6a23c8ea9205ed52dce03304fe179bca733a9f976bf3e247"

func entries(components ...string) []Entry {
	var es []Entry
	for _, c := range components {
		es = append(es, Entry{c, SelectorPaths(c)})
	}
	return es
}

func TestPinnedIdentities(t *testing.T) {
	for want, got := range map[string]string{
		fullIdentity: Identity(),
		"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855": IdentityFor(nil),
		"0a274af1ad1f427084153b470e31dc618a49feac8e79e67b56740145b6ce1b4e": IdentityFor(entries(ComponentGPUOperator, ComponentDRADriver)),
		"ca13f4d55434186500ab4dc2e5ef8ba2667f039d23c591a68e61e7c7da1233b4": IdentityFor(entries(ComponentGPUOperatorOCP, ComponentDRADriverOCP)),
	} {
		if got != want {
			t.Errorf("identity %s, want %s", got, want)
		}
	}
}

func TestIdentityIgnoresOrderAndRepetition(t *testing.T) {
	es := append(Descriptor(), Entry{ComponentDRADriver, []string{PathDRAGPUsEnabled, PathDRAGPUsEnabledOverride}}, Entry{Component: "no-paths"})
	slices.Reverse(es)
	if got := IdentityFor(es); got != fullIdentity {
		t.Errorf("identity %s, want %s", got, fullIdentity)
	}
	if es[1].SelectorPaths[0] != PathDRAGPUsEnabled {
		t.Error("IdentityFor sorted its argument")
	}
}

// Stored locks and evidence name these pairs. Add to the list; never remove from it.
func TestDescriptorIsAppendOnly(t *testing.T) {
	for _, released := range []string{
		"gpu-operator:devicePlugin.enabled",
		"gpu-operator-ocp:devicePlugin.enabled",
		"nvidia-dra-driver-gpu:gpuResourcesEnabledOverride",
		"nvidia-dra-driver-gpu:resources.gpus.enabled",
		"nvidia-dra-driver-gpu-ocp:gpuResourcesEnabledOverride",
		"nvidia-dra-driver-gpu-ocp:resources.gpus.enabled",
	} {
		component, path, _ := strings.Cut(released, ":")
		if !slices.Contains(SelectorPaths(component), path) {
			t.Errorf("%s has left the descriptor", released)
		}
	}
}

func TestDescriptorIsSorted(t *testing.T) {
	previous := ""
	for _, e := range Descriptor() {
		if e.Component <= previous || !slices.IsSorted(e.SelectorPaths) {
			t.Errorf("%v is out of order", e)
		}
		previous = e.Component
	}
}

func TestCallersCannotChangeTheDescriptor(t *testing.T) {
	Descriptor()[0].SelectorPaths[0] = "changed"
	SelectorPaths(ComponentDRADriver)[0] = "changed"
	if got := Identity(); got != fullIdentity {
		t.Errorf("identity %s, want %s", got, fullIdentity)
	}
}
