//go:build charts

package deployed

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/fence"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// TestObjectGroupsAgreeWithTheCharts changes every switch and text in a chart's values that no ObjectGroup
// names. The fence must stay the same, or plan would be silent about a change that needs a new one.
func TestObjectGroupsAgreeWithTheCharts(t *testing.T) {
	need.Program(t, "helm")
	const draOn = "{gpuResourcesEnabledOverride: true, webhook: {enabled: true}, controller: {networkPolicy: {enabled: true}}}"
	const operatorOn = "{operator: {upgradeCRD: true, cleanupCRD: true}, node-feature-discovery: {topologyUpdater: {enable: true}}}"
	for _, c := range []struct {
		chart       site.Chart
		archive, on string
	}{
		{site.OperatorChart, "gpu-operator-v23.9.2", operatorOn},
		{site.OperatorChart, "gpu-operator-v24.9.2", operatorOn},
		{site.OperatorChart, "gpu-operator-v25.10.1", operatorOn},
		{site.OperatorChart, "gpu-operator-v26.7.0", operatorOn},
		{site.DRAChart, "nvidia-dra-driver-gpu-25.3.2", draOn},
		{site.DRAChart, "nvidia-dra-driver-gpu-25.12.0", draOn},
		{site.DRAChart, "dra-driver-nvidia-gpu-0.4.1", draOn},
	} {
		t.Run(c.archive, func(t *testing.T) {
			p := probe{t: t, chart: c.chart, archive: filepath.Join(os.Getenv(testbed.ChartsVariable), c.archive+".tgz"), base: values.MustParse(c.on)}
			var err error
			p.want, err = p.fenceWith(nil)
			if err != nil {
				t.Fatal(err)
			}
			changes := p.changes()
			if len(changes) < 10 {
				t.Fatalf("only %d values were found", len(changes))
			}
			p.try(changes)
		})
	}
}

type probe struct {
	t       *testing.T
	chart   site.Chart
	archive string
	base    *values.Value
	want    []byte
}

// changes returns, for each value outside the groups, a layer that gives it another.
func (p probe) changes() (layers []*values.Value) {
	dir := p.t.TempDir()
	if output, err := exec.CommandContext(p.t.Context(), "tar", "-xzf", p.archive, "-C", dir, "--strip-components=1").CombinedOutput(); err != nil {
		p.t.Fatalf("%v: %s", err, output)
	}
	read := func(name string) *values.Value {
		data, _ := os.ReadFile(filepath.Join(dir, name)) // The DRA chart has no subchart.
		tree, err := values.ParseLayers(diag.Pos{File: name}, data)
		if err != nil {
			p.t.Fatal(err)
		}
		return tree
	}
	const subchart = "node-feature-discovery"
	defaults := values.Merge(values.Nest([]string{subchart}, read("charts/"+subchart+"/values.yaml")), read("values.yaml"))
	// Every fence has those ConfigMaps, and a valid resourceApiVersion changes no API group.
	known := []string{"devicePlugin.config.create", "migManager.config.create", "resourceApiVersion"}
	for _, group := range nvidia.ObjectGroups(p.chart) {
		known = slices.Concat(known, group.Switches, group.Settings)
	}
	var visit func(path []string, v *values.Value)
	visit = func(path []string, v *values.Value) {
		if slices.Contains(known, strings.Join(path, ".")) {
			return
		}
		if on, isBool := v.Bool(); isBool {
			layers = append(layers, values.Nest(path, values.NewBool(v.Pos(), !on)))
		} else if v.Kind() == values.String {
			layers = append(layers, values.Nest(path, values.NewString(v.Pos(), v.Text()+"x")))
		}
		for _, f := range v.Fields() {
			visit(append(slices.Clip(path), f.Key), f.Value)
		}
	}
	visit(nil, defaults)
	return layers
}

func (p probe) fenceWith(layers []*values.Value) ([]byte, error) {
	r := &fleet.Release{Chart: p.chart, Install: site.Install{Release: "r", Namespace: "gpu"}, Values: values.Merge(append([]*values.Value{p.base}, layers...)...)}
	objects, err := Template(p.t.Context(), p.archive, r, nil)
	if err != nil {
		return nil, err
	}
	f, err := fence.New(fence.Options{Name: "fence"}, fence.Part{Actor: fence.Actor{Namespace: "a", Name: "b"}, Namespace: "gpu", Documents: objects})
	if err != nil {
		return nil, err
	}
	return slices.Concat(f.Policies, f.Grants), nil
}

// try makes the changes together, and halves them until it finds those that matter or that the chart refuses.
func (p probe) try(layers []*values.Value) {
	switch got, err := p.fenceWith(layers); {
	case err == nil && bytes.Equal(got, p.want):
		return
	case len(layers) > 1:
		p.try(layers[:len(layers)/2])
		p.try(layers[len(layers)/2:])
	case err == nil:
		p.t.Errorf("no group has %s, which changes the fence", layers[0])
	}
}
