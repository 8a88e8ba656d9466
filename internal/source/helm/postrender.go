package helm

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A Patch changes what a chart has rendered.
type Patch struct {
	Pos diag.Pos
	// Kind and Name are regular expressions, and match any object if they are empty.
	Kind, Name string
	Edits      []Edit
}

// An Edit sets the field at Path, or removes it if Value is null. A nil Value is not known. Path ends at the first list.
type Edit struct {
	Path  []string
	Value *values.Value
}

// PipeThrough records a post-renderer, which is a program and may change anything. It does nothing if program is not set.
func (r *Release) PipeThrough(program *values.Value) {
	if program.IsSet() {
		r.Patches = append(r.Patches, Patch{Pos: program.Pos(), Edits: []Edit{{}}})
	}
}

// Matches reports whether a pattern of a Kustomize target matches a name.
func Matches(pattern, name string) bool {
	if pattern == "" || pattern == name {
		return true
	}
	if regexp.QuoteMeta(pattern) == pattern {
		return false
	}
	matched, _ := regexp.MatchString("^(?:"+pattern+")$", name)
	return matched
}

// A rendered field is a part of a chart's output on which findings rest.
type rendered struct {
	chart site.Chart
	// name is a part of the object's name.
	kind, name, path string
	// values is the key from which the chart fills the field in, and is empty if there are many.
	values string
}

const podSpec = "spec.template.spec."

// renderedFields are from the charts' templates. The operator's chart copies most keys to the ClusterPolicy under their own names.
var renderedFields = slices.Concat(
	[]rendered{
		{site.OperatorChart, site.KindClusterPolicy, "", "spec", ""},
		{site.OperatorChart, "NVIDIADriver", "", "spec", "driver"},
		{site.OperatorChart, "GPUCluster", "", "spec", ""},
		{site.DRAChart, site.KindDeviceClass, "", "spec", ""},
		{site.DRAChart, site.KindDaemonSet, "", podSpec + "containers", ""},
		{site.PluginChart, site.KindDaemonSet, "", podSpec + "containers", ""},
		{site.PluginChart, site.KindDaemonSet, "", podSpec + "runtimeClassName", "runtimeClassName"},
		{site.PluginChart, site.KindConfigMap, "configs", "data", "config.map"},
	},
	placement(site.OperatorChart, "worker", "node-feature-discovery.worker."),
	placement(site.DRAChart, "", "kubeletPlugin."),
	placement(site.PluginChart, "", ""),
)

func placement(chart site.Chart, name, under string) []rendered {
	var fields []rendered
	for _, key := range []string{"nodeSelector", "affinity", "tolerations", "priorityClassName"} {
		fields = append(fields, rendered{chart, site.KindDaemonSet, name, podSpec + key, under + key})
	}
	return fields
}

// PostRender makes unknown the values whose effect a patch can change.
func (r *Release) PostRender(p Patch) {
	if r.Chart == site.DRAChart && p.dropsGPUResource() {
		r.DropsGPUResource = true
		return
	}
	layers := len(r.Layers)
	for _, field := range slices.Concat(renderedFields, r.renderedConfigs(p)) {
		isPattern := p.Name == "" || strings.ContainsAny(p.Name, "*+|")
		if field.chart != r.Chart || !Matches(p.Kind, field.kind) || !isPattern && !strings.Contains(p.Name, field.name) {
			continue
		}
		for _, edit := range p.Edits {
			if keys, touched := r.valuesBehind(field, edit); touched {
				r.forget(keys, edit.Value.Pos().Or(p.Pos), cmp.Or(p.Kind, "object"))
			}
		}
	}
	if len(r.Layers) == layers && p.changesPods() {
		r.PodPatches = append(slices.Clip(r.PodPatches), p.Pos)
	}
}

func (p Patch) changesPods() bool {
	inSpec := slices.ContainsFunc(p.Edits, func(e Edit) bool { return len(e.Path) > 0 && e.Path[0] == "spec" })
	return inSpec && (Matches(p.Kind, "Deployment") || Matches(p.Kind, site.KindDaemonSet))
}

// ImagePatch returns the patch by which an entry of a kustomization's images replaces an image.
func ImagePatch(entry *values.Value) Patch {
	return Patch{Pos: entry.Pos(), Kind: "Deployment", Edits: []Edit{{Path: strings.Split(podSpec+"containers", ".")}}}
}

// renderedConfigs returns the operator's ConfigMaps that the patch names. The values give them their names.
func (r *Release) renderedConfigs(p Patch) []rendered {
	var fields []rendered
	all := r.Merge().All
	for _, component := range []string{"devicePlugin", "migManager"} {
		if config := all.Get(component, "config"); config.Get("data") != nil && Matches(p.Name, config.Get("name").Text()) {
			fields = append(fields, rendered{site.OperatorChart, site.KindConfigMap, "", "data", component + ".config.data"})
		}
	}
	return fields
}

// valuesBehind returns the keys of the value that an edit overrides, or none if it may be any.
func (r *Release) valuesBehind(field rendered, edit Edit) (keys []string, touched bool) {
	path := strings.Split(field.path, ".")
	shared := min(len(path), len(edit.Path))
	if !slices.Equal(path[:shared], edit.Path[:shared]) {
		return nil, false
	}
	below := edit.Path[shared:]
	switch {
	case field.path == podSpec+"containers":
		return nil, shared < len(path) || setsFlags(edit.Value)
	case field.kind == site.KindConfigMap:
		return append(strings.Split(field.values, "."), below...), true
	case field.values != "":
		return strings.Split(field.values, "."), true
	case field.kind == site.KindClusterPolicy:
		return r.chartKey(below), true
	}
	return nil, true
}

// setsFlags reports whether a patch of containers may change how their programs are configured.
func setsFlags(containers *values.Value) bool {
	for _, f := range containers.Walk() {
		if slices.Contains([]string{"env", "envFrom", "args", "command", "$patch"}, f.Key) {
			return true
		}
	}
	return len(containers.Items()) == 0
}

// chartKey returns the longest start of a ClusterPolicy's path that is a key of the chart.
func (r *Release) chartKey(path []string) []string {
	release, _ := nvidia.For(r.Chart, r.Version.Value)
	for len(path) > 0 && !release.Keys().Has(strings.Join(path, ".")) {
		path = path[:len(path)-1]
	}
	return path
}

func (r *Release) forget(keys []string, pos diag.Pos, kind string) {
	layer := Missing(pos, "a patch changes the %s that the chart makes", kind)
	if len(keys) > 0 {
		layer = Layer{Tree: values.Nest(slices.Concat(r.Under, keys), Unknown(pos, "patched after rendering"))}
	}
	isSame := func(l Layer) bool { return l.Missing.Message != "" && l.Missing == layer.Missing }
	if !slices.ContainsFunc(r.Layers, isSame) {
		r.Layers = append(slices.Clip(r.Layers), layer)
	}
}

// dropsGPUResource reports whether all that a patch does is to take nvidia.com/gpu off the DRA chart's own DeviceClass.
func (p Patch) dropsGPUResource() bool {
	return p.Kind == site.KindDeviceClass && Matches(p.Name, site.DRADriverName) && len(p.Edits) == 1 &&
		slices.Equal(p.Edits[0].Path, []string{"spec", "extendedResourceName"}) && p.Edits[0].Value.Kind() == values.Null
}
