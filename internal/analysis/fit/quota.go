package fit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// quotasOver returns the indices of the quotas that cover a pod for certain.
func (c *catalog) quotasOver(namespace string, spec *corev1.PodSpec) []int {
	return slices.DeleteFunc(slices.Clone(c.quotas[namespace]), func(i int) bool {
		return slices.ContainsFunc(scopes(c.Quotas[i]), func(s corev1.ScopedResourceSelectorRequirement) bool { return !inScope(spec, s) })
	})
}

func scopes(q site.Quota) []corev1.ScopedResourceSelectorRequirement {
	var all []corev1.ScopedResourceSelectorRequirement
	for _, name := range q.Spec.Scopes {
		all = append(all, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if q.Spec.ScopeSelector != nil {
		all = append(all, q.Spec.ScopeSelector.MatchExpressions...)
	}
	return all
}

// inScope reports whether a pod is certainly in a quota scope. It is false if a default priority or a LimitRange could still decide.
func inScope(spec *corev1.PodSpec, s corev1.ScopedResourceSelectorRequirement) bool {
	switch s.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeNotBestEffort:
		requests := Requests(spec)
		return !requests.Cpu().IsZero() || !requests.Memory().IsZero()
	case corev1.ResourceQuotaScopePriorityClass:
		listed := slices.Contains(s.Values, spec.PriorityClassName)
		return spec.PriorityClassName != "" && (s.Operator == corev1.ScopeSelectorOpExists ||
			s.Operator == corev1.ScopeSelectorOpIn && listed || s.Operator == corev1.ScopeSelectorOpNotIn && !listed)
	}
	return false
}

// overQuota refuses a pod that is over a quota even in an empty namespace.
func (t *trial) overQuota(g *gpus) outcome {
	for _, i := range t.Quotas {
		q := t.catalog.Quotas[i]
		// A quota with scopes counts pods, and no claims.
		used := t.usage(g, len(scopes(q)) == 0)
		if t.Stored {
			maps.DeleteFunc(used, func(key string, _ use) bool { return !strings.HasSuffix(key, corev1.ResourceClaimsPerClass) })
		}
		for _, key := range slices.Sorted(maps.Keys(used)) {
			hard, limited := q.Spec.Hard[corev1.ResourceName(key)]
			name := string(limitedBy(key))
			if most := amount(corev1.ResourceName(name), hard); limited && used[key].amount > most {
				message := fmt.Sprintf("quota %s allows %s of %s, and it needs %s", q.Name, format(name, most), key, format(name, used[key].amount))
				o := refusal(OverQuota, message, func() *change { return used[key].reduceBy(used[key].amount - most) })
				if class, ofClaims := strings.CutSuffix(key, corev1.ResourceClaimsPerClass); ofClaims && most == 0 {
					message = fmt.Sprintf("quota %s allows no devices through DeviceClass %s", q.Name, class)
					o = refusal(OverQuota, message, func() *change { return used[key].by.throughOpenClass(q, g) })
				}
				o.Pos = q.Pos
				return o
			}
		}
	}
	return outcome{}
}

// throughOpenClass returns the change that asks for the closest devices that the quota does not close, or nil.
func (a ask) throughOpenClass(q site.Quota, g *gpus) *change {
	isClosed := func(o offer) bool {
		limit, limited := q.Spec.Hard[corev1.ResourceName(site.DeviceQuotaKey(o.class))]
		return limited && limit.IsZero()
	}
	offers := g.offers()
	name, _ := a.first()
	i := slices.IndexFunc(offers, func(o offer) bool { return o.class == name || o.resource == name || implicitResource(o.class) == name })
	if i < 0 {
		return nil
	}
	isMIG := offers[i].gb > 0
	a.absent = true // Only the class's name needs to change.
	return a.substitute(slices.DeleteFunc(offers, func(o offer) bool { return isClosed(o) || o.gb > 0 != isMIG }))
}

// A use is how much a pod counts against one key of a quota, with the last ask that adds to it.
type use struct {
	amount int64
	by     *ask
}

func (u use) reduceBy(excess int64) *change {
	if u.by == nil {
		return nil
	}
	if _, want := u.by.first(); want > excess {
		return u.by.reduce(want - excess)
	}
	return nil
}

// usage returns what the pod counts against each quota key, as the API server's quota evaluators compute it.
func (t *trial) usage(g *gpus, withClaims bool) map[string]use {
	used := map[string]use{}
	add := func(key string, amount int64, by *ask) { used[key] = use{used[key].amount + amount, by} }
	for _, r := range t.Requests {
		by := new(resourceAsk(r))
		add(corev1.DefaultResourceRequestsPrefix+r.Name, r.Amount, by)
		if !isExtended(r.Name) {
			add(r.Name, r.Amount, by)
		}
		if class := t.catalog.claimedAs(r, g); withClaims && class != "" {
			add(class+corev1.ResourceClaimsPerClass, r.Amount, by)
		}
	}
	for name, limit := range t.Limits {
		if everyNodeHas(name) {
			add("limits."+name, limit, nil)
		}
	}
	for i, k := range t.Claims {
		if k.Existing || !withClaims {
			continue
		}
		for j, r := range k.Requests {
			for class, count := range quotaCounts(r) {
				by := &ask{DeviceRequest: r, claim: i, index: j}
				add(class+corev1.ResourceClaimsPerClass, count, by)
				if name := t.catalog.classes[class].Resource.Value; name != "" && t.catalog.countsClaimsAsResources() {
					add(corev1.DefaultResourceRequestsPrefix+name, count, by)
				}
			}
		}
	}
	return used
}

// claimedAs returns the DeviceClass of the claim that the scheduler creates for a resource that DRA serves, or "".
func (c *catalog) claimedAs(r request, g *gpus) string {
	advertised, _ := g.units(r.Name)
	if classes := c.classesOf(r.Name); advertised == 0 && !g.pluginUnknown && len(classes) == 1 {
		return classes[0]
	}
	return ""
}

// quotaCounts charges a request to every class that it may use. Allocation mode All counts as the most that a claim can have.
func quotaCounts(r resourcev1.DeviceRequest) map[string]int64 {
	counts := map[string]int64{}
	for _, o := range options(r) {
		if o.AllocationMode == resourcev1.DeviceAllocationModeAll {
			o.Count = resourcev1.AllocationResultsMaxSize
		}
		counts[o.DeviceClassName] = max(counts[o.DeviceClassName], o.Count)
	}
	return counts
}

// countsClaimsAsResources reports whether the API server is known to charge a claim
// to its class's extended resource, as it does from Kubernetes 1.35.
func (c *catalog) countsClaimsAsResources() bool {
	version := c.Cluster.Version
	if version == "" && len(c.Nodes) > 0 {
		version = c.Nodes[0].Status.NodeInfo.KubeletVersion // No kubelet is newer than the API server.
	}
	var minor int
	_, err := fmt.Sscanf(version, "v1.%d", &minor)
	return err == nil && minor >= 35
}
