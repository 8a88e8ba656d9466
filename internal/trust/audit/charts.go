package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/chart"
	"gpufleet.dev/gpufleet/internal/trust/deployed"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A chartAudit is one chart, as it should run and as it does.
type chartAudit struct {
	*Part
	chart    site.Chart
	observed *site.Site
	// release is nil if the input does not give all its values.
	release *fleet.Release
	pins    *chart.Pins
	// pin is nil if the version that should run has none.
	pin *chart.Pin
	// derived is set if a derived archive should run, and derivedVersion if that has a version of its own.
	derived        bool
	derivedVersion string
}

func (p *Part) charts(ctx context.Context, result *analysis.Result, pins *chart.Pins) {
	pins = cmp.Or(pins, &chart.Pins{})
	for _, name := range []site.Chart{site.OperatorChart, site.DRAChart} {
		a := &chartAudit{Part: p, chart: name, observed: result.Observed.Site, pins: pins}
		pinned := len(pins.Of(name)) > 0
		if result.Widened != nil {
			a.expectFleet(result.Widened.Release(name))
		} else if pinned {
			a.expectInput(result.Proposed.Site)
		}
		if a.derived || a.pin != nil {
			p.Expected = true
			a.run(ctx, pinned)
		} else if a.release != nil || a.observed.InstallOf(name).Version.Value != "" {
			p.Unreviewed = append(p.Unreviewed, string(name))
		}
	}
}

func (a *chartAudit) expectFleet(r *fleet.Release) {
	if r == nil {
		return
	}
	a.release = r
	a.pin = a.pins.Find(a.chart, r.Version.Value)
	a.derived = r.Derived
	a.derivedVersion = r.DerivedVersion
}

// expectInput takes the release from values files or a controller's objects, and what they do not say from the cluster.
func (a *chartAudit) expectInput(proposed *site.Site) {
	a.derived = true
	install := a.observed.InstallOf(a.chart)
	for _, r := range proposed.Releases {
		if r.Chart != a.chart {
			continue
		}
		install.Release = cmp.Or(r.Release, install.Release)
		install.Namespace = cmp.Or(r.Namespace, install.Namespace)
		if nvidia.Exact(r.Version.Value) != nil {
			install.Version = r.Version
		}
		if len(r.Missing) == 0 && !r.Subchart && install.Release != "" && install.Namespace != "" {
			a.release = &fleet.Release{Chart: a.chart, Install: install, Values: r.Values, Intended: r.Values, Derived: true}
		}
	}
	a.pin = a.pins.Find(a.chart, plainVersion(install.Version.Value))
	if a.pin != nil {
		a.derivedVersion = a.pin.DerivedVersion
	}
}

// plainVersion drops the build metadata that Flux adds to a chart's version.
func plainVersion(version string) string {
	version, _, _ = strings.Cut(version, "+")
	return strings.TrimPrefix(version, "v")
}

type chartName site.Chart

func (n chartName) String() string { return "the cluster's " + string(n) }

func (a *chartAudit) reinstallFix() string {
	const fix = "install the reviewed chart again"
	if a.derived && a.derivedVersion == "" {
		return fix + "; Flux keeps upstream's archive of the same version, so derive it again, or delete the HelmChart and force an upgrade"
	}
	return fix
}

func (a *chartAudit) run(ctx context.Context, pinned bool) {
	what := "the roles of " + string(a.chart)
	a.version(pinned)
	if a.derived && a.chart == site.DRAChart {
		a.deviceClass()
	}
	if why := a.cluster.unread(rbacKinds); why != "" {
		a.skip(what, why, mayListFix)
		return
	}
	if a.derived && a.chart == site.OperatorChart {
		a.removedRights()
	}
	switch {
	case !pinned:
		a.skip(what, "no pin names its archive", "give --pins, with the file that chart derive wrote")
	case a.release == nil:
		a.skip(what, "they depend on the release's name, namespace and values", "give the fleet, or the folder that was rendered from it")
	case a.pin == nil:
		a.skip(what, "the version that should run is not pinned", "run gpufleet chart derive on it")
	default:
		if err := a.roles(ctx); errors.Is(err, deployed.ErrNoHelm) {
			a.skip(what, err.Error(), "install helm")
		} else if err != nil {
			a.skip(what, err.Error(), "make helm template work on the pinned archive, with the release's values")
		}
	}
}

// version compares the label helm.sh/chart, which has upstream's version in a derived chart too.
func (a *chartAudit) version(pinned bool) {
	have := a.observed.InstallOf(a.chart).Version.Value
	switch {
	case have == "" || !pinned:
		return
	case a.pin == nil && a.release == nil:
		a.differsf(ruleRoles, chartName(a.chart), a.reinstallFix(), "is at %s, which is not pinned", have)
	case a.pin != nil && plainVersion(have) != plainVersion(a.pin.Version):
		a.differsf(ruleRoles, chartName(a.chart), a.reinstallFix(), "is at %s, and %s was reviewed", have, a.pin.Version)
	}
}

