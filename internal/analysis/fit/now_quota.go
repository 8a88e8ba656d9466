package fit

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// An excess is a key of a ResourceQuota that has too little left.
type excess struct {
	quota            *site.Quota
	key              string
	hard, used, need int64
	// forPods is set if pods are refused, and not only their claims.
	forPods bool
}

const (
	countOfPods   = "count/pods"
	countOfClaims = "count/resourceclaims." + resourcev1.GroupName
)

// exceeded returns the quotas that refuse that many more pods of a trial, and the claims of that
// many. A claim is also made for each resource that DRA serves beside the device plugins of g.
func (p *Present) exceeded(t *trial, pods, claims int64, g *gpus) []excess {
	var all []excess
	for _, i := range t.Quotas {
		q := &p.site.Quotas[i]
		ofPod := t.podUsage()
		needs := map[string]int64{}
		addUsage(needs, ofPod, pods)
		if len(scopes(*q)) == 0 {
			addUsage(needs, t.claimUsage(g), claims)
		}
		for _, key := range slices.Sorted(maps.Keys(needs)) {
			hard, limited := q.Spec.Hard[corev1.ResourceName(key)]
			if !limited || needs[key] == 0 {
				continue
			}
			e := excess{q, key, amount(limitedBy(key), hard), p.usedOf(i, key), needs[key], pods > 0 && ofPod[key] > 0}
			if e.used+e.need > e.hard {
				all = append(all, e)
			}
		}
	}
	return all
}

// limitedBy returns the resource that a quota's key limits.
func limitedBy(key string) corev1.ResourceName {
	return corev1.ResourceName(strings.TrimPrefix(strings.TrimPrefix(key, corev1.DefaultResourceRequestsPrefix), "limits."))
}

func addUsage(total, more map[string]int64, times int64) {
	for key, n := range more {
		total[key] = min(total[key]+min(n, maxAmount/max(times, 1))*times, maxAmount)
	}
}

// podUsage returns what the creation of the pod counts against quotas.
func (t *trial) podUsage() map[string]int64 {
	used := map[string]int64{string(corev1.ResourcePods): 1, countOfPods: 1}
	for key, u := range t.usage(anyGPUs(), false) {
		used[key] = u.amount
	}
	return used
}

// claimUsage returns what the claims count that are still to be made for the pod.
func (t *trial) claimUsage(g *gpus) map[string]int64 {
	used := map[string]int64{}
	ofPod := t.usage(g, false)
	for key, u := range t.usage(g, true) {
		used[key] = u.amount - ofPod[key].amount
	}
	for _, k := range t.Claims {
		if !k.Existing {
			used[countOfClaims]++
		}
	}
	if slices.ContainsFunc(t.Requests, func(r request) bool { return t.catalog.claimedAs(r, g) != "" }) {
		used[countOfClaims]++
	}
	return used
}

// usedOf returns how much of a quota's key is in use. The API server goes by the quota's status.
// Without one, the pods and claims in the input show how much is in use at least.
func (p *Present) usedOf(quota int, key string) int64 {
	q := &p.site.Quotas[quota]
	if used, has := q.Used[corev1.ResourceName(key)]; has {
		return amount(limitedBy(key), used)
	}
	if p.used[quota] == nil {
		p.used[quota] = p.countUse(quota)
	}
	return p.used[quota][key]
}

func (p *Present) countUse(quota int) map[string]int64 {
	q := p.site.Quotas[quota]
	c := p.cluster
	used := map[string]int64{}
	for _, pod := range p.inNamespace[q.Namespace] {
		// A pod stops counting once its grace period is over, which the input cannot show.
		if d := c.catalog.demandOf(q.Namespace, &pod.Spec, nil); slices.Contains(d.Quotas, quota) && pod.DeletionTimestamp == nil {
			addUsage(used, c.trial(d).podUsage(), 1)
		}
	}
	for _, stored := range p.site.Cluster.Claims {
		if stored.Namespace != q.Namespace || len(scopes(q)) > 0 {
			continue
		}
		usage := c.trial(&demand{Claims: []claim{{DeviceClaim: stored.Spec.Devices}}}).claimUsage(anyGPUs())
		if _, ofResource := stored.Annotations[resourcev1.ExtendedResourceClaimAnnotation]; ofResource {
			// Its pod has been charged for the resource.
			maps.DeleteFunc(usage, func(key string, _ int64) bool { return strings.HasPrefix(key, corev1.DefaultResourceRequestsPrefix) })
		}
		addUsage(used, usage, 1)
	}
	return used
}

func (e excess) hold() hold {
	name := e.quota.Namespace + "/" + e.quota.Name
	unit := string(limitedBy(e.key))
	raised := format(unit, e.used+e.need)
	step := stepf(RaiseQuota, name, "raise %s in ResourceQuota %s to %s", e.key, name, raised)
	step.Resource = e.key
	step.Amount = raised
	who := "its claims need"
	if e.forPods {
		who = "it needs"
	}
	return holdf(OverQuota, step, "ResourceQuota %s has %s of its %s %s in use, and %s %s more",
		e.quota.Name, format(unit, e.used), format(unit, e.hard), e.key, who, format(unit, e.need))
}

func holdsOf(all []excess) []hold {
	holds := make([]hold, len(all))
	for i, e := range all {
		holds[i] = e.hold()
	}
	return holds
}
