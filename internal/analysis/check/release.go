package check

import (
	"slices"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var releaseRules = []Rule{{
	ID: "chart-version-unknown", Severity: diag.Warning,
	Why:   "Defaults, keys and behaviour differ by release. One that gpufleet does not know is judged as the nearest that it does, so findings can be wrong or missing.",
	Fix:   "check the version's spelling, or use a gpufleet that knows it",
	check: eachInstall(versionUnknown),
}, {
	ID: "chart-version-unsupported", Severity: diag.Warning,
	Why:   "NVIDIA fixes only the two newest series of the operator, and supports each on a range of Kubernetes releases.",
	Fix:   "upgrade the operator, one series at a time",
	check: allOf(eachInstall(endOfSupport), kubernetesUnsupported),
}, {
	ID: "dra-api-not-served", Severity: diag.Error,
	Why:   "The DRA driver before 25.3.2 knows only resource.k8s.io/v1beta1. A fleet's DeviceClasses are v1, and no cluster serves the beta unless it is told to.",
	Fix:   "use 25.3.2 or later of the DRA driver",
	check: draAPINotServed,
}, {
	ID: "mig-default-lost", Severity: diag.Warning,
	Why:   "The charts v24.6.0 to v25.3.4 print migManager.config.default without quotes. An empty one becomes null, the CRD fills in all-disabled, and the operator undoes the partitioning of every node that has no MIG config label.",
	Fix:   `write the value as '""', or use v25.10.0 or later`,
	check: migDefaultLost,
}, {
	ID: "plugin-too-old", Severity: diag.Error,
	Why:   "The device plugin drops a config block that its release does not know, without a word. Before 0.20 it also advertises a MIG device with a suffix, such as 1g.10gb+me, under the plain profile's name.",
	Fix:   "use a newer chart; for a suffix, setting devicePlugin.version is enough",
	check: allOf(obstacle(diag.Error, allocation.MPSUnknown), eachNode(suffixDropped)),
}}

// eachInstall returns a check that runs on each chart whose exact version the input gives.
func eachInstall(check func(chart site.Chart, version site.Fact[string], report Reporter)) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		visit := func(chart site.Chart, version site.Fact[string]) {
			if version.Known && nvidia.Exact(version.Value) != nil {
				check(chart, version, report.Citing(version.Note()))
			}
		}
		if op := s.Site.Operator; op != nil {
			visit(site.OperatorChart, op.Version)
		}
		if d := s.Site.DRA; d != nil {
			visit(site.DRAChart, d.Version)
		}
		for _, p := range s.Site.Plugins {
			if !p.Version.Pos.IsDefault() {
				visit(site.PluginChart, p.Version)
			}
		}
	}
}

func versionUnknown(chart site.Chart, version site.Fact[string], report Reporter) {
	release, exact := nvidia.For(chart, version.Value)
	older := predatesKnown(chart, version.Value)
	if exact || older && release.EndOfSupport {
		return // Of the latter, endOfSupport says both.
	}
	if older {
		report = report.Fixf("upgrade to %s or later", release.Version)
	}
	report.Warnf("gpufleet does not know %s %s, and judges it as %s", chart, version.Value, release.Version)
}

// predatesKnown reports whether an exact version is before all the known releases.
func predatesKnown(chart site.Chart, version string) bool {
	release, _ := nvidia.For(chart, version)
	return release.Version == nvidia.Releases(chart)[0].Version && nvidia.Exact(version).LessThan(nvidia.Exact(release.Version))
}

func endOfSupport(chart site.Chart, version site.Fact[string], report Reporter) {
	if release, exact := nvidia.For(chart, version.Value); release.EndOfSupport {
		supported := nvidia.First(chart, func(r *nvidia.Release) bool { return !r.EndOfSupport })
		if next := nextSeries(chart, release); exact && next != "" {
			report = report.Fixf("once %s runs, upgrade to %s, which is the next series", version.Value, next)
		}
		judgedAs := ""
		if predatesKnown(chart, version.Value) {
			judgedAs = "; gpufleet judges it as " + release.Version + ", the oldest that it knows"
		}
		report.Warnf("%s %s is out of NVIDIA's support, which begins at %s%s", chart, version.Value, supported.Version, judgedAs)
	}
}

