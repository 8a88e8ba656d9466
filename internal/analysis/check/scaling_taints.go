package check

import (
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/nodetemplate"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

func listsTaint(taints []corev1.Taint, taint corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

// needs returns what the fleet's pools need of the templates that the input has.
func (s *Subject) needs() []nodetemplate.Need {
	if len(s.Site.Scaling.Templates) == 0 {
		return nil
	}
	return slices.DeleteFunc(nodetemplate.Of(s.Allocation, s.Observed), func(n nodetemplate.Need) bool { return n.Template == nil })
}

func startupTaintMissing(s *Subject, report Reporter) {
	taint := autoscaler.StartupTaint
	for _, need := range s.needs() {
		t := need.Template
		i := slices.IndexFunc(need.Pools, func(p *site.Pool) bool { return p.StartupTaint })
		if i < 0 || listsTaint(slices.Concat(t.Taints, t.StartupTaints), taint) {
			continue
		}
		cited := report.Citing(diag.Notef(t.Pos, "%s", t), diag.Notef(need.Pools[i].Pos, "pool %s has startupTaint: true", need.Pools[i].Name))
		switch {
		case t.Autoscaler == site.Karpenter:
			cited = cited.Fixf("add {key: %s, effect: %s} to spec.template.spec.startupTaints, which replaces its nodes; gpufleet render writes this to %s",
				taint.Key, taint.Effect, need.File())
		case t.Provider == site.ClusterAPI && !t.FullyRead:
			continue // Its bootstrap config may have the taint.
		case t.Provider == site.ClusterAPI:
			cited = cited.Fixf("add {key: %s, effect: %s} to nodeRegistration.taints in its bootstrap config", taint.Key, taint.Effect)
		case t.Provider == site.Azure:
			cited = cited.Fixf("add %s to its nodeInitializationTaints", taint.ToString())
		default:
			cited = cited.Fixf("add {key: %s, effect: %s} to its taints", taint.Key, taint.Effect)
		}
		cited.Warnf("%s lacks the startup taint, so the controller does not set up the new nodes of pool %s", t, need.Pools[i].Name)
	}
}

// startupTaintMisplaced reports the taints that a NodePool has in the wrong list, and gpufleet's where no pool asks for it.
func startupTaintMisplaced(s *Subject, report Reporter) {
	for _, t := range s.Site.Scaling.Templates {
		if t.Autoscaler != site.Karpenter || len(t.GPUShapes()) == 0 {
			continue
		}
		for _, taint := range t.Taints {
			switch {
			case listsTaint(t.StartupTaints, taint):
				report.At(t.Pos).Reportf(errorIf(s.Fleet == nil && !t.FromDirectory),
					"%s has the taint %s in both taints and startupTaints, so Karpenter launches nothing from it", t, site.TaintKey(taint))
			case autoscaler.KeepsUnready(taint) && s.grows(t):
				report.At(t.Pos).Fixf("move it to spec.template.spec.startupTaints").
					Warnf("%s has the startup taint %s under taints, so Karpenter launches a node only for a pod that tolerates it", t, taint.Key)
			}
		}
	}
	for _, need := range s.needs() {
		pool := need.Pools[0]
		if len(need.StartupTaints) == 0 && listsTaint(need.Template.StartupTaints, autoscaler.StartupTaint) {
			report.Citing(diag.Notef(need.Template.Pos, "%s", need.Template), diag.Notef(pool.Pos, "pool %s", pool.Name)).
				Fixf("set startupTaint: true in pool %s, or take the taint off the template", pool.Name).
				Warnf("nothing removes gpufleet's startup taint from the new nodes of %s, since pool %s does not ask for it", need.Template, pool.Name)
		}
	}
}

// waitsForGPUs matches the key of a taint that is presumably removed once the GPUs work.
var waitsForGPUs = regexp.MustCompile(`(?i)(^|[^a-z])(gpus?|mig)([^a-z]|$)`)

func startupTaintStays(s *Subject, g growth, report Reporter) {
	for _, taint := range g.StartupTaints {
		if listsTaint(g.Taints, taint) {
			continue // It is misplaced, which is the cause to fix.
		}
		isOurs := taint.MatchTaint(&autoscaler.StartupTaint)
		switch {
		case taint.Key == gpu.Resource && g.Autoscaler == site.Karpenter:
			report.Fixf("move it to spec.template.spec.taints, unless a controller of yours removes it").
				Warnf("none of NVIDIA's components removes the startup taint %s, so Karpenter never counts a node of %s as initialized", taint.Key, g.NodeTemplate)
		case isOurs && s.Site.Fleet == nil || !isOurs && waitsForGPUs.MatchString(taint.Key):
			s.reportKeptOff(g, taint, report)
		}
	}
}

// templateTaintNotTolerated leaves a template that has a node to taint-not-tolerated, which can prove it.
func templateTaintNotTolerated(s *Subject, g growth, report Reporter) {
	if g.example != nil || g.HostPlugin == site.Yes {
		return
	}
	for _, taint := range g.Taints {
		if !autoscaler.IsTransient(taint) {
			s.reportKeptOff(g, taint, report)
		}
	}
}

// reportKeptOff reports the first component that a taint keeps off a new node.
func (s *Subject) reportKeptOff(g growth, taint corev1.Taint, report Reporter) {
	n := *s.Launched(g.NodeTemplate, g.futures[0].shape)
	group := *n.Group
	group.Taints = []corev1.Taint{taint}
	n.Group = &group
	if n.Pool != nil && listsTaint(n.Pool.Taints, taint) {
		return // The pool's own nodes have the finding.
	}
	n.Managed = site.Yes
	found := blockedComponents(s, &n)
	if worker, isBlocked := s.blockedDiscovery(&n, taint); isBlocked {
		found = append(found, worker)
	}
	if len(found) == 0 {
		return
	}
	b := found[0]
	fix := fmt.Sprintf("add {key: %s, operator: Exists, effect: %s} to %s, beside those that it has", taint.Key, taint.Effect, b.tolerations.Path)
	if n.Pool != nil && listsTaint(g.Taints, taint) {
		fix = fmt.Sprintf("add {key: %s, value: %q, effect: %s} to the taints of pool %s", taint.Key, taint.Value, taint.Effect, n.Pool.Name)
	}
	report.Citing(diag.Notef(b.tolerations.Pos, "%s has none for it", b.tolerations.Path), g.note()).Fixf("%s", fix).
		Warnf("the taint %s keeps %s off a new node of %s, so its GPUs never become ready", taint.Key, b.what, g.NodeTemplate)
}

// blockedDiscovery returns the worker of Node Feature Discovery that the operator waits for, if the taint lets none start.
func (s *Subject) blockedDiscovery(n *allocation.Node, taint corev1.Taint) (blocked, bool) {
	workers := s.Site.Discovery
	mayStart := func(d site.Daemon) bool {
		return !d.Tolerations.Known || len(d.Untolerated([]corev1.Taint{taint})) == 0
	}
	if s.Site.Operator == nil || n.Discovered() || len(workers) == 0 || slices.ContainsFunc(workers, mayStart) {
		return blocked{}, false
	}
	return blocked{what: workers[0].Name, tolerations: workers[0].Tolerations}, true
}
