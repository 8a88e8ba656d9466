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

// A BlockingBudget is a PodDisruptionBudget that will hold up a drain.
type BlockingBudget struct {
	Name string `json:"name"`
	// Why completes "the budget ...".
	Why  string   `json:"why"`
	Pods []string `json:"pods"`
}

// A coverage is a budget, and the evicted pods whose eviction it has a say in.
type coverage struct {
	budget   *policyv1.PodDisruptionBudget
	selector labels.Selector
	// guarded are those that count against it, and contested those that another budget selects too.
	guarded, contested []*corev1.Pod
}

func (p *planner) findBlockingBudgets() {
	all, index := coverages(p.observed.Site.Cluster.Budgets)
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
			p.Budgets = append(p.Budgets, BlockingBudget{Name: c.budget.Namespace + "/" + c.budget.Name, Why: why, Pods: sortedSet(podNames(pods))})
		}
		for _, pod := range pods {
			nodes[why] = append(nodes[why], pod.Spec.NodeName)
		}
	}
	slices.SortFunc(p.Budgets, func(a, b BlockingBudget) int { return cmp.Compare(a.Name, b.Name) })
	for _, why := range slices.Sorted(maps.Keys(nodes)) {
		p.warnOfBudgets(why, nodes[why])
	}
}

func (p *planner) warnOfBudgets(why string, nodes []string) {
	var budgets, pods []string
	for _, b := range p.Budgets {
		if b.Why == why {
			budgets = append(budgets, b.Name)
			pods = append(pods, b.Pods...)
		}
	}
	p.warn(warning("budget-blocks-drain", "loosen the PodDisruptionBudget or add replicas: apply never bypasses one",
		"a PodDisruptionBudget that %s (%s) would block the eviction of %s", why, diag.List(budgets), diag.List(sortedSet(pods))), nodes...)
}

func (c *coverage) blocks(stranded map[string]bool) (why string, pods []*corev1.Pod) {
	allowed := int(c.budget.Status.DisruptionsAllowed)
	lost := slices.DeleteFunc(slices.Clone(c.guarded), func(pod *corev1.Pod) bool { return !stranded[rollout.PodName(pod)] })
	switch {
	case len(c.contested) > 0: // The Eviction API refuses such pods outright.
		return "overlaps another", c.contested
	case allowed == 0:
		return "allows no disruption", c.guarded
	case len(lost) > allowed:
		return "is used up for good by stranded pods", lost
	}
	return "", nil
}

// A budgetIndex files each budget under one label that it requires, or under
// none, so that a pod is held against few of them.
type budgetIndex map[budgetKey][]*coverage

type budgetKey struct{ namespace, label, value string }

func coverages(budgets []*policyv1.PodDisruptionBudget) ([]*coverage, budgetIndex) {
	var all []*coverage
	index := budgetIndex{}
	for _, b := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		if err != nil || b.Spec.Selector == nil {
			continue // The API server takes either to select nothing.
		}
		key := budgetKey{namespace: b.Namespace}
		for _, label := range slices.Sorted(maps.Keys(b.Spec.Selector.MatchLabels)) {
			if rarer := (budgetKey{b.Namespace, label, b.Spec.Selector.MatchLabels[label]}); key.label == "" || len(index[rarer]) < len(index[key]) {
				key = rarer
			}
		}
		c := &coverage{budget: b, selector: selector}
		all = append(all, c)
		index[key] = append(index[key], c)
	}
	return all, index
}

// cover follows the Eviction API, which asks no budget about a pod that is pending.
func (index budgetIndex) cover(pod *corev1.Pod) {
	if pod.Status.Phase == corev1.PodPending {
		return
	}
	matching := slices.Clone(index[budgetKey{namespace: pod.Namespace}])
	for label, value := range pod.Labels {
		matching = append(matching, index[budgetKey{pod.Namespace, label, value}]...)
	}
	matching = slices.DeleteFunc(matching, func(c *coverage) bool { return !c.selector.Matches(labels.Set(pod.Labels)) })
	for _, c := range matching {
		if len(matching) > 1 {
			c.contested = append(c.contested, pod)
		} else if !c.waivesUnready(pod) {
			c.guarded = append(c.guarded, pod)
		}
	}
}

// waivesUnready reports whether the pod says that it is not Ready, and the budget lets such a pod go.
func (c *coverage) waivesUnready(pod *corev1.Pod) bool {
	unready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue
	})
	policy := c.budget.Spec.UnhealthyPodEvictionPolicy
	status := c.budget.Status
	return unready && (policy != nil && *policy == policyv1.AlwaysAllow || status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy)
}
