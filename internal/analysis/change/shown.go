package change

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// shown is the installed values according to one kind of object.
type shown struct {
	leaves leaves
	// covers reports whether the object would show the value at a path.
	covers func(path string) bool
	// whole is set if the object has the release's own values, and not what the chart made of them.
	whole bool
}

// shownBy returns the kind of object that shows most of a chart's values.
func shownBy(chart site.Chart) string {
	if chart == site.OperatorChart {
		return site.KindClusterPolicy
	}
	return site.KindDaemonSet
}

// shownValues returns what shows a release's installed values. The objects that the chart
// made come before a GitOps controller's, which say only what it is meant to install.
func (c *comparison) shownValues(wanted *site.Release, before, after chartVersion) []shown {
	s := c.installed
	var sources []shown
	if wanted.Chart == site.OperatorChart && s.Operator.Spec != nil {
		sources = append(sources, shownByOperands(s.Site, wanted.Values), shownByPolicy(s.Operator.Spec, wanted.Values, before, after))
	}
	if wanted.Chart == site.DRAChart && s.DRA.Release == nil {
		sources = append(sources, shownByKubeletPlugin(s.Site, before))
	}
	declared := findRelease(slices.Concat(s.Releases, s.Declared), wanted.Chart)
	if declared == nil || len(declared.Missing) > 0 {
		return sources
	}
	mask := manifest.Printable
	if s.isRender() {
		mask = secret.HideTree
	}
	return append(sources, shownWhole(declared.Values, before, mask))
}

func shownWhole(own *values.Value, of chartVersion, mask func(*values.Value) *values.Value) shown {
	tree := normalValues(values.Merge(of.Defaults(), own), of)
	return shown{leaves: flatten(tree, mask), covers: func(string) bool { return true }, whole: true}
}

// shownByPolicy takes a field that the ClusterPolicy lacks to have the installed release's default, since a dump may be abridged.
func shownByPolicy(spec, wanted *values.Value, before, after chartVersion) shown {
	given := nvidia.PolicyAsValues(spec, before.version).WithoutNulls()
	assumed := before.Defaults()
	for path, f := range wanted.Walk() {
		// The chart leaves out what the fleet empties, so there a missing field is not the default.
		if isZero(f.Value) && f.Value.Kind() != values.Map && !strings.HasPrefix(path[len(path)-1], "enable") {
			assumed = assumed.Without(path...)
		}
	}
	tree := normalValues(values.Merge(assumed, given), before)
	present := map[string]bool{}
	for _, l := range flatten(given, nil) {
		present[l.path] = !values.Equal(l.value, nvidia.ServerDefault(l.path))
	}
	settings := values.Merge(after.Defaults(), wanted)
	covers := func(path string) bool {
		return after.InPolicy(path) && (present[path] || !nvidia.MayOmit(path, settings))
	}
	return shown{leaves: flatten(tree, manifest.Printable), covers: covers}
}

// settingsShown collects the values that an object's fields show.
type settingsShown struct {
	tree  *values.Value
	paths []string
}

func (s *settingsShown) set(path string, value any) {
	v, err := values.From(diag.Pos{}, value)
	if err == nil {
		s.tree = s.tree.With(strings.Split(path, "."), v)
		s.paths = append(s.paths, path)
	}
}

func setShown[T any](s *settingsShown, path string, f site.Fact[T]) {
	if f.Known {
		s.set(path, f.Value)
	}
}

func (s *settingsShown) shown() shown {
	covers := func(path string) bool {
		return slices.ContainsFunc(s.paths, func(p string) bool { return path == p || strings.HasPrefix(path, p+".") })
	}
	return shown{leaves: flatten(s.tree, manifest.Printable), covers: covers}
}

// shownByOperands reads the operator's values that show in other objects than the ClusterPolicy.
func shownByOperands(s *site.Site, wanted *values.Value) shown {
	op := s.Operator
	var seen settingsShown
	worker := op.Namespace + "/" + cmp.Or(op.Install.Release, "gpu-operator") + "-node-feature-discovery-worker"
	if i := slices.IndexFunc(s.Discovery, func(d site.Daemon) bool { return strings.HasSuffix(d.Name, worker) }); i >= 0 {
		seen.set("nfd.enabled", true)
		setShown(&seen, "node-feature-discovery.worker.tolerations", s.Discovery[i].Tolerations)
	} else if s.HasAll(site.KindDaemonSet) && wanted.At("nfd.enabled").Text() == "false" {
		seen.set("nfd.enabled", false)
	}
	for _, r := range op.Driver.Resources {
		if r.Name == "default" && site.On(op.Driver.ByResource) == site.Yes {
			setShown(&seen, "driver.repository", r.Image.Repository)
			setShown(&seen, "driver.version", r.Image.Version)
			setShown(&seen, "driver.usePrecompiled", r.Image.Precompiled)
		}
	}
	for _, configMap := range op.ConfigMaps {
		metrics := configMap.Data.Get("dcgm-metrics.csv")
		if configMap.OfRelease && configMap.Name == op.Spec.At("dcgmExporter.config.name").Text() && metrics != nil && wanted.At("dcgmExporter.config.data") != nil {
			seen.set("dcgmExporter.config.create", true)
			if strings.TrimSpace(metrics.Text()) == strings.TrimSpace(wanted.At("dcgmExporter.config.data").Text()) {
				metrics = wanted.At("dcgmExporter.config.data")
			}
			seen.set("dcgmExporter.config.data", metrics.Text())
		}
	}
	return seen.shown()
}

// shownByKubeletPlugin reads the DRA driver's values from its DaemonSet.
func shownByKubeletPlugin(s *site.Site, before chartVersion) shown {
	d := s.DRA
	var seen settingsShown
	setShown(&seen, "resources.gpus.enabled", d.GPUs)
	if d.GPUs.Known {
		setShown(&seen, "resources.computeDomains.enabled", d.ComputeDomains)
	}
	setShown(&seen, "nvidiaDriverRoot", d.DriverRoot)
	setShown(&seen, "kubeletPlugin.nodeSelector", d.Selector)
	setShown(&seen, "kubeletPlugin.tolerations", d.Tolerations)
	setShown(&seen, "kubeletPlugin.kubeletRegistrarDirectoryPath", d.KubeletDirs[0])
	setShown(&seen, "kubeletPlugin.kubeletPluginsDirectoryPath", d.KubeletDirs[1])
	if d.Affinity.Value != nil {
		setShown(&seen, "kubeletPlugin.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution", d.Affinity)
	}
	if d.PriorityClasses[0].Value != "" {
		setShown(&seen, "kubeletPlugin.priorityClassName", d.PriorityClasses[0])
	}
	// A container that shows the driver's root shows its other variables too.
	if d.DriverRoot.Known && before.Keys().Has("featureGates") {
		gates := map[string]bool{}
		for name, gate := range d.Gates {
			gates[name] = gate.Value
		}
		seen.set("featureGates", gates)
	}
	return seen.shown()
}