// nextSeries returns the last release of the series after that of from, or "".
func nextSeries(chart site.Chart, from *nvidia.Release) string {
	series := func(version string) string { return version[:strings.LastIndex(version, ".")+1] }
	next := ""
	for _, r := range nvidia.Releases(chart) {
		later := from.Before(&r) && series(r.Version) != series(from.Version)
		if later && (next == "" || series(r.Version) == series(next)) {
			next = r.Version
		}
	}
	return next
}

// kubernetes returns the API server's version or, for a dump that lacks it, that of the newest kubelet on a GPU node. It may be nil.
func (s *Subject) kubernetes() *utilversion.Version {
	if server, err := utilversion.ParseGeneric(s.Site.Cluster.Version); err == nil {
		return server
	}
	var newest *utilversion.Version
	for _, n := range s.Nodes {
		if n.Seen == nil {
			continue
		}
		kubelet, err := utilversion.ParseGeneric(n.Seen.Status.NodeInfo.KubeletVersion)
		if err == nil && (newest == nil || newest.LessThan(kubelet)) {
			newest = kubelet
		}
	}
	return newest
}

func kubernetesUnsupported(s *Subject, report Reporter) {
	op := s.Site.Operator
	have := s.kubernetes()
	if op == nil || have == nil {
		return
	}
	release, exact := nvidia.For(site.OperatorChart, op.Version.Value)
	supported := release.Kubernetes
	report = report.Citing(op.Version.Note())
	switch {
	case exact && have.Minor() < supported.Oldest:
		report.Fixf("upgrade Kubernetes first").
			Warnf("NVIDIA supports %s %s from Kubernetes 1.%d, and the cluster has %s", site.OperatorChart, release.Version, supported.Oldest, have)
	case exact && supported.Newest > 0 && have.Minor() > supported.Newest && !release.EndOfSupport:
		report.Warnf("NVIDIA supports %s %s up to Kubernetes 1.%d, and the cluster has %s", site.OperatorChart, release.Version, supported.Newest, have)
	}
}

func draAPINotServed(s *Subject, report Reporter) {
	d := s.Site.DRA
	if d == nil || d.Release == nil {
		return
	}
	release, _ := nvidia.For(site.DRAChart, d.Version.Value)
	if !release.OnlyV1Beta1 {
		return
	}
	report = report.Citing(d.Version.Note())
	have := s.kubernetes()
	isInstalled := s.Observed != nil && s.Observed.Site.DRA != nil
	switch {
	case slices.ContainsFunc(s.Site.DeviceClasses, func(c site.DeviceClass) bool { return c.Ours }):
		report.Errorf("the DRA driver %s needs resource.k8s.io/v1beta1, and the fleet's DeviceClasses need v1", d.Version.Value)
	case have != nil && have.AtLeast(utilversion.MajorMinor(1, 34)) && !isInstalled:
		report.Warnf("the DRA driver %s needs resource.k8s.io/v1beta1, which Kubernetes %s serves only if it is told to", d.Version.Value, have)
	}
}

func migDefaultLost(s *Subject, report Reporter) {
	op := s.Site.Operator
	if op != nil && op.MIG.DefaultLost && site.On(op.MIG.Enabled) != site.No {
		report.Citing(diag.Notef(op.MIG.Default.Pos, "%s is empty", op.MIG.Default.Path), op.Version.Note()).
			Warnf("the chart %s turns an empty %s into %s", op.Version.Value, op.MIG.Default.Path, site.AllDisabled)
	}
}

// suffixDropped reports MIG devices that lose their own name. It is an error in a pool, whose classes promise that name.
func suffixDropped(_ *Subject, n *allocation.Node, report Reporter) {
	reportObstacles(n, report, errorIf(n.Pool != nil), allocation.SuffixDropped)
}
