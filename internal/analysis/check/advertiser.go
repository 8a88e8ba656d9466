package check

import (
	"cmp"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var advertiserRules = []Rule{{
	ID: "dual-advertiser", Severity: diag.Error,
	Why:   "Advertisers know nothing of each other, so with two on a node one GPU is given to two workloads.",
	Fix:   "label these nodes " + site.LabelDeployPlugin + "=false, or restrict the DRA driver's kubeletPlugin.nodeSelector",
	check: eachNode(dualAdvertiser),
}, {
	ID: "no-advertiser", Severity: diag.Error,
	Why:   "A GPU that nobody advertises is paid for and never scheduled.",
	Fix:   "turn the device plugin on for these nodes, or have the DRA driver select them",
	check: eachNode(noAdvertiser),
}, {
	ID: "dra-waiver-required", Severity: diag.Error,
	Why:   "The DRA driver's chart refuses to install with GPUs on until gpuResourcesEnabledOverride says that no device plugin shares their nodes.",
	Fix:   "set gpuResourcesEnabledOverride: true once the plugin is off the DRA nodes, or set resources.gpus.enabled: false",
	check: installWaiver(allocpolicy.ErrWaiverRequired, "the DRA driver's chart will not install: its GPUs are on without the install waiver"),
}, {
	ID: "dra-waiver-inert", Severity: diag.Error,
	Why:   "With GPUs off the waiver does nothing but turn off the chart's own check, so that turning them on later gives two advertisers silently.",
	Fix:   "remove gpuResourcesEnabledOverride",
	check: installWaiver(allocpolicy.ErrInertWaiver, "the DRA driver's install waiver is set, and its GPUs are off"),
}, {
	ID: "rival-installs", Severity: diag.Error,
	Why:   "Two operators, or two DRA drivers, fight over the same cluster-wide objects and the same nodes.",
	Fix:   "keep one of the two",
	check: conflictingInstalls,
}}

// checkCoherence applies the allocation policy to a node on which these advertisers run. The DRA
// chart's gpuResourcesEnabledOverride has its own rules, so here it is assumed to be right.
func checkCoherence(candidates []allocation.Candidate) error {
	var plugins int
	var dra, external bool
	for _, c := range candidates {
		switch c.Advertiser {
		case site.DevicePlugin:
			plugins++
		case site.DRA:
			dra = true
		default:
			external = true
		}
	}
	o := allocpolicy.Observation{DevicePluginEnabled: new(plugins > 0), DRAGPUsEnabled: &dra, DRAGPUsEnabledOverride: &dra}
	// A second device plugin conflicts with the first just as the platform's would.
	if external || plugins > 1 {
		o.Advertiser = allocpolicy.AdvertiserExternal
	}
	return allocpolicy.CheckCoherence(o)
}

func candidatesWhere(n *allocation.Node, keep func(allocation.Candidate) bool) []allocation.Candidate {
	return slices.DeleteFunc(slices.Clone(n.Candidates), func(c allocation.Candidate) bool { return !keep(c) })
}

func certain(c allocation.Candidate) bool   { return c.Runs == site.Yes }
func mentioned(c allocation.Candidate) bool { return c.Why.Message != "" }

func dualAdvertiser(s *Subject, n *allocation.Node, report Reporter) {
	dual := func(candidates []allocation.Candidate) bool {
		return errors.Is(checkCoherence(candidates), allocpolicy.ErrDualAdvertisement)
	}
	sure := candidatesWhere(n, certain)
	known := candidatesWhere(n, mentioned)
	switch {
	case dual(sure):
		citeCandidates(s, sure, report).Errorf("would hand out each GPU twice")
	case dual(known) && n.Seen == nil && s.Site.DRA != nil && n.Advertises(site.DRA) != site.No:
		citeCandidates(s, known, report).Fixf("give the nodes too (--live, or kubectl get nodes -o yaml); each DRA node needs %s=false", site.LabelDeployPlugin).
			Warnf("may hand out each GPU twice, depending on its labels")
	case dual(known):
		citeCandidates(s, known, report).Fixf("give a dump with the nodes and DaemonSets, or --live, to decide it").Warnf("may hand out each GPU twice")
	case s.Site.DRA != nil && s.Site.Operator == nil && len(s.Site.Plugins) == 0 && dual(n.Candidates):
		citeCandidates(s, known, report).Fixf("give the GPU Operator's values or a dump, to see that no device plugin runs there").
			Warnf("may hand out each GPU twice, if a device plugin runs beside the DRA driver")
	}
}

func citeCandidates(s *Subject, candidates []allocation.Candidate, report Reporter) Reporter {
	var dra, external bool
	for _, c := range slices.Backward(candidates) {
		why := c.Why
		if c.Advertiser == site.DRA && s.Site.DRA != nil {
			why.Message += ", and " + selection(s.Site.DRA.Placement)
			if why.IsDefault() {
				why.Pos = s.Site.DRA.GPUsOverride.Pos
			}
		}
		report = report.Citing(why)
		dra = dra || c.Advertiser == site.DRA
		external = external || c.Advertiser == site.External
	}
	switch {
	case external:
		return report.Fixf("turn off the platform's plugin on these nodes, or all the others (devicePlugin.enabled: false, resources.gpus.enabled: false)")
	case !dra:
		return report.Fixf("keep one device plugin, or give each a node selector of its own")
	}
	return report
}

func selection(p site.Placement) string {
	if len(p.Selector.Value) == 0 {
		return "no node selector keeps it off"
	}
	return p.Selector.Path + " selects " + labels.Set(p.Selector.Value).String()
}

func noAdvertiser(s *Subject, n *allocation.Node, report Reporter) {
	known := candidatesWhere(n, mentioned)
	if !errors.Is(checkCoherence(known), allocpolicy.ErrNoAdvertiser) || n.Managed == site.No && s.Site.Operator != nil || len(blockedComponents(s, n)) > 0 {
		return // If something keeps the components away, that is reported instead.
	}
	for _, p := range s.Site.Plugins {
		report = report.Citing(whyNot(n, p.Enabled, p.Placement))
	}
	if d := s.Site.DRA; d != nil {
		report = report.Citing(whyNot(n, d.GPUs, d.Placement))
	}
	before := s.before(n)
	// If an advertiser that is not in the input serves the GPUs, the rule drift reports it.
	hiddenAdvertiser := before != nil && len(before.Candidates) == 0 && n.Serving()
	if s.lacksComponent(n) || hiddenAdvertiser {
		return
	}
	switch {
	case len(n.Candidates) == 0 && (n.Seen != nil || n.Pool != nil || !s.Site.HasAll(site.KindNode)):
		// A node with all operands turned off is idle on purpose.
		report.Reportf(errorIf(n.Pool != nil || n.Labels[site.LabelDeployOperands] != "false"), "would have no advertiser for the GPUs")
	case len(s.Site.Plugins) > 0:
		report.Fixf("give the DRA driver's values, or a dump with the DaemonSets, to see who else advertises").Warnf("may have no advertiser for the GPUs")
	}
}

// whyNot quotes the setting or the label that keeps a component off a node.
func whyNot(n *allocation.Node, enabled site.Fact[bool], p site.Placement) diag.Note {
	if site.On(enabled) == site.No {
		return enabled.Note()
	}
	for _, key := range []string{site.LabelDeployOperands, site.LabelDeployPlugin} {
		if value := n.Labels[key]; value != "" && value != "true" && p.Selector.Value[site.LabelDeployPlugin] != "" {
			return n.LabelNote(key)
		}
	}
	if len(p.Selector.Value) > 0 {
		return diag.Notef(p.Selector.Pos, "%s", selection(p))
	}
	return diag.Notef(p.Affinity.Pos, "%s does not match", p.Affinity.Path)
}

// installWaiver checks the DRA chart's gpuResourcesEnabledOverride once for the cluster, as if the plugin ran exactly where DRA does not.
func installWaiver(problem error, message string) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		d := s.Site.DRA
		if d == nil || !d.GPUs.Known || !d.GPUsOverride.Known {
			return
		}
		o := allocpolicy.Observation{DevicePluginEnabled: new(!d.GPUs.Value), DRAGPUsEnabled: &d.GPUs.Value, DRAGPUsEnabledOverride: &d.GPUsOverride.Value}
		if errors.Is(allocpolicy.CheckCoherence(o), problem) {
			report.At(d.Pos).Citing(d.GPUsOverride.Note(), d.GPUs.Note()).Errorf("%s", message)
		}
	}
}

