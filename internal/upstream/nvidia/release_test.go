package nvidia

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
)

func TestForFindsTheReleaseThatAVersionBehavesLike(t *testing.T) {
	for _, c := range []struct {
		chart         site.Chart
		version, want string
		exact         bool
	}{
		{site.OperatorChart, "v25.3.2", "v25.3.2", true},
		{site.OperatorChart, "25.3.2", "v25.3.2", true},
		{site.OperatorChart, "v25.3.5", "v25.3.4", false},
		{site.OperatorChart, "v26.7.0-rc.1", "v26.7.0", false},
		{site.OperatorChart, "v22.9.0", "v23.9.0", false},
		{site.OperatorChart, "v99.1.0", "v26.7.0", false},
		{site.OperatorChart, "1.8.x", "v23.9.0", false},
		{site.OperatorChart, "25.x", "v25.10.1", false},
		{site.OperatorChart, "v25.3", "v25.3.4", false},
		{site.OperatorChart, "25.4", "v25.3.4", false},
		{site.OperatorChart, "main", "v26.7.0", false},
		{site.OperatorChart, "", "v26.7.0", false},
		{site.DRAChart, "25.3.0-rc.4", "25.3.0-rc.4", true},
		{site.DRAChart, "25.3.0", "25.3.0", true},
		{site.DRAChart, "v25.12.3", "25.12.0", false},
		{site.DRAChart, "0.4.0-rc.2", "0.4.0", false},
		{site.DRAChart, "0.3.0", "0.4.0-rc.1", false},
		{site.DRAChart, "0.5.0", "0.4.1", false},
		{site.DRAChart, "", "0.4.1", false},
	} {
		if got, exact := For(c.chart, c.version); got.Version != c.want || exact != c.exact {
			t.Errorf("%s %q is taken for %s (exact: %t), want %s (%t)", c.chart, c.version, got.Version, exact, c.want, c.exact)
		}
	}
}

func TestEveryReleaseIsCompleteAndInOrder(t *testing.T) {
	for _, chart := range []site.Chart{site.OperatorChart, site.DRAChart, site.PluginChart} {
		releases := Releases(chart)
		for i, r := range releases {
			if r.ChartName == "" || r.Repository == "" || r.Defaults() == nil || len(r.Keys()) == 0 {
				t.Errorf("%s %s lacks a name, a repository, defaults or keys", chart, r.Version)
			}
			if got, exact := For(chart, r.Version); got != &releases[i] || !exact {
				t.Errorf("%s %s is taken for %s", chart, r.Version, got.Version)
			}
			if i > 0 && !precedes(chart, releases[i-1].semver(), r.semver()) {
				t.Errorf("%s %s is listed after %s", chart, r.Version, releases[i-1].Version)
			}
		}
	}
}
