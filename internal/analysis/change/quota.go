package change

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// fleetQuotas returns the quotas that a render makes, replaces or removes, by the Name of their Differences.
func fleetQuotas(s, rendered *site.Site) map[string]site.Quota {
	quotas := map[string]site.Quota{}
	for _, q := range s.Quotas {
		replaced := slices.ContainsFunc(rendered.Quotas, func(r site.Quota) bool { return r.Namespace == q.Namespace && r.Name == q.Name })
		if replaced || q.Ours && q.Name == fleet.QuotaName {
			quotas[strings.TrimSuffix(q.Namespace+"/"+q.Name, "/"+fleet.QuotaName)] = q
		}
	}
	return quotas
}

func (c *comparison) quotas() {
	installed := fleetQuotas(c.installed.Site, c.rendered)
	rendered := fleetQuotas(c.rendered, c.rendered)
	// A dump of a cluster with no quota cannot show that it was asked for them, and a live read can.
	if !c.installed.hasAll(site.KindResourceQuota) && len(installed) == 0 && (len(rendered) > 0 || c.installed.Cluster.Live) {
		c.gapf(true, "the quotas, since %s", c.lacks(site.KindResourceQuota))
		return
	}
	for _, name := range distinctKeys(slices.Collect(maps.Keys(installed)), slices.Collect(maps.Keys(rendered))) {
		was := installed[name].Spec.Hard
		will := rendered[name].Spec.Hard
		for _, key := range distinctKeys(quotaKeys(was), quotaKeys(will)) {
			d := Difference{Kind: KindQuota, Name: name, Key: key, Before: limitText(was, key), After: limitText(will, key), Pos: rendered[name].Pos}
			if d.Before == d.After {
				continue
			}
			if limit, limited := will[corev1.ResourceName(key)]; limited && rendered[name].Name == fleet.QuotaName {
				d.Used = quotaUse(c.installed.Site, name, key)
				d.OverQuota = d.Used != nil && int64(*d.Used) > limit.Value()
			}
			c.add(d)
		}
	}
}

func quotaKeys(hard corev1.ResourceList) []string {
	var keys []string
	for key := range hard {
		keys = append(keys, string(key))
	}
	return keys
}

// limitText returns a limit as a whole number, since the API server writes 1000 as 1k.
func limitText(hard corev1.ResourceList, key string) string {
	limit, limited := hard[corev1.ResourceName(key)]
	if !limited {
		return ""
	}
	return strconv.FormatInt(limit.Value(), 10)
}

// quotaUse returns what a namespace's pods or claims count against a key of a quota, or nil if the input does not list them.
// It is counted here because a quota that does not exist yet has no status.
func quotaUse(s *site.Site, namespace, key string) *int {
	used := 0
	if class, ofClaims := strings.CutSuffix(key, corev1.ResourceClaimsPerClass); ofClaims {
		if !s.HasAll(site.KindResourceClaim) {
			return nil
		}
		for _, claim := range s.Cluster.Claims {
			if claim.Namespace == namespace {
				used += devicesOfClass(claim, class)
			}
		}
		return &used
	}
	if !s.HasAll(site.KindPod) {
		return nil
	}
	resource := corev1.ResourceName(strings.TrimPrefix(key, corev1.DefaultResourceRequestsPrefix))
	for _, pod := range s.Cluster.Pods {
		if pod.Namespace == namespace && !site.Finished(pod) {
			amount := fit.Requests(&pod.Spec)[resource]
			used += int(amount.Value())
		}
	}
	return &used
}

// devicesOfClass counts as the API server's quota evaluator does: the largest alternative of each request, and for mode All the most that a claim can have.
func devicesOfClass(claim *resourcev1.ResourceClaim, class string) int {
	count := func(name string, mode resourcev1.DeviceAllocationMode, count int64) int {
		switch {
		case name != class:
			return 0
		case mode == resourcev1.DeviceAllocationModeAll:
			return resourcev1.AllocationResultsMaxSize
		}
		return int(max(count, 1))
	}
	total := 0
	for _, r := range claim.Spec.Devices.Requests {
		most := 0
		if e := r.Exactly; e != nil {
			most = count(e.DeviceClassName, e.AllocationMode, e.Count)
		}
		for _, alternative := range r.FirstAvailable {
			most = max(most, count(alternative.DeviceClassName, alternative.AllocationMode, alternative.Count))
		}
		total += most
	}
	return total
}
