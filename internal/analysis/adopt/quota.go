package adopt

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// quotasTree returns the quotas that an earlier fleet rendered, and notes the other ResourceQuotas that affect
// GPUs. Those are not copied: a copy would be a second limit that ignores changes to the original.
func (d *draft) quotasTree() *values.Value {
	var tree *values.Value
	var others []string
	for _, q := range d.Settings.Site.Quotas {
		if q.Ours && q.Name == fleet.CriticalQuotaName {
			continue // The profile derives it.
		}
		if !q.Ours {
			if d.affectsGPUs(q) {
				others = append(others, q.Namespace+"/"+q.Name)
			}
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(q.Spec.Hard)) {
			limit := q.Spec.Hard[key]
			if class := d.classCountedBy(key); class != nil {
				tree = tree.With([]string{q.Namespace, class.name}, number(int(limit.Value())))
			} else if closesClass := limit.IsZero() && strings.HasSuffix(string(key), corev1.ResourceClaimsPerClass); !closesClass {
				d.notef("ResourceQuota %s/%s limits %s, which is no class of the fleet, so the fleet lacks that limit.", q.Namespace, q.Name, key)
			}
		}
	}
	if len(others) > 0 {
		d.notef("These ResourceQuotas are not part of the fleet, and go on counting beside gpu.quotas: %s.", diag.List(others))
	}
	return tree
}

// affectsGPUs reports whether a quota counts devices, or applies to the operator's own pods.
func (d *draft) affectsGPUs(q site.Quota) bool {
	for key := range q.Spec.Hard {
		if strings.Contains(string(key), "nvidia") || strings.HasSuffix(string(key), corev1.ResourceClaimsPerClass) {
			return true
		}
	}
	op := d.operator()
	return op != nil && op.Release == nil && q.Namespace == op.Namespace
}

// classCountedBy returns the class that a ResourceQuota key counts, or nil unless there is exactly one.
func (d *draft) classCountedBy(key corev1.ResourceName) *class {
	counted := slices.DeleteFunc(slices.Clone(d.classes), func(k *class) bool {
		byResource := k.resource != "" && string(key) == corev1.DefaultResourceRequestsPrefix+k.resource
		return !byResource && string(key) != site.DeviceQuotaKey(k.name)
	})
	if len(counted) != 1 {
		return nil
	}
	return counted[0]
}
