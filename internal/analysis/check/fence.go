package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// RuleFenceOutdated says that a change needs chart fence to be run again.
const RuleFenceOutdated = "fence-outdated"

var fenceRules = []Rule{{
	ID: RuleFenceOutdated, Severity: diag.Warning,
	Why: "The admission policies of chart fence allow only the reviewed charts, so a sync with other objects or rights is denied halfway. " +
		"A fence from a fleet allows any class and quota. Without a cluster, this is reported only for a fleet that has gpu.fence.",
	Fix:   "run gpufleet chart fence on the fleet, and have an administrator apply its files before the sync",
	check: inFleet(fenceOutdated),
}, {
	ID: "fence-foreign-class", Severity: diag.Warning,
	Why:   "A fence from a fleet lets the actor write only the DeviceClasses that have gpufleet's label, so it cannot take over one that was made by hand.",
	Fix:   "have an administrator give the DeviceClass the label " + site.LabelManagedBy + "=" + site.ManagedByUs,
	check: inFleet(fenceForeignClass),
}}

// fencesOf returns the observed fences that may be the fleet's.
func fencesOf(c *fleet.Cluster, observed *allocation.Allocation) []site.Fence {
	if observed == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(observed.Site.Cluster.Fences), func(f site.Fence) bool {
		return c.Spec.Fence != nil && f.Name != c.FenceName()
	})
}

// presentFence returns the first of fencesOf that was made from a fleet, or an empty scope.
func presentFence(c *fleet.Cluster, observed *allocation.Allocation) site.FenceScope {
	for _, f := range fencesOf(c, observed) {
		if f.Scope != nil {
			return *f.Scope
		}
	}
	return site.FenceScope{}
}

// FenceFlags returns the flags with which chart fence keeps the name and the actor of the observed fence, where the fleet does not state them.
func FenceFlags(c *fleet.Cluster, observed *allocation.Allocation) (flags []string) {
	made := presentFence(c, observed).Needs
	if name := made[fleet.NeedFenceName]; c.Spec.Fence == nil && name != "" && name != fleet.DefaultFenceName {
		flags = append(flags, "--name", name)
	}
	if actor := made[fleet.NeedFenceActor]; actor != "" && (c.Spec.Fence == nil || c.Spec.Fence.Actor == "") {
		flags = append(flags, "--actor", actor)
	}
	return flags
}

func fenceOutdated(s *Subject, c *fleet.Cluster, report Reporter) {
	out := cmp.Or(s.Widened, s.Output)
	if len(c.Problems) > 0 || len(out.Releases) == 0 {
		return
	}
	wanted := c.FenceScope(out, c.Spec.Fence)
	if s.Rendering != nil {
		wanted.Target = s.Rendering.Target
	}
	reason := s.whyNewFence(c, wanted)
	if reason == "" {
		return
	}
	target := cmp.Or(wanted.Target, presentFence(c, s.Observed).Target, "TARGET")
	flags := append([]string{"--cluster", c.Name, "--target", target}, FenceFlags(c, s.Observed)...)
	report.At(c.Spec.Pos("fence").Or(c.Spec.Pos("components"))).
		Fixf("run gpufleet chart fence FLEET %s --out fence with --pins or --chart for the archives, and have an administrator apply its files before the sync", strings.Join(flags, " ")).
		Warnf("this needs a new fence: %s", reason)
}

// whyNewFence returns "" if no new fence is needed.
func (s *Subject) whyNewFence(c *fleet.Cluster, wanted *site.FenceScope) (reason string) {
	fences := fencesOf(c, s.Observed)
	for _, f := range fences {
		if f.Scope == nil {
			continue
		}
		lacking := lacks(f.Scope, wanted)
		if len(lacking) == 0 {
			return ""
		}
		reason = fmt.Sprintf("the cluster's %s was not made for %s", f.Name, diag.List(lacking))
	}
	switch earlier := s.EarlierFence; {
	case reason != "":
		return reason
	case len(fences) > 0:
		changed := slices.Concat(chartChanges(s.Diff), newObjects(s.Diff, s.Observed.Site))
		return listed("the cluster's "+fences[0].Name+" was made from manifests, and may not allow ", changed)
	case c.Spec.Fence == nil:
		return ""
	case s.Observed != nil && s.Observed.Site.Cluster.Kinds[site.KindPolicyBinding]:
		return "the fleet has gpu.fence, and the cluster has no " + wanted.Needs[fleet.NeedFenceName]
	case earlier != nil:
		return listed("the last one was not made for ", lacks(earlier, wanted))
	}
	return listed("the input does not show the fence, and one for what is installed does not allow ", chartChanges(s.Diff))
}

