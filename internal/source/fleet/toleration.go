package fleet

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// tolerate makes a DaemonSet tolerate the pools' taints, the startup taint if one has it, and the kept ones. It adds
// nothing for a taint that is already tolerated, because any change to the list restarts
// the pods, and restarting the driver's pods is a driver upgrade on every node.
func (d *derivation) tolerate(chart site.Chart, path string, pools []*Pool, kept []corev1.Taint) {
	for _, p := range pools {
		for _, t := range p.Taints {
			d.addToleration(path, t.Pos(), corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
		}
	}
	// After the lasting taints, as when it is only kept, so that a pool's startupTaint does not reorder the list.
	if i := slices.IndexFunc(pools, func(p *Pool) bool { return p.StartupTaint }); i >= 0 {
		d.addToleration(path, pools[i].Pos("startupTaint"), autoscaler.StartupTaint)
	}
	byKey := func(a, b corev1.Taint) int {
		return strings.Compare(a.Key+":"+string(a.Effect), b.Key+":"+string(b.Effect))
	}
	for _, t := range slices.SortedStableFunc(slices.Values(kept), byKey) {
		added := d.addToleration(path, d.tree.Pos(), t)
		what := string(chart) + "'s toleration of " + t.Key
		if added && !slices.Contains(d.kept, what) {
			d.keep("%s", what)
		}
	}
}

// addToleration adds a toleration for t if none matches, and reports whether it did. The toleration
// accepts any value, so that components keep running while a taint's value is being changed.
func (d *derivation) addToleration(path string, at diag.Pos, t corev1.Taint) bool {
	list := d.tree.At(path)
	if !list.IsSet() {
		list = d.release.Defaults().At(path)
	}
	var p site.Placement
	if list.Into(&p.Tolerations.Value) != nil || len(p.Untolerated([]corev1.Taint{t})) == 0 {
		return false // Already tolerated, or an invalid list, which package manifest reports.
	}
	d.tree = d.tree.With(keys(path), list)
	d.extend(path, textMap(at, "key", t.Key, "operator", "Exists", "effect", string(t.Effect)), "a pool has the taint "+t.Key)
	return true
}

// addStartupTaint keeps the tolerations of the startup taint while a node has it, or a template gives it.
// Groups do not have it, since it does not last.
func (k *Keep) addStartupTaint(s *site.Site) {
	taint := []corev1.Taint{autoscaler.StartupTaint}
	isIt := func(t corev1.Taint) bool { return t.MatchTaint(&autoscaler.StartupTaint) }
	onNode := slices.ContainsFunc(s.Nodes, func(n *site.Node) bool { return slices.ContainsFunc(n.Spec.Taints, isIt) })
	given := slices.ContainsFunc(s.Scaling.Templates, func(t *site.NodeTemplate) bool { return slices.ContainsFunc(t.StartupTaints, isIt) })
	if !onNode && !given {
		return
	}
	tolerates := func(d site.Daemon) bool { return len(d.Untolerated(taint)) == 0 }
	if s.Operator != nil && tolerates(site.Daemon{Placement: s.Operator.Operands}) {
		k.operandTaints = append(k.operandTaints, taint...)
	}
	if slices.ContainsFunc(s.Discovery, tolerates) {
		k.discoveryTaints = append(k.discoveryTaints, taint...)
	}
	if s.DRA != nil && tolerates(s.DRA.Daemon) {
		k.draTaints = append(k.draTaints, taint...)
	}
}
