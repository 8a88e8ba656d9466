package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

const (
	fixInstallDriver   = "install the fleet's render first"
	ruleDriverOutdated = "driver-outdated"
)

// operatorInstallsDriver reports whether the operator installs the node's driver today.
func (p *planner) operatorInstallsDriver(seen rollout.Observed) bool {
	enabled := site.Unknown
	if op := p.observed.Site.Operator; op != nil {
		enabled = site.On(op.Driver.Enabled)
	}
	// The operator sets this label even where its driver is off.
	deploys := enabled == site.Yes && seen.Node.Labels[site.LabelDeployDriver] == "true"
	return deploys || seen.UpgradesDriver() && (enabled != site.No || seen.DriverPod() != nil)
}

var driverChanges = map[change.Effect]rollout.DriverChange{
	change.DriverPod:    rollout.DriverRestart,
	change.DriverDigest: rollout.DriverReinstall,
	change.DriverLoaded: rollout.DriverReload,
}

// driverRestart returns how the install that is yet to come outdates the node's driver pod for the upgrade controller, or nil.
func (p *planner) driverRestart(node string) *change.DriverRestart {
	if p.opts.Restarts == nil {
		return nil
	}
	if d := p.opts.Restarts.Driver(node); d != nil && d.Automatic {
		return d
	}
	return nil
}

func (p *planner) installing(node string) rollout.DriverChange {
	if d := p.driverRestart(node); d != nil {
		return driverChanges[d.Effect]
	}
	return rollout.DriverKept
}

// installReverts reports whether the install only goes back to the version that the node, being held, still runs.
func (p *planner) installReverts(seen rollout.Observed) bool {
	d := p.driverRestart(seen.Node.Name)
	pod := seen.DriverPod()
	onlyVersion := d != nil && len(d.Settings) == 1 && d.After != "" && d.After != d.Before
	return onlyVersion && pod != nil && seen.Installing != rollout.DriverKept && strings.Contains(nvidia.DriverImage(&pod.Spec), ":"+d.After+"-")
}

// restartsInPlace reports whether the operator is known to evict nothing for a rollout.DriverRestart.
func restartsInPlace(s *site.Site) bool {
	if s.Operator == nil {
		return false
	}
	if _, err := semver.NewVersion(s.Operator.Version.Value); err != nil {
		return false
	}
	release, _ := nvidia.For(site.OperatorChart, s.Operator.Version.Value)
	return release.RestartsInPlace
}

// holdOf returns what becomes of the node's hold in pool, which is "" for none.
func (p *planner) holdOf(seen rollout.Observed, pool string) rollout.HoldMode {
	switch {
	case pool == "" && seen.OwnsHold():
		return rollout.HoldDrop
	case pool != "" && (seen.OwnsHold() || p.operatorInstallsDriver(seen)):
		return rollout.HoldKeep
	}
	return rollout.HoldAsIs
}

// planTurn decides whether the node gets a turn with the upgrade controller, and whether it is drained for that.
func (p *planner) planTurn(want *desired, seen rollout.Observed, proposed *site.Site) {
	if want.Hold == rollout.HoldAsIs || seen.HeldByOther() || !p.operatorInstallsDriver(seen) {
		return
	}
	journal, _ := rollout.ReadJournal(seen.Node) // The preflights report an unreadable one.
	effect := seen.DriverChange()
	outdated := effect != rollout.DriverKept && (seen.UpgradesDriver() || seen.Installing != rollout.DriverKept)
	if !outdated && !journal.InTurn() {
		return
	}
	// A node that is under way goes on despite the preflights, and must not get a driver that the fleet has given up.
	givenUp := journal != nil && !journal.InTurn() && p.installing(want.Node) == rollout.DriverReload
	if givenUp || p.installReverts(seen) {
		return
	}
	want.Driver = driverVersion(proposed)
	want.InPlace = restartsInPlace(p.observed.Site)
	want.Turn = rollout.TurnIfFree
	if seen.Installing == rollout.DriverKept {
		want.Loads = seen.DriverLoads()
	} else if op := p.observed.Site.Operator; op != nil && op.Version.Value != "" {
		want.InPlace = restartsInPlace(proposed)
	}
	if !journal.InTurn() && seen.TurnEvicts(want.Target) && len(seen.LastingGPUPods()) > 0 {
		want.Turn = rollout.NoTurn // noteDrivers names the pods.
		return
	}
	// Without its hold, a busy node that leaves the fleet would be emptied by the operator.
	mustGo := p.opts.Named || want.Hold == rollout.HoldDrop
	if effect == rollout.DriverReload || mustGo && outdated && seen.TurnEvicts(want.Target) {
		want.Turn = rollout.TurnDrained
	}
}

// drainsForDriver reports whether the driver is a cause of the node's drain.
func (p *planner) drainsForDriver(want desired, seen rollout.Observed) bool {
	if want.Turn == rollout.TurnDrained && seen.DriverChange() != rollout.DriverKept {
		return true
	}
	// A turn that was to evict nothing can go wrong in a way that only a drain fixes.
	journal, _ := rollout.ReadJournal(seen.Node)
	if !p.opts.Named || !journal.HasCordon() || !journal.Undrained || len(seen.GPUPods()) == 0 {
		return false
	}
	return journal.Failure != nil || journal.Rediscover
}