// listed returns "" if there are no subjects.
func listed(opening string, subjects []string) string {
	if len(subjects) == 0 {
		return ""
	}
	return opening + diag.List(slices.Compact(subjects))
}

// lacks names what is wanted of a fence, and what it was not made for.
func lacks(made, wanted *site.FenceScope) []string {
	if made.Target != "" && wanted.Target != "" && made.Target != wanted.Target {
		return []string{"the target " + wanted.Target}
	}
	target := cmp.Or(wanted.Target, made.Target)
	var charts, others []string
	for _, subject := range slices.Sorted(maps.Keys(wanted.Needs)) {
		text := wanted.Needs[subject]
		switch component, isChart := strings.CutPrefix(subject, fleet.NeedChartOf); {
		case text == made.Needs[subject], subject == fleet.NeedFluxAccount && target != "" && target != "flux":
			continue
		case isChart:
			charts = append(charts, component+" "+text)
		default:
			others = append(others, subject)
		}
	}
	// Another chart has other defaults too, which would only hide the cause.
	if len(charts) > 0 {
		return charts
	}
	for _, chart := range slices.Sorted(maps.Keys(wanted.Archives)) {
		if digest := made.Archives[chart]; digest != "" && digest != wanted.Archives[chart] {
			others = append(others, "this archive of "+string(chart))
		}
	}
	return others
}

// chartChanges names the differences that give a chart other objects or rights.
func chartChanges(diff change.Diff) (subjects []string) {
	for _, d := range diff.Differences {
		if d.Kind == change.KindChart && d.After != "" && d.Key != "repository" || d.Kind == change.KindValue && decidesObjects(d) {
			subjects = append(subjects, d.Subject())
		}
	}
	return subjects
}

func decidesObjects(d change.Difference) bool {
	within := func(path string) bool { return d.Key == path || strings.HasPrefix(d.Key, path+".") }
	return !d.ByDefault && slices.ContainsFunc(nvidia.ObjectGroups(site.Chart(d.Name)), func(g nvidia.ObjectGroup) bool {
		isLastSwitch := len(g.Switches) > 0 && d.Key == g.Switches[len(g.Switches)-1]
		return isLastSwitch && d.After == "true" || slices.ContainsFunc(g.Settings, within)
	})
}

// newObjects names the DeviceClasses, quotas and ConfigMaps that an install would create.
func newObjects(diff change.Diff, observed *site.Site) (subjects []string) {
	for _, d := range diff.Differences {
		isQuota := func(q site.Quota) bool {
			return d.Name == q.Namespace && q.Name == fleet.QuotaName || d.Name == q.Namespace+"/"+q.Name
		}
		switch {
		case d.Kind == change.KindClass && d.Key == "" && d.Before == "":
			subjects = append(subjects, d.Subject())
		case d.Kind == change.KindQuota && !slices.ContainsFunc(observed.Quotas, isQuota):
			subjects = append(subjects, "quota "+d.Name)
		case d.Kind == change.KindValue && d.Before == "" && slices.Contains([]string{"devicePlugin.config.name", "migManager.config.name"}, d.Key):
			subjects = append(subjects, d.Subject())
		}
	}
	return subjects
}

func fenceForeignClass(s *Subject, c *fleet.Cluster, report Reporter) {
	// Under Flux without an actor, the classes are synced outside the fence.
	syncsClasses := func(f site.Fence) bool { return f.Scope != nil && f.Scope.Needs[fleet.NeedFenceActor] != "" }
	if !slices.ContainsFunc(fencesOf(c, s.Observed), syncsClasses) {
		return
	}
	for _, o := range s.Output.Objects {
		name := o.At("metadata.name").Text()
		byHand := func(k site.DeviceClass) bool { return k.Name == name && !k.Ours }
		if o.Get("kind").Text() == site.KindDeviceClass && slices.ContainsFunc(s.Observed.Site.DeviceClasses, byHand) {
			report.At(o.Pos()).Warnf("the cluster's DeviceClass %s is not gpufleet's, so the fence denies its sync", name)
		}
	}
}
