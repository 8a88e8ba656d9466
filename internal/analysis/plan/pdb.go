package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A BlockingPDB is a PodDisruptionBudget that will block a drain.
type BlockingPDB struct {
	Name string `json:"name"`
	// Why completes "a PodDisruptionBudget that ...".
	Why  string   `json:"why"`
	Pods []string `json:"pods"`
}

// A coverage is a PodDisruptionBudget with the evicted pods that it selects.
type coverage struct {
	pdb      *policyv1.PodDisruptionBudget
	selector labels.Selector
	// counted are the pods that count against it. overlapping are those that another PodDisruptionBudget selects too.
	counted, overlapping []*corev1.Pod
}

func (p *planner) findBlockingBudgets() {
	all, index := coverages(p.observed.Site.Cluster.PDBs)
	for _, n := range p.Nodes {
		for _, pod := range n.drainList.Evict {
			index.cover(pod)
		}
	}
	stranded := setOf(p.Stranded)
	nodes := map[string][]string{}
	for _, c := range all {
		why, pods := c.blocks(stranded)
		if len(pods) > 0 {
			p.BlockingPDBs = append(p.BlockingPDBs, BlockingPDB{Name: c.pdb.Namespace + "/" + c.pdb.Name, Why: why, Pods: sortedSet(podNames(pods))})
		}
		for _, pod := range pods {
			nodes[why] = append(nodes[why], pod.Spec.NodeName)
		}
	}
	slices.SortFunc(p.BlockingPDBs, func(a, b BlockingPDB) int { return cmp.Compare(a.Name, b.Name) })
	for _, why := range slices.Sorted(maps.Keys(nodes)) {
		p.warnOfBudgets(why, nodes[why])
	}
}

func (p *planner) warnOfBudgets(why string, nodes []string) {
	var budgets, pods []string
	for _, b := range p.BlockingPDBs {
		if b.Why == why {
			budgets = append(budgets, b.Name)
			pods = append(pods, b.Pods...)
		}
	}
	p.warn(warning("budget-blocks-drain", "loosen the PodDisruptionBudget or add replicas: apply never bypasses one",
		"a PodDisruptionBudget that %s (%s) would block the eviction of %s", why, diag.List(budgets), diag.List(sortedSet(pods))), nodes...)
}

func (c *coverage) blocks(stranded map[string]bool) (why string, pods []*corev1.Pod) {
	allowed := int(c.pdb.Status.DisruptionsAllowed)
	lost := slices.DeleteFunc(slices.Clone(c.counted), func(pod *corev1.Pod) bool { return !stranded[rollout.PodName(pod)] })
	switch {
	case len(c.overlapping) > 0: // The Eviction API refuses such pods outright.
		return "overlaps another", c.overlapping
	case allowed == 0:
		return "allows no disruption", c.counted
	case len(lost) > allowed:
		return "is used up for good by stranded pods", lost
	}
	return "", nil
}

// A pdbIndex files each PodDisruptionBudget under one label that it requires, or under
// no label, so that each pod is compared with only a few of them.
type pdbIndex map[pdbKey][]*coverage

type pdbKey struct{ namespace, label, value string }

func coverages(budgets []*policyv1.PodDisruptionBudget) ([]*coverage, pdbIndex) {
	var all []*coverage
	index := pdbIndex{}
	for _, b := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		if err != nil || b.Spec.Selector == nil {
			continue // The API server treats an invalid or nil selector as selecting nothing.
		}
		key := pdbKey{namespace: b.Namespace}
		for _, label := range slices.Sorted(maps.Keys(b.Spec.Selector.MatchLabels)) {
			candidate := pdbKey{b.Namespace, label, b.Spec.Selector.MatchLabels[label]}
			if key.label == "" || len(index[candidate]) < len(index[key]) {
				key = candidate
			}
		}
		c := &coverage{pdb: b, selector: selector}
		all = append(all, c)
		index[key] = append(index[key], c)
	}
	return all, index
}

// cover adds a pod to the PodDisruptionBudgets that select it. Like the Eviction API, it ignores them for a pending pod.
func (index pdbIndex) cover(pod *corev1.Pod) {
	if pod.Status.Phase == corev1.PodPending {
		return
	}
	matching := slices.Clone(index[pdbKey{namespace: pod.Namespace}])
	for label, value := range pod.Labels {
		matching = append(matching, index[pdbKey{pod.Namespace, label, value}]...)
	}
	matching = slices.DeleteFunc(matching, func(c *coverage) bool { return !c.selector.Matches(labels.Set(pod.Labels)) })
	for _, c := range matching {
		if len(matching) > 1 {
			c.overlapping = append(c.overlapping, pod)
		} else if !c.allowsUnready(pod) {
			c.counted = append(c.counted, pod)
		}
	}
}

// allowsUnready reports whether the pod is not Ready and the PodDisruptionBudget allows evicting such a pod.
func (c *coverage) allowsUnready(pod *corev1.Pod) bool {
	unready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue
	})
	policy := c.pdb.Spec.UnhealthyPodEvictionPolicy
	status := c.pdb.Status
	return unready && (policy != nil && *policy == policyv1.AlwaysAllow || status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy)
}
