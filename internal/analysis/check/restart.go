package check

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var restartRules = []Rule{{
	ID: "driver-restarts", Severity: diag.Error,
	Why: "A change to the driver's pod, even a new chart version, starts the operator's own upgrade on every node that is not held. " +
		"That evicts GPU pods, except where v26.7.0 or later restarts the pod in place. render refuses if it would evict one, and other commands warn.",
	Fix:   "run gpufleet apply --hold-drivers before the install, so that apply gives each node its turn",
	check: driverRestarts,
}, {
	ID: "mps-daemon-restarts", Severity: diag.Warning,
	Why:   "The MPS control daemon is a DaemonSet that rolls by itself, whether or not a node is held. Its pod runs the MPS server, so the pods that share GPUs through it lose their CUDA contexts.",
	Fix:   "install when these pods can be restarted, or let them finish first",
	check: mpsDaemonRestarts,
}, {
	ID: "chart-upgrade", Severity: diag.Warning,
	Why:   "NVIDIA supports upgrading the operator by one series at a time. Helm does not upgrade CRDs, and the DRA driver's chart changed its name at 0.4.",
	Fix:   "take the steps that the finding names before installing",
	check: chartUpgrade,
}}

// installed returns the state once the values are installed, and before any node is moved.
func (s *Subject) installed() *allocation.Allocation {
	if s.Transition != nil {
		return s.Transition.Unmoved
	}
	return s.Allocation
}

func driverRestarts(s *Subject, report Reporter) {
	if s.Observed == nil {
		driverRestartsUnseen(s, report)
		return
	}
	for _, d := range s.restarts.Drivers {
		if !d.Automatic || d.InPlace {
			continue
		}
		if d.Effect == change.DriverSame {
			driverMayRestart(s, d, report)
		} else {
			driverReloads(s, d, report.Citing(d.Notes...))
		}
	}
}

// driverRestartsUnseen warns of a sync that nothing checks: only a cluster shows which nodes are held, and only install.sh looks again.
func driverRestartsUnseen(s *Subject, report Reporter) {
	if s.Rendering == nil || !s.Rendering.ThroughGit || s.Rendering.AllowDriverReload || s.Transition == nil {
		return
	}
	for _, d := range change.Restarted(s.Transition.Before, s.installed()).Drivers {
		if d.EvictsUnheld() {
			report.Citing(d.Notes...).Fixf("run gpufleet apply --hold-drivers before the sync, or render with --live, which checks every node").
				Warnf("the sync makes the operator evict the GPU pods of any node that is not held, for the change to %s", diag.List(d.Settings))
		}
	}
}

func driverReloads(s *Subject, d *change.DriverRestart, report Reporter) {
	var nodes, evicted, passedOver []string
	for _, n := range d.Nodes {
		if d.Started(n) {
			nodes = append(nodes, n.Name)
			evicted = append(evicted, n.Evicts...)
			passedOver = append(passedOver, n.PassedOver...)
		}
	}
	if len(nodes) == 0 {
		return
	}
	message := "installing the values makes the operator reload the driver"
	if d.Before != d.After && d.Before != "" && d.After != "" {
		message += fmt.Sprintf(", from %s to %s", d.Before, d.After)
	}
	message += ", for the change to " + diag.List(d.Settings)
	if len(evicted) > 0 {
		message += "; it evicts " + diag.List(evicted)
	}
	if len(passedOver) > 0 {
		message += "; it does not evict " + diag.List(passedOver) + ", whose GPUs stay in use, so the driver may fail to unload"
	}
	fix := s.holdAdvice(nodes)
	refused := s.Rendering != nil && !s.Rendering.AllowDriverReload && len(evicted)+len(passedOver) > 0
	if refused {
		fix += "; or pass --allow-driver-reload"
		report.rule.Mandatory = true // A waiver outlives the change that it was written for, and so is no consent to these evictions.
	}
	report.OnNodes(nodes...).Fixf("%s", fix).Reportf(errorIf(refused), "%s", message)
}

// driverMayRestart warns of settings that the input cannot compare, if a change to them would evict something.
func driverMayRestart(s *Subject, d *change.DriverRestart, report Reporter) {
	var nodes []string
	for _, n := range d.Nodes {
		if !n.Held && n.Busy {
			nodes = append(nodes, n.Name)
		}
	}
	if len(nodes) > 0 {
		report.OnNodes(nodes...).Fixf("%s", s.holdAdvice(nodes)).
			Warnf("may have their GPU pods evicted by the operator when the values are installed, since the input cannot show whether %s changes the driver's pod", diag.List(d.Undecided))
	}
}

// holdAdvice says how to hold nodes. apply holds only those in a pool.
func (s *Subject) holdAdvice(nodes []string) string {
	const byApply = "run gpufleet apply --hold-drivers first, so that apply gives each node its turn"
	const label = site.LabelUpgradeSkip + "=true"
	outside := slices.DeleteFunc(slices.Clone(nodes), func(name string) bool {
		n := s.Node(name)
		return n != nil && n.Pool != nil
	})
	switch {
	case s.Site.Fleet == nil:
		return "label the nodes " + label + " first, and take the label off each when it can be drained"
	case len(outside) > 0:
		return fmt.Sprintf("put %s in a pool or give it the label %s yourself, and %s", diag.List(outside), label, byApply)
	}
	return byApply
}

func mpsDaemonRestarts(s *Subject, report Reporter) {
	if s.Observed == nil {
		return
	}
	var pods, nodes []string
	for _, pod := range s.Observed.Site.Cluster.Pods {
		n := s.Observed.Node(pod.Spec.NodeName)
		if n != nil && n.Sharing != nil && n.Sharing.Strategy == site.MPS && !site.Finished(pod) && rollout.UsesGPU(pod, nil) {
			pods = append(pods, rollout.PodName(pod))
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	if len(pods) == 0 {
		return
	}
	for _, c := range s.restarts.Components {
		if c.Component == string(nvidia.MPSComponent) && c.Action == "rolls" {
			report.OnNodes(nodes...).Warnf("installing the values restarts the MPS control daemon under %s, for the change to %s", diag.List(pods), diag.List(c.Settings))
		}
	}
}

func chartUpgrade(s *Subject, report Reporter) {
	before := s.Observed
	if s.Transition != nil {
		before = s.Transition.Before
	}
	if before == nil {
		return
	}
	for _, h := range change.Hazards(before.Site, s.installed().Site) {
		if h.Kind == change.NativeCDI && cdiTurnsOnUnasked(before.Site.Operator, s.Site.Operator) {
			h.Fix = "try it on one cluster first and set cdi.enabled: true, or keep today's behaviour with cdi.enabled: false"
		}
		if h.Fix != "" {
			report.Citing(h.Notes...).Fixf("%s", h.Fix).Warnf("%s", h.Message)
		}
	}
}

func cdiTurnsOnUnasked(was, will *site.Operator) bool {
	return will != nil && site.On(was.CDI) == site.No && site.On(will.CDI) == site.Yes && will.CDI.Pos.IsDefault()
}