func conflictingInstalls(s *Subject, report Reporter) {
	conflicts := slices.Clone(s.Site.Conflicts)
	if s.Fleet != nil {
		c := s.Fleet.Spec.Components
		twins := func(chart site.Chart, name string) site.Conflict {
			return site.Conflict{
				Chart: chart,
				First: diag.Notef(c.Pos(name), "component %s", name), Second: diag.Notef(c.Pos(name+"-ocp"), "component %s-ocp", name),
			}
		}
		if c.Operator != nil && c.OperatorOCP != nil {
			conflicts = append(conflicts, twins(site.OperatorChart, allocpolicy.ComponentGPUOperator))
		}
		if c.DRA != nil && c.DRAOCP != nil {
			conflicts = append(conflicts, twins(site.DRAChart, allocpolicy.ComponentDRADriver))
		}
	}
	if s.Fleet != nil && len(s.Output.Releases) == 2 {
		a := s.Output.Releases[0]
		b := s.Output.Releases[1]
		if a.Release == b.Release && a.Namespace == b.Namespace {
			report.At(b.Version.Pos).Fixf("give one of them another release").Errorf("both charts would be the release %s/%s", a.Namespace, a.Release)
		}
	}
	if s.Fleet != nil && s.Observed != nil {
		if op := s.Observed.Site.Operator; op != nil {
			secondInstall(s.Output.Release(site.OperatorChart), op.Install, op.Pos, report)
		}
		if d := s.Observed.Site.DRA; d != nil {
			secondInstall(s.Output.Release(site.DRAChart), d.Install, d.Pos, report)
		}
	}
	for _, r := range conflicts {
		report.Citing(r.Second, r.First).Errorf("%s is installed twice", r.Chart)
	}
}

// secondInstall reports a fleet that would install a chart a second time, beside the cluster's existing release.
func secondInstall(r *fleet.Release, installed site.Install, at diag.Pos, report Reporter) {
	if r == nil || installed.Controller != "" {
		return
	}
	release := cmp.Or(installed.Release, r.Release)
	namespace := cmp.Or(installed.Namespace, r.Namespace)
	if release != r.Release || namespace != r.Namespace {
		report.Citing(diag.Notef(r.Version.Pos, "the fleet installs %s/%s", r.Namespace, r.Release), diag.Notef(at, "the cluster has %s/%s", namespace, release)).
			Fixf("give the component release: %s and namespace: %s", release, namespace).Errorf("%s would be installed a second time", r.Chart)
	}
}

// lacksComponent reports whether the fleet leaves out a chart that the node's pool needs. The rule component-missing reports that.
func (s *Subject) lacksComponent(n *allocation.Node) bool {
	return s.Fleet != nil && n.Pool != nil && (s.Fleet.Operator() == nil || n.Pool.Advertiser == site.DRA && s.Fleet.DRA() == nil)
}
