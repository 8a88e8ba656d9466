package adopt

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/clusterpolicy"
	"gpufleet.dev/gpufleet/internal/manifest"
	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

// The versions of the charts whose defaults gpufleet knows.
const (
	knownOperator = clusterpolicy.ChartVersion
	knownDRA      = "0.4.1"
)

func (d *draft) components() *values.Value {
	var operator, dra *values.Value
	if d.operator() != nil || len(d.pools) > 0 {
		operator = d.component(allocpolicy.ComponentGPUOperator, d.operatorInstall(), knownOperator, d.operatorValues())
	}
	if driver := d.dra(); driver != nil {
		dra = d.component(allocpolicy.ComponentDRADriver, d.draInstall(), knownDRA, d.draValues(driver))
	}
	return mapOf(values.F(allocpolicy.ComponentGPUOperator, operator), values.F(allocpolicy.ComponentDRADriver, dra))
}

func (d *draft) component(name string, install site.Install, known string, own *values.Value) *values.Value {
	version := install.Version.Value
	if !isExact(version) {
		version = cmp.Or(lowestOf(version, known), known)
		d.notef("The input has no exact version of %s, and %s is assumed. Set the one that runs, or installing the render changes it.", name, version)
	}
	if strings.ContainsAny(install.Release+install.Namespace, "${") {
		install.Release, install.Namespace = "", ""
	}
	switch {
	case install.Namespace == "":
		d.notef("The input does not give the namespace of %s. Unless it and the release are called %[1]s, set namespace and release.", name)
	case install.Release == "":
		d.notef("The input does not give the release name of %s. Unless it is %[1]s, set release.", name)
	}
	if own = d.profile.disown(name, own); len(own.Fields()) == 0 {
		own = nil
	}
	return mapOf(values.F("version", text(version)), optional("release", install.Release), optional("namespace", install.Namespace), values.F("values", own))
}

func isExact(version string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	return err == nil
}

var versionFloor = regexp.MustCompile(`^[~^>= ]*v?([0-9]+(\.[0-9]+){0,2})`)

// lowestOf returns the first version of a range such as 25.3.x, spelt as like is, or "".
func lowestOf(versions, like string) string {
	if m := versionFloor.FindStringSubmatch(versions); m != nil {
		if v, err := semver.NewVersion(m[1]); err == nil {
			return like[:strings.IndexAny(like, "0123456789")] + v.String()
		}
	}
	return ""
}

// pinned returns the install with the first exact version, its own or another.
func pinned(install site.Install, others ...string) site.Install {
	versions := append([]string{install.Version.Value}, others...)
	install.Version.Value = versions[max(slices.IndexFunc(versions, isExact), 0)]
	return install
}

func (d *draft) operatorInstall() site.Install {
	op := cmp.Or(d.operator(), &site.Operator{})
	seen := cmp.Or(d.today.Site.Operator, op)
	versions := []string{seen.Version.Value}
	for _, ds := range d.today.Site.Cluster.DaemonSets {
		if version, ok := strings.CutPrefix(ds.Labels["helm.sh/chart"], "gpu-operator-"); ok {
			versions = append(versions, version)
		}
	}
	// The validator's image has the chart's version unless somebody set another.
	return pinned(op.Install, append(versions, seen.Spec.At("validator.version").Text())...)
}

// dra returns the DRA driver that a chart of its own installs, or nil.
func (d *draft) dra() *site.DRADriver {
	if driver := cmp.Or(d.Settings.Site.DRA, d.today.Site.DRA); driver != nil && !driver.ByOperator {
		return driver
	}
	return nil
}

func (d *draft) draInstall() site.Install {
	versions := []string{cmp.Or(d.today.Site.DRA, d.dra()).Version.Value}
	for _, ds := range d.today.Site.Cluster.DaemonSets {
		for _, c := range ds.Spec.Template.Spec.Containers {
			if image, tag, _ := strings.Cut(c.Image, "gpu:v"); strings.Contains(image, "dra-driver") {
				versions = append(versions, tag)
			}
		}
	}
	return pinned(d.dra().Install, versions...)
}

func (d *draft) draValues(driver *site.DRADriver) *values.Value {
	const domains = "resources.computeDomains.enabled"
	tree := d.givenDRAValues(driver)
	if driver.ComputeDomains.Known {
		// The chart has them on unless told, and a fleet has them off.
		if tree = withoutPaths(tree, domains); driver.ComputeDomains.Value {
			tree = with(tree, domains, boolean(true))
		}
	}
	switch {
	case len(d.pools) == 0:
		return tree
	case slices.ContainsFunc(d.nodes(), func(n *allocation.Node) bool { return n.Advertiser == site.DRA }):
		tree = withoutPaths(tree, "kubeletPlugin.nodeSelector", "kubeletPlugin.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution")
		if op := d.operator(); op != nil && site.On(op.Driver.Enabled) == site.Yes {
			d.noteEviction(op.Driver.EvictionLabel.Value)
		}
	}
	return withoutPaths(tree, allocpolicy.PathDRAGPUsEnabled, allocpolicy.PathDRAGPUsEnabledOverride)
}

func (d *draft) noteEviction(label string) {
	switch label {
	case site.LabelDRA:
	case "":
		d.notef("The render sets NODE_LABEL_FOR_GPU_POD_EVICTION for the driver, as DRA nodes need. The operator rolls that out as a driver upgrade.")
	default:
		d.notef("NODE_LABEL_FOR_GPU_POD_EVICTION is still %s. Remove it from the values before render --narrow, and it becomes %s, by a driver upgrade.", label, site.LabelDRA)
	}
}

func (d *draft) givenDRAValues(driver *site.DRADriver) *values.Value {
	if driver.Release != nil {
		return driver.Release.Values
	}
	d.notef("The DRA driver's values are read from its DaemonSet, which shows only some. Give the output of helm get values too.")
	var tree *values.Value
	for _, gate := range slices.Sorted(maps.Keys(driver.Gates)) {
		tree = tree.With([]string{"featureGates", gate}, boolean(driver.Gates[gate].Value))
	}
	if len(driver.Selector.Value) > 0 {
		tree = with(tree, "kubeletPlugin.nodeSelector", treeOf(driver.Selector.Value))
	}
	return withTolerations(tree, site.DRAChart, "kubeletPlugin.tolerations", driver.Placement)
}

// withTolerations sets a DaemonSet's tolerations, unless the chart's own include them all.
func withTolerations(tree *values.Value, chart site.Chart, path string, p site.Placement) *values.Value {
	today, defaults := treeOf(p.Tolerations.Value), manifest.Default(chart, path).Items()
	for _, t := range today.Items() {
		if !slices.ContainsFunc(defaults, func(other *values.Value) bool { return values.Equal(t, withoutEmpty(other)) }) {
			return with(tree, path, today)
		}
	}
	return tree
}