// planHolds plans only the holds that the wanted nodes lack.
func (p *planner) planHolds(wanted []desired) {
	chosen := p.opts.filter()
	for _, want := range wanted {
		seen := p.observe(want.Node)
		want.HoldOnly = true
		if want.Hold != rollout.HoldKeep || seen.Settled(want.Target) {
			continue
		}
		if !chosen(seen.Node, want.Pool) {
			p.LeftOut++
			continue
		}
		n := p.nodePlan(seen, want, []Cause{})
		n.After = n.Before
		n.Steps = []rollout.Step{rollout.Hold}
		n.UnderWay = false
		p.Nodes = append(p.Nodes, n)
	}
	p.preflight()
	p.Findings.Sort()
}

// onlyHolds reports whether nothing but the node's hold is written.
func (n *NodePlan) onlyHolds() bool { return slices.Equal(n.Steps, []rollout.Step{rollout.Hold}) }

// takesTurn reports whether the node is cordoned for its driver, with or without a drain.
func (n *NodePlan) takesTurn() bool { return !n.Skipped && slices.Contains(n.Steps, rollout.Driver) }

// checkDriver refuses while a turn would give a node another driver than the fleet's.
func (p *planner) checkDriver(wanted []desired) {
	version := p.installedDriver()
	chosen := p.opts.filter()
	for _, want := range wanted {
		seen := p.observe(want.Node)
		if want.Hold == rollout.HoldAsIs || !chosen(seen.Node, want.Pool) {
			continue
		}
		switch ds := seen.DriverSet(); {
		case seen.Installing == rollout.DriverReload:
			p.refuse(CheckInstalled, "the fleet's driver is not installed", fixInstallDriver, want.Node)
		case want.Hold == rollout.HoldDrop && seen.Installing != rollout.DriverKept && seen.TurnEvicts(want.Target):
			p.refuse(CheckInstalled, "the install would make the operator evict GPU pods from nodes that have left the fleet", fixInstallDriver, want.Node)
		case want.InPlace && !restartsInPlace(p.observed.Site):
			p.refuse(CheckInstalled, "the installed GPU Operator evicts GPU pods for any restart of its driver, unlike the fleet's", fixInstallDriver, want.Node)
		case ds != nil && !strings.Contains(nvidia.DriverImage(&ds.Spec.Template.Spec), version):
			p.refuse(CheckInstalled, fmt.Sprintf("the ClusterPolicy has the driver %s, and DaemonSet %s/%s does not yet", version, ds.Namespace, ds.Name),
				"wait for the GPU Operator to update it, or read its log", want.Node)
		}
	}
}

// driverVersion returns the version of the driver that the ClusterPolicy gives all nodes, or "".
func driverVersion(s *site.Site) string {
	if s.Operator == nil || site.On(s.Operator.Driver.ByResource) != site.No || site.On(s.Operator.Driver.Enabled) != site.Yes {
		return ""
	}
	return s.Operator.Driver.Image.Version.Value
}

// installedDriver is driverVersion for the cluster, if its ClusterPolicy states one. Otherwise the operator has its own default.
func (p *planner) installedDriver() string {
	if op := p.observed.Site.Operator; op == nil || op.Driver.Image.Version.Assumed != "" {
		return ""
	}
	return driverVersion(p.observed.Site)
}

// noteDrivers names the pooled nodes whose driver pods gpufleet does not bring up to date.
func (p *planner) noteDrivers(wanted []desired) {
	var theirs, manual, blocked, lasting []string
	for _, want := range wanted {
		seen := p.observe(want.Node)
		if want.Hold == rollout.HoldAsIs || seen.DriverChange() == rollout.DriverKept {
			continue
		}
		switch {
		case seen.HeldByOther():
			theirs = append(theirs, want.Node)
		case !seen.UpgradesDriver() && seen.Installing == rollout.DriverKept:
			manual = append(manual, want.Node)
		case want.Turn == rollout.NoTurn && len(seen.LastingGPUPods()) > 0:
			blocked = append(blocked, want.Node)
			lasting = append(lasting, podNames(seen.LastingGPUPods())...)
		}
	}
	if len(blocked) > 0 {
		p.warn(warning(ruleDriverOutdated, "take their DaemonSet or static pod off those nodes, and run apply again",
			"apply leaves the driver pod outdated on %s, since the operator's upgrade fails on GPU pods that no drain removes: %s", diag.List(blocked), diag.List(lasting)), blocked...)
	}
	if len(theirs) > 0 {
		p.warn(warning(ruleDriverOutdated, "to let apply upgrade it, annotate the node with "+site.AnnotationHold+"=true",
			"someone else set the label %s on %s, so apply leaves the driver pod there outdated", site.LabelUpgradeSkip, diag.List(theirs)), theirs...)
	}
	if len(manual) > 0 {
		p.warn(warning(ruleDriverOutdated, "set driver.upgradePolicy.autoUpgrade: true, or drain each node and delete the pod yourself",
			"the driver pod is outdated on %s, and autoUpgrade is off", diag.List(manual)), manual...)
	}
	if slices.ContainsFunc(p.Nodes, func(n NodePlan) bool { return n.Target.Turn != rollout.NoTurn }) {
		p.Notes = append(p.Notes, "The ClusterPolicy is not ready while a driver pod is outdated. Do not wait for it before apply.")
	}
}
