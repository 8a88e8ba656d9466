package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// TouchedLabels returns the pool labels that the steps to want add, change or remove, even if only for a while.
func (o Observed) TouchedLabels(want Target, steps []Step) []string {
	var keys []string
	for _, key := range site.OwnedLabels() {
		only := []string{key}
		switchedOff := slices.Contains(steps, Withdraw) && slices.Contains(advertiserLabels, key) && !o.Labelled(Target{Labels: advertisersOff}, only)
		if switchedOff || !o.Labelled(want, only) {
			keys = append(keys, key)
		}
	}
	if slices.Contains(steps, Hold) || slices.Contains(steps, Driver) {
		keys = append(keys, site.LabelUpgradeSkip)
	}
	return keys
}

// TouchedTaints returns, as key:effect, the taints that a move to want adds, changes or removes.
func (o Observed) TouchedTaints(want Target) []string {
	moved := o.Node.DeepCopy()
	site.SetPoolTaints(moved, want.Taints)
	var keys []string
	for _, t := range slices.Concat(o.Node.Spec.Taints, moved.Spec.Taints) {
		same := func(other corev1.Taint) bool { return other.MatchTaint(&t) && other.Value == t.Value }
		if !slices.ContainsFunc(o.Node.Spec.Taints, same) || !slices.ContainsFunc(moved.Spec.Taints, same) {
			keys = append(keys, site.TaintKey(t))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
