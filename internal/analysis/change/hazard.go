package change

import (
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A HazardKind names a Hazard for programs.
type HazardKind string

// The hazards of moving a chart to another version.
//
// Sources: the operator's life cycle policy and release notes; site/content/docs/upgrade.md of the DRA driver.
const (
	SkippedSeries HazardKind = "skipped-series"
	Downgrade     HazardKind = "downgrade"
	NativeCDI     HazardKind = "cdi"
	StaleCRDs     HazardKind = "crds"
	ChartRenamed  HazardKind = "renamed"
)

// A Hazard is something that can go wrong in moving a chart to another version.
type Hazard struct {
	Kind    HazardKind `json:"kind"`
	Chart   site.Chart `json:"chart"`
	Message string     `json:"message"`
	// Fix is empty if there is nothing to do beforehand.
	Fix string `json:"fix"`
	// Notes are the settings that cause it.
	Notes []diag.Note `json:"-"`
}

// A chartMove is a chart's step from one version to another.
type chartMove struct {
	chart     site.Chart
	from, to  site.Fact[string]
	was, will *nvidia.Release
	// ofFleet is set if the chart is installed from a fleet's files.
	ofFleet bool
	hazards []Hazard
}

// Hazards returns the hazards of the versions that differ between two Sites.
func Hazards(before, after *site.Site) []Hazard {
	var all []Hazard
	if before.Operator != nil && after.Operator != nil && versionsDiffer(before.Operator.Version, after.Operator.Version) {
		m := newChartMove(site.OperatorChart, before.Operator.Version, after.Operator.Version, after)
		m.ofOperator(before.Operator, after.Operator)
		all = append(all, m.hazards...)
	}
	if before.DRA != nil && after.DRA != nil && after.DRA.Release != nil && versionsDiffer(before.DRA.Version, after.DRA.Version) {
		m := newChartMove(site.DRAChart, before.DRA.Version, after.DRA.Version, after)
		m.ofDRADriver(before.DRA, after.DRA)
		all = append(all, m.hazards...)
	}
	return all
}

func newChartMove(chart site.Chart, from, to site.Fact[string], after *site.Site) *chartMove {
	m := &chartMove{chart: chart, from: from, to: to, ofFleet: after.Fleet != nil}
	m.was, _ = nvidia.For(chart, from.Value)
	m.will, _ = nvidia.For(chart, to.Value)
	return m
}

// add records a hazard whose message continues "moving CHART from A to B".
func (m *chartMove) add(kind HazardKind, message, fix string, notes ...diag.Note) {
	m.hazards = append(m.hazards, Hazard{
		Kind: kind, Chart: m.chart, Fix: fix, Notes: append(notes, m.to.Note(), m.from.Note()),
		Message: fmt.Sprintf("moving %s from %s to %s %s", m.chart, m.from.Value, m.to.Value, message),
	})
}

func (m *chartMove) isDowngrade() bool {
	if m.was != m.will {
		return m.will.Before(m.was)
	}
	return exactVersion(m.to).LessThan(exactVersion(m.from))
}

func (m *chartMove) ofOperator(was, will *site.Operator) {
	if m.isDowngrade() {
		m.add(Downgrade, "is a downgrade, and the older release drops the settings that it does not know",
			fmt.Sprintf("set the version to %s, unless this is a rollback", m.from.Value))
		return
	}
	if skipped := m.skippedSeries(); len(skipped) > 0 {
		m.add(SkippedSeries, fmt.Sprintf("skips %d series, and NVIDIA supports an upgrade only to the next", len(skipped)),
			"upgrade to "+strings.Join(skipped, ", then to ")+" first")
	}
	if !m.was.NativeCDI && m.will.NativeCDI {
		message := "moves the container runtime's settings to drop-in files"
		if site.On(was.CDI) != site.Yes && site.On(will.CDI) == site.Yes {
			message = "turns CDI on, and " + message
		}
		m.add(NativeCDI, message, "", will.CDI.Note())
	}
	if will.Release == nil || len(will.Release.Missing) > 0 {
		return
	}
	const hook = "operator.upgradeCRD"
	e := effective{given: will.Release.Values, release: m.will}
	if !e.isOn(hook) {
		m.needCRDs(will.Controller, "set "+hook+": true, or apply the new chart's CRDs first", diag.Notef(e.position(hook), "%s is off", hook))
	}
}

// needCRDs records that the chart's CRDs must be upgraded. A GitOps controller and a fleet's install.sh can do that, and plain Helm cannot.
func (m *chartMove) needCRDs(controller site.Controller, fix string, notes ...diag.Note) {
	switch {
	case controller != "":
		return
	case m.ofFleet:
		m.add(StaleCRDs, "needs its new CRDs, which the rendered files apply and helm upgrade alone does not", "", notes...)
	default:
		m.add(StaleCRDs, "leaves the old CRDs, since Helm does not upgrade them, so new fields are dropped or refused", fix, notes...)
	}
}

// skippedSeries returns the last release of each series that lies between the two versions.
func (m *chartMove) skippedSeries() []string {
	series := func(v *semver.Version) *semver.Version { return semver.New(v.Major(), v.Minor(), 0, "", "") }
	first := series(exactVersion(m.from))
	next := series(exactVersion(m.to))
	var skipped []string
	for _, r := range slices.Backward(nvidia.Releases(m.chart)) {
		if s := series(semver.MustParse(r.Version)); s.GreaterThan(first) && s.LessThan(next) {
			skipped = slices.Insert(skipped, 0, r.Version)
			next = s
		}
	}
	return skipped
}

func (m *chartMove) ofDRADriver(was, will *site.DRADriver) {
	renamed := m.was.ChartName != m.will.ChartName
	switch {
	case m.isDowngrade() && renamed:
		m.add(Downgrade, "goes back across the chart's renaming, which the driver does not support", "keep "+m.from.Value)
		return
	case m.isDowngrade():
		m.add(Downgrade, "is a downgrade", fmt.Sprintf("set the version to %s, unless this is a rollback", m.from.Value))
		return
	}
	keepsNames := will.Release.Values.Get("nameOverride").Text() != ""
	switch {
	case renamed && keepsNames:
		m.add(ChartRenamed, "renames the chart, and there is no way back; nameOverride keeps the names of its objects", "")
	case renamed && len(will.Release.Missing) == 0:
		m.add(ChartRenamed, "renames the chart and its objects, so a sync that does not prune leaves two kubelet plugins on each node; there is no way back",
			"set nameOverride: "+m.was.ChartName+" in its values")
	}
	if renamed || site.On(was.ComputeDomains).And(site.On(will.ComputeDomains)) == site.Yes {
		m.needCRDs(will.Controller, "apply the new chart's CRDs first")
	}
}
