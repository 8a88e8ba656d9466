package kube

import (
	"strings"
	"testing"
)

func TestParseGate(t *testing.T) {
	const others = "# HELP x\nkubernetes_feature_enabled{name=\"DRAExtendedResourceToo\",stage=\"BETA\"} 1\n"
	line := func(value string) string {
		return others + `kubernetes_feature_enabled{name="DRAExtendedResource",stage="ALPHA"} ` + value + "\n"
	}
	for _, c := range []struct{ metrics, release, want string }{
		{line("1"), "v1.34.3", "on"},
		{line("0"), "v1.34.3", "off"},
		{line("0"), "v1.37.2", "off"}, // A server can emulate an older release.
		{others, "v1.33.9-eks-1", "off"},
		{others, "v1.35.0", "unreadable"},
		{others, "v1.37.0-gke.1", "on"},
		{others, "v1.40.0", "on"},
		{others, "", "unreadable"},
	} {
		on, err := parseGate(strings.NewReader(c.metrics), c.release)
		got := map[bool]string{true: "on", false: "off"}[on]
		if err != nil {
			got = "unreadable"
		}
		if got != c.want {
			t.Errorf("%s with %q: %s, want %s", c.release, c.metrics, got, c.want)
		}
	}
}
