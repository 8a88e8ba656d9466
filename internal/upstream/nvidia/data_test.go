package nvidia

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func TestTheNewestFactsAreThoseOfTheChartsOwnValues(t *testing.T) {
	for _, chart := range []site.Chart{site.OperatorChart, site.DRAChart, site.PluginChart} {
		r := Newest(chart)
		text, err := os.ReadFile(filepath.Join(need.Shared(t), "upstream", "chart-values", r.ChartName+"-"+r.Version+".values.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		theirs, err := values.ParseLayers(diag.Pos{File: r.ChartName, Line: 1}, text)
		if err != nil {
			t.Fatal(err)
		}
		for _, row := range r.rows(FactDefault) {
			if ours := r.Defaults().At(row.name); !values.Equal(ours, theirs.At(row.name)) {
				t.Errorf("%s: %s is %s, and the chart has %s", chart, row.name, ours, theirs.At(row.name))
			}
		}
		for path := range theirs.Walk() {
			if name := strings.Join(path, "."); !r.Keys().Has(name) {
				t.Errorf("%s: %s is not among the keys", chart, name)
			}
		}
	}
}

func TestEachReleaseHasItsOwnFacts(t *testing.T) {
	for _, c := range []struct {
		chart               site.Chart
		version, path, want string
	}{
		{site.OperatorChart, "v23.9.0", "driver.version", "535.104.12"},
		{site.OperatorChart, "v24.9.2", "driver.version", "550.144.03"},
		{site.OperatorChart, "v25.3.4", "cdi.enabled", "false"},
		{site.OperatorChart, "v25.10.0", "cdi.enabled", "true"},
		{site.OperatorChart, "v26.3.3", "devicePlugin.version", "v0.19.3"},
		{site.OperatorChart, "v24.3.0", "clusterPolicy.deployCR", "true"},
		{site.PluginChart, "0.14.0", "devicePlugin.enabled", "true"},
	} {
		if r, _ := For(c.chart, c.version); r.Defaults().At(c.path).Text() != c.want {
			t.Errorf("%s %s: %s is %s, want %s", c.chart, c.version, c.path, r.Defaults().At(c.path), c.want)
		}
	}
	for version, want := range map[string]int{"25.12.0": 0, "0.4.0": 1} {
		if r, _ := For(site.DRAChart, version); len(r.Defaults().At("kubeletPlugin.tolerations").Items()) != want {
			t.Errorf("the DRA driver %s tolerates %s", version, r.Defaults().At("kubeletPlugin.tolerations"))
		}
	}
}

func TestEveryFactNamesKnownReleases(t *testing.T) {
	for _, chart := range []site.Chart{site.OperatorChart, site.DRAChart, site.PluginChart} {
		for _, row := range Newest(chart).table.all() {
			if row.first < 0 || row.last < row.first {
				t.Errorf("%s: %s %s has no range of releases", chart, row.kind, row.name)
			}
		}
	}
	for _, r := range operatorReleases {
		if r.MIGConfigs().Config(site.AllDisabled) == nil {
			t.Errorf("%s has no %s", r.Version, site.AllDisabled)
		}
	}
}

func TestDefaultVaries(t *testing.T) {
	for path, want := range map[string]bool{
		"driver.version": true, "cdi.enabled": true, "devicePlugin.env": true, "node-feature-discovery.worker": true,
		"mig.strategy": false, "driver.enabled": false, "cdi.nriPluginEnabled": false, "clusterPolicy.deployCR": false,
	} {
		if got := Newest(site.OperatorChart).DefaultVaries(path); got != want {
			t.Errorf("%s: got %t", path, got)
		}
	}
}
