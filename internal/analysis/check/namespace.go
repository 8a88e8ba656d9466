package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
)

// A podOwner is an install with the priority classes of its pods.
type podOwner struct {
	name, namespace string
	pos             diag.Pos
	classes         []site.Fact[string]
}

func podOwners(s *site.Site) []podOwner {
	var owners []podOwner
	if op := s.Operator; op != nil {
		owners = append(owners, podOwner{string(site.OperatorChart), op.Namespace, op.Pos, op.PriorityClasses})
	}
	if d := s.DRA; d != nil {
		owners = append(owners, podOwner{string(site.DRAChart), d.Namespace, d.Pos, d.PriorityClasses})
	}
	for _, p := range s.Plugins {
		if p.Runner == site.ByOwnChart && site.On(p.Enabled) == site.Yes {
			owners = append(owners, podOwner{string(site.PluginChart), p.Namespace, p.Pos, []site.Fact[string]{p.PriorityClass}})
		}
	}
	return owners
}

func criticalPodsNeedQuota(s *Subject, report Reporter) {
	platform, found := findDistribution(s.Site, func(m distribution.Match) bool { return m.LimitsCriticalPods })
	if !found {
		return
	}
	listed := s.Site.HasAll(site.KindResourceQuota)
	for _, owner := range podOwners(s.Site) {
		// Without the cluster's quotas, only an install that is still to come is in doubt.
		if owner.namespace == metav1.NamespaceSystem || !listed && (owner.namespace == "" || s.isInstalled(owner)) {
			continue
		}
		i := slices.IndexFunc(owner.classes, func(class site.Fact[string]) bool {
			isSystem := class.Value == "system-node-critical" || class.Value == "system-cluster-critical"
			return class.Known && isSystem && !slices.ContainsFunc(s.Site.Quotas, func(q site.Quota) bool { return owner.mayUse(q) && covers(q, class.Value) })
		})
		if i < 0 {
			continue
		}
		where := "its namespace"
		if owner.namespace != "" {
			where = "namespace " + owner.namespace
		}
		class := owner.classes[i]
		report.At(owner.pos).Citing(diag.Notef(class.Pos.Or(owner.pos), "%s: %s", class.Path, class.Value), platform.Note()).
			Warnf("%s admits the pods of %s only under a ResourceQuota for %s, and the input has none in %s", platform.Name, owner.name, class.Value, where)
	}
}

func findDistribution(s *site.Site, has func(distribution.Match) bool) (distribution.Match, bool) {
	for _, n := range s.Nodes {
		if m, found := distribution.Find(n, has); found {
			return m, true
		}
	}
	return distribution.Match{}, false
}

// namespaceNotPrivileged is only a warning, since the API server's config can exempt a namespace.
func namespaceNotPrivileged(s *Subject, report Reporter) {
	platform, hasDefault := findDistribution(s.Site, func(m distribution.Match) bool { return m.PodSecurity != "" })
	isServing := slices.ContainsFunc(s.Nodes, (*allocation.Node).Serving)
	for _, owner := range podOwners(s.Site) {
		label, dumped := s.Site.Cluster.PodSecurity[owner.namespace]
		op := s.Site.Operator
		relabelled := op != nil && op.Namespace == owner.namespace && site.On(op.LabelsNamespace) != site.No
		if !dumped || relabelled || owner.namespace == metav1.NamespaceSystem || label.Value == "privileged" {
			continue
		}
		report := report.Citing(label.Note()).Fixf("label the namespace %s %s=privileged", owner.namespace, site.LabelPodSecurity)
		switch {
		case label.Value != "":
			report.Warnf("namespace %s enforces the level %s, which refuses the pods of %s", owner.namespace, label.Value, owner.name)
		case hasDefault && (!isServing || !s.isInstalled(owner)):
			report.Citing(platform.Note()).
				Warnf("%s enforces the level %s in namespace %s, which refuses the pods of %s", platform.Name, platform.PodSecurity, owner.namespace, owner.name)
		}
	}
}

// isInstalled reports whether the dump shows the install, or labels that only a running operator sets.
func (s *Subject) isInstalled(owner podOwner) bool {
	if owner.name == string(site.OperatorChart) && slices.ContainsFunc(s.Site.Nodes, func(n *site.Node) bool { return n.Labels[site.LabelDeployDriver] != "" }) {
		return true
	}
	return s.Observed != nil && slices.ContainsFunc(podOwners(s.Observed.Site), func(other podOwner) bool { return other.name == owner.name })
}

// mayUse reports whether a quota may be in the install's namespace. A manifest without a
// namespace is read as being in default, and may be applied to any.
func (o podOwner) mayUse(q site.Quota) bool {
	return q.Namespace == o.namespace || q.Namespace == "" || q.Namespace == metav1.NamespaceDefault || o.namespace == "" && q.Namespace != metav1.NamespaceSystem
}

// covers reports whether a quota has the scope PriorityClass, and that takes in the class.
func covers(q site.Quota, class string) bool {
	if q.Spec.ScopeSelector == nil {
		return slices.Contains(q.Spec.Scopes, corev1.ResourceQuotaScopePriorityClass)
	}
	return slices.ContainsFunc(q.Spec.ScopeSelector.MatchExpressions, func(r corev1.ScopedResourceSelectorRequirement) bool {
		named := slices.Contains(r.Values, class)
		matches := r.Operator == corev1.ScopeSelectorOpExists || r.Operator == corev1.ScopeSelectorOpIn && named || r.Operator == corev1.ScopeSelectorOpNotIn && !named
		return r.ScopeName == corev1.ResourceQuotaScopePriorityClass && matches
	})
}
