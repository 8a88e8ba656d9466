package queue

import (
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A tally is what one pod counts against a ClusterQueue.
type tally struct {
	amounts map[string]int64
	// partial is set if the pod may also count as resources that the input does not show.
	partial bool
}

// count follows totalRequestsFromPodSets in Kueue's pkg/workload, and its pkg/dra.
func (a *Admission) count(set PodSet) tally {
	config := a.kueue.Config
	t := tally{amounts: map[string]int64{}}
	for name, q := range transformed(set.Requests, config) {
		t.amounts[name] = amount(name, q)
	}
	if config != nil && a.kueue.ExtendedResources != site.No {
		a.countByClass(set, &t)
	}
	if len(set.Template.Spec.ResourceClaims) > 0 && a.kueue.Claims != site.No {
		a.countClaims(set, &t)
	}
	if a.covers(string(corev1.ResourcePods)) {
		t.amounts[string(corev1.ResourcePods)] = 1
	}
	var uncovered []string
	for _, name := range slices.Sorted(maps.Keys(t.amounts)) {
		if t.amounts[name] > 0 && !a.covers(name) {
			uncovered = append(uncovered, name)
		}
	}
	if len(uncovered) == 0 {
		return t
	}
	switch {
	case config == nil:
		t.partial = true
		a.warnf("is never admitted unless Kueue's Configuration, which was not given, leaves out or renames %s, which %s does not cover", diag.List(uncovered), a.queue)
	case !config.IgnoresUndeclared:
		a.refusef(a.coveredPos(), "%s does not cover %s, which it needs", a.queue, diag.List(uncovered))
	}
	return t
}

func (a *Admission) covers(name string) bool {
	return slices.ContainsFunc(a.queue.Groups, func(g site.ResourceGroup) bool { return slices.Contains(g.Covered, name) })
}

func (a *Admission) coveredPos() diag.Pos {
	if len(a.queue.Groups) == 0 {
		return a.queue.Pos
	}
	return a.queue.Groups[0].Pos
}

// Excludes reports whether a Configuration leaves a resource out of every count.
func Excludes(config *site.KueueConfig, name string) bool {
	return slices.ContainsFunc(config.ExcludedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// transformed returns requests after the exclusions and transformations of a Configuration, which may be nil.
func transformed(requests corev1.ResourceList, config *site.KueueConfig) map[string]resource.Quantity {
	kept := map[string]resource.Quantity{}
	for name, q := range requests {
		if config == nil || !Excludes(config, string(name)) {
			kept[string(name)] = q.DeepCopy()
		}
	}
	if config == nil {
		return kept
	}
	generated := map[string]float64{}
	result := maps.Clone(kept)
	for name, q := range kept {
		t := config.Transformations[name]
		units := q.AsApproximateFloat64()
		if factor, has := kept[t.MultiplyBy]; has {
			units *= factor.AsApproximateFloat64()
		}
		for output, each := range t.Outputs {
			generated[string(output)] += units * each.AsApproximateFloat64()
		}
		if t.Replaces {
			delete(result, name)
		}
	}
	for name, units := range generated {
		total := result[name]
		total.Add(quantityOf(max(units, 0)))
		result[name] = total
	}
	return result
}

// quantityOf rounds away the error of floating point, which would otherwise be rounded up to a whole unit.
func quantityOf(units float64) resource.Quantity {
	if units < 1e9 {
		return *resource.NewScaledQuantity(int64(math.Round(units*1e6)), resource.Micro)
	}
	return *resource.NewQuantity(int64(min(units, site.Unbounded)), resource.DecimalSI)
}

// countByClass counts the resource of a DeviceClass under the name that the class is mapped to.
func (a *Admission) countByClass(set PodSet, t *tally) {
	certain := a.kueue.ExtendedResources == site.Yes
	for _, class := range a.site.DeviceClasses {
		name := class.Resource.Value
		asked := amount(name, set.Requests[corev1.ResourceName(name)])
		mapping, mapped := a.kueue.Config.Mappings[class.Name]
		if asked == 0 || !mapped {
			continue
		}
		switch {
		case a.sharesResource(class), !certain && mapping.Resource != name && a.covers(name) && a.covers(mapping.Resource):
			delete(t.amounts, name)
			t.partial = true
			a.lacksf("whether Kueue counts %s as %s", name, mapping.Resource)
		case mapping.HasSources && certain:
			a.refusef(mapping.Pos, "Kueue counts DeviceClass %s by its sources, so it admits claims for it and not the resource %s", class.Name, name)
		case mapping.HasSources:
			a.warnf("is never admitted by Kueue v0.19 or later, which counts DeviceClass %s by its sources and refuses the resource %s", class.Name, name)
		case certain || a.covers(mapping.Resource):
			delete(t.amounts, name)
			t.amounts[mapping.Resource] = plus(t.amounts[mapping.Resource], asked)
		case mapping.Resource != name:
			a.warnf("is never admitted by Kueue v0.19 or later, which counts %s as %s, which %s does not cover", name, mapping.Resource, a.queue)
		}
	}
}

// sharesResource reports whether another DeviceClass has the same resource. The newest of them counts, and their age is not read.
func (a *Admission) sharesResource(class site.DeviceClass) bool {
	return slices.ContainsFunc(a.site.DeviceClasses, func(other site.DeviceClass) bool {
		return other.Name != class.Name && other.Resource.Value == class.Resource.Value
	})
}

func (a *Admission) countClaims(set PodSet, t *tally) {
	config := a.kueue.Config
	refuse := func(pos diag.Pos, problem string) {
		if a.kueue.Claims == site.Yes {
			a.refusef(pos, "Kueue admits no pod %s", problem)
		} else {
			a.warnf("is never admitted by Kueue v0.18 or later, which takes no pod %s", problem)
		}
	}
	for _, ref := range set.Template.Spec.ResourceClaims {
		if ref.ResourceClaimName != nil {
			refuse(set.Pos, "that names the ResourceClaim "+*ref.ResourceClaimName+" in place of a ResourceClaimTemplate")
		}
	}
	t.partial = t.partial || config == nil || len(set.Claims) < len(set.Template.Spec.ResourceClaims)
	for _, claim := range set.Claims {
		for _, r := range claim.Requests {
			if feature := unsupported(r); feature != "" {
				refuse(set.Pos, "whose claim has "+feature)
				continue
			}
			class := r.Exactly.DeviceClassName
			if config == nil {
				a.lacksf("whether Kueue's Configuration, which was not given, maps DeviceClass %s to a resource of %s", class, a.queue)
				continue
			}
			mapping, mapped := config.Mappings[class]
			switch {
			case !mapped:
				refuse(config.Pos, "that claims DeviceClass "+class+", which its deviceClassMappings lack")
			case mapping.HasSources:
				t.amounts[mapping.Resource] += 0 // It needs a flavor, whatever it counts.
				a.lacksf("how much %s its devices count as", mapping.Resource)
			default:
				t.amounts[mapping.Resource] = plus(t.amounts[mapping.Resource], min(max(r.Exactly.Count, 1), site.Unbounded))
			}
		}
	}
}

// unsupported returns the feature of a request that Kueue cannot count, or "".
func unsupported(r resourcev1.DeviceRequest) string {
	switch {
	case r.Exactly == nil:
		return "firstAvailable"
	case r.Exactly.AdminAccess != nil && *r.Exactly.AdminAccess:
		return "adminAccess"
	case r.Exactly.AllocationMode == resourcev1.DeviceAllocationModeAll:
		return "allocationMode: All"
	}
	return ""
}
