package adopt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

func (d *draft) components() *values.Value {
	var operator, dra *values.Value
	if d.operator() != nil || len(d.pools) > 0 {
		operator = d.component(allocpolicy.ComponentGPUOperator, site.OperatorChart, d.operatorInstall(), d.operatorValues())
	}
	if driver := d.dra(); driver != nil {
		dra = d.component(allocpolicy.ComponentDRADriver, site.DRAChart, d.draInstall(), d.draValues(driver))
	}
	return mapOf(values.F(allocpolicy.ComponentGPUOperator, operator), values.F(allocpolicy.ComponentDRADriver, dra))
}

func (d *draft) component(name string, chart site.Chart, install site.Install, own *values.Value) *values.Value {
	version := install.Version.Value
	isNew := chart == site.OperatorChart && d.operator() == nil && d.profile.external
	if !isExact(version) {
		version = ""
		d.unversioned = append(d.unversioned, name)
		if isNew {
			d.todof("A render installs %s, which the input does not show. Set gpu.components.%[1]s.version to the one that you want, such as %s.", name, nvidia.Newest(chart).Version)
		} else {
			d.todof("The input has no exact version of %s. Set gpu.components.%[1]s.version to the one that helm list --all-namespaces shows.", name)
		}
	}
	if strings.ContainsAny(install.Release+install.Namespace, "${") {
		d.refusal = fmt.Errorf("the files do not settle the namespace and name of the release of %s, %s/%s; give the file with those variables too, or import the output of helm get values",
			name, install.Namespace, install.Release)
	}
	switch {
	case install.Namespace == "" && !isNew:
		d.notef("The input does not give the namespace of %s. Unless it and the release are called %[1]s, set namespace and release.", name)
	case install.Release == "" && !isNew:
		d.notef("The input does not give the release name of %s. Unless it is %[1]s, set release.", name)
	}
	own = d.profile.withoutOwned(name, own)
	if guessed := d.guessed(chart, own); len(guessed) > 0 {
		d.refusal = fmt.Errorf("the files do not settle %s of %s, from which the fleet's own keys follow; give the file with those variables too, or import a dump or the output of helm get values",
			diag.List(guessed), name)
	}
	own = d.withoutSecrets(name, chart, own)
	if len(own.Fields()) == 0 {
		own = nil
	}
	return mapOf(optional("version", version), optional("release", install.Release), optional("namespace", install.Namespace),
		d.chartSource(name, chart, version), values.F("values", own))
}

// chartSource returns the component's key derived if the input installs a derived chart of that version, and else its repository.
func (d *draft) chartSource(name string, chart site.Chart, version string) values.Field {
	repository := d.repository(name, chart)
	for _, r := range d.Settings.Site.Releases {
		if r.Chart != chart || r.DerivedVersion == "" {
			continue
		}
		if repository != "" && r.Version.Value == version {
			return values.F("derived", mapOf(optional("repository", repository), optional("version", r.DerivedVersion)))
		}
		d.todof("The input installs the derived chart %s. Give gpu.components.%s the lines that gpufleet chart derive prints.", r.DerivedVersion, name)
		return values.Field{}
	}
	return optional("repository", repository)
}

// dra returns the DRA driver if its own chart installs it, or nil.
func (d *draft) dra() *site.DRADriver {
	if driver := cmp.Or(d.Settings.Site.DRA, d.today.Site.DRA); driver != nil && !driver.ByOperator {
		return driver
	}
	return nil
}

func (d *draft) draValues(driver *site.DRADriver) *values.Value {
	const domains = "resources.computeDomains.enabled"
	tree := d.givenDRAValues(driver)
	if driver.ComputeDomains.Known {
		// ComputeDomains are on by default in the chart, and off by default in a fleet.
		tree = withoutPaths(tree, domains)
		if driver.ComputeDomains.Value {
			tree = with(tree, domains, boolean(true))
		}
	}
	if len(d.pools) == 0 {
		return tree
	}
	if slices.ContainsFunc(d.nodes(), func(n *allocation.Node) bool { return n.Advertiser == site.DRA }) {
		tree = withoutPaths(tree, "kubeletPlugin.nodeSelector", "kubeletPlugin.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution")
		if op := d.operator(); op != nil && site.On(op.Driver.Enabled) == site.Yes {
			d.noteEviction(op.Driver.EvictionLabel.Value)
		}
	}
	return withoutPaths(tree, allocpolicy.PathDRAGPUsEnabled, allocpolicy.PathDRAGPUsEnabledOverride)
}

func (d *draft) noteEviction(label string) {
	if label == "" {
		d.notef("The render sets NODE_LABEL_FOR_GPU_POD_EVICTION for the driver, as DRA nodes need. The operator rolls that out as a driver upgrade.")
	} else if label != site.LabelDRA {
		d.notef("NODE_LABEL_FOR_GPU_POD_EVICTION is still %s. Remove it from the values before render --narrow, and it becomes %s, by a driver upgrade.", label, site.LabelDRA)
	}
}

func (d *draft) givenDRAValues(driver *site.DRADriver) *values.Value {
	if driver.Release != nil {
		return driver.Release.Values
	}
	d.notef("The DRA driver's values are read from its DaemonSet, which shows only some. Give the output of helm get values too.")
	release, _ := nvidia.For(site.DRAChart, d.draInstall().Version.Value)
	var tree *values.Value
	if name := fleet.DRAName(driver); name != "" && name != release.ChartName {
		tree = with(tree, "nameOverride", text(name))
	}
	for _, gate := range slices.Sorted(maps.Keys(driver.Gates)) {
		tree = tree.With([]string{"featureGates", gate}, boolean(driver.Gates[gate].Value))
	}
	if len(driver.Selector.Value) > 0 {
		tree = with(tree, "kubeletPlugin.nodeSelector", treeOf(driver.Selector.Value))
	}
	return withTolerations(tree, release, "kubeletPlugin.tolerations", driver.Placement)
}

// withTolerations sets a DaemonSet's tolerations in the values, unless the chart's defaults include them all.
func withTolerations(tree *values.Value, release *nvidia.Release, path string, p site.Placement) *values.Value {
	today := treeOf(p.Tolerations.Value)
	defaults := release.Defaults().At(path).Items()
	for _, t := range today.Items() {
		if !slices.ContainsFunc(defaults, func(other *values.Value) bool { return values.Equal(t, withoutEmpty(other)) }) {
			return with(tree, path, today)
		}
	}
	return tree
}

// guessed returns the unknown values of a chart that are not among those kept, since the fleet derives them. Only nodes could settle them.
func (d *draft) guessed(chart site.Chart, kept *values.Value) []string {
	if !d.fillsIn(chart) || len(d.nodes()) > 0 {
		return nil
	}
	var given *values.Value
	if chart == site.OperatorChart {
		given = d.givenOperatorValues()
	} else if i := slices.IndexFunc(d.Settings.Site.Releases, func(r *site.Release) bool { return r.Chart == chart }); i >= 0 {
		given = d.Settings.Site.Releases[i].Values
	}
	// The driver's version is left out only where no driver is installed.
	settled := append(helm.UnknownPaths(kept), "driver.version")
	return slices.DeleteFunc(helm.UnknownPaths(given), func(path string) bool { return slices.Contains(settled, path) })
}