func (a *chartAudit) deviceClass() {
	if !a.observed.HasAll(site.KindDeviceClass) {
		a.skip("the DeviceClasses of "+string(a.chart), "they could not be listed", "apply deploy/rbac.yaml")
	}
	for _, class := range a.observed.DeviceClasses {
		if class.Name == site.DRADriverName && class.Resource.Value == gpu.Resource {
			a.differsf(ruleRoles, key{kind: site.KindDeviceClass, name: class.Name}, a.reinstallFix(), "claims %s, as only the upstream chart's does", gpu.Resource)
		}
	}
}

// roles compares the cluster with the roles and bindings that Helm renders from the pinned archive.
func (a *chartAudit) roles(ctx context.Context) error {
	archive := a.pin.Source
	version := a.pin.Version
	if a.derived {
		archive = a.pin.Derived
		version = a.pin.ChartVersion()
	}
	of := a.pin.Name + " " + version
	documents, err := deployed.Template(ctx, a.pins.Path(archive), a.release, a.observed)
	if err != nil {
		return err
	}
	reviewed, err := setOf(documents, rbacKinds, a.release.Namespace)
	if err != nil {
		return err
	}
	a.objects(reviewed, ruleRoles, of, a.reinstallFix())
	a.otherBindings(reviewed, of)
	a.Compared = append(a.Compared, fmt.Sprintf("the roles and bindings of %s (%s)", of, diag.Count(len(reviewed), "object")))
	a.Digests[of] = archive.SHA256
	return nil
}

// otherBindings reports the bindings that give a chart's service accounts more than the chart does.
func (a *chartAudit) otherBindings(reviewed set, of string) {
	var accounts []account
	for _, b := range reviewed.bindings() {
		// A chart also binds accounts that are not its own, such as that of a monitoring system.
		for _, who := range b.accounts() {
			if who.namespace == a.release.Namespace && !slices.Contains(accounts, who) {
				accounts = append(accounts, who)
			}
		}
	}
	for _, b := range a.cluster.objects.bindings() {
		if reviewed[b.key()] != nil || slices.Contains(a.Differing, b.key().String()) {
			continue
		}
		for _, who := range accounts {
			if !b.singlesOut(who) {
				continue
			}
			if more := beyond(reviewed.rightsOf(who, b.Metadata.Namespace), a.cluster.objects.rulesOf(b)); more != "" {
				a.differsf(ruleRoles, b.key(), "delete it, or review it as one of the chart's extraObjects", "is not in %s, and lets %s %s", of, who, more)
			}
		}
	}
}

var (
	// operatorRole has this name whatever the release is called.
	operatorRole = key{kind: KindClusterRole, name: "gpu-operator"}
	podWrites    = rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"create", "update", "patch"}}
	policyWrites = writeRule(admissionv1.GroupName, "validatingadmissionpolicies", "validatingadmissionpolicybindings")
)

// removedRights checks that no binding gives the operator what the derivation takes from it. That needs no archive.
func (a *chartAudit) removedRights() {
	var accounts []account
	for _, b := range a.cluster.objects.bindings() {
		if b.role() == operatorRole {
			accounts = append(accounts, b.accounts()...)
		}
	}
	removed := []rbacv1.PolicyRule{writeRule("apiextensions.k8s.io", "customresourcedefinitions"), policyWrites}
	needsPods := a.grantsPodWrites()
	if a.derivedVersion != "" && needsPods == site.No {
		removed = append(removed, podWrites)
	}
	for _, who := range accounts {
		for _, g := range a.cluster.grantsOf(who, removed) {
			a.differsf(ruleRoles, g.binding.key(), a.reinstallFix(), "lets %s %s, which the derived operator may not", who, g.rights)
		}
		if has, _ := validation.Covers(a.cluster.objects.rightsOf(who, ""), []rbacv1.PolicyRule{podWrites}); !has && needsPods == site.Yes {
			a.differsf(ruleUnsafe, who, "turn them on or off in the chart's values, and not in the ClusterPolicy",
				"may not write every pod, which this release's operator must grant to the driver or the sandbox workloads that the ClusterPolicy has on")
		}
	}
	if len(accounts) > 0 {
		a.Compared = append(a.Compared, "the rights that the derived operator must lack")
	}
}

// grantsPodWrites reports whether the operator that runs makes a ClusterRole that may patch any pod.
func (a *chartAudit) grantsPodWrites() site.Truth {
	op := a.observed.Operator
	if op == nil || op.Version.Value == "" {
		return site.Unknown
	}
	if release, _ := nvidia.For(site.OperatorChart, op.Version.Value); !release.DriverWritesPods {
		return site.No
	}
	if sandbox, _ := op.Spec.At("sandboxWorkloads.enabled").Bool(); sandbox {
		return site.Yes
	}
	return site.On(op.Driver.Enabled)
}
