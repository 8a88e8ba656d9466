package plan

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// demand totals what today's pods and claims request.
func (p *planner) demand(after *allocation.Allocation) levels {
	s := p.observed.Site
	demand := levels{}
	for _, pod := range s.Cluster.Pods {
		if !site.Finished(pod) && pod.DeletionTimestamp == nil && rollout.UsesGPU(pod, nil) {
			demand.add(requestsOf(&pod.Spec), 1)
		}
	}
	names := p.keptResources(after)
	for _, claim := range s.Cluster.Claims {
		// The scheduler creates such a claim for an extended resource request, which is counted above.
		if _, generated := claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation]; !generated {
			demand.add(devicesAskedBy(&claim.Spec, names), 1)
		}
	}
	return demand
}

// A queue is what the suspended Jobs will request, and their names by resource.
type queue struct {
	levels levels
	jobs   map[string][]string
}

// queue totals the suspended Jobs, which is how Kueue and most other queues keep work waiting. They have no pods.
func (p *planner) queue(after *allocation.Allocation) queue {
	c := p.observed.Site.Cluster
	q := queue{levels: levels{}, jobs: map[string][]string{}}
	names := p.keptResources(after)
	for _, job := range c.Jobs {
		if !ptr.Deref(job.Spec.Suspend, false) || job.DeletionTimestamp != nil || slices.ContainsFunc(job.Status.Conditions, hasEnded) {
			continue
		}
		spec := &job.Spec.Template.Spec
		asked := requestsOf(spec)
		for _, ref := range spec.ResourceClaims {
			i := slices.IndexFunc(c.ClaimTemplates, func(t *resourcev1.ResourceClaimTemplate) bool {
				return t.Namespace == job.Namespace && t.Name == ptr.Deref(ref.ResourceClaimTemplateName, "")
			})
			if i >= 0 {
				asked.add(devicesAskedBy(&c.ClaimTemplates[i].Spec.Spec, names), 1)
			}
		}
		q.levels.add(asked, podsAtOnce(job))
		for name := range asked {
			q.jobs[name] = append(q.jobs[name], job.Namespace+"/"+job.Name)
		}
	}
	return q
}

func hasEnded(c batchv1.JobCondition) bool {
	return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
}

func podsAtOnce(job *batchv1.Job) int {
	pods := ptr.Deref(job.Spec.Parallelism, 1)
	if job.Spec.Completions != nil {
		pods = min(pods, *job.Spec.Completions-job.Status.Succeeded)
	}
	return int(max(pods, 0))
}

func requestsOf(spec *corev1.PodSpec) levels {
	asked := levels{}
	for name, quantity := range fit.Requests(spec) {
		asked[string(name)] = int(quantity.Value())
	}
	return asked
}

// keptResources returns the extended resource of each DeviceClass that keeps it. A claim does not
// depend on its class's resource, so it counts under that name only then.
func (p *planner) keptResources(after *allocation.Allocation) map[string]string {
	names := map[string]string{}
	for _, c := range p.observed.Site.DeviceClasses {
		names[c.Name] = c.Resource.Value
	}
	for _, c := range after.Site.DeviceClasses {
		if c.Resource.Value != names[c.Name] {
			delete(names, c.Name)
		}
	}
	return names
}

func devicesAskedBy(claim *resourcev1.ResourceClaimSpec, resourceOf map[string]string) levels {
	asked := levels{}
	for _, r := range claim.Devices.Requests {
		if e := r.Exactly; e != nil && !ptr.Deref(e.AdminAccess, false) {
			asked[cmp.Or(resourceOf[e.DeviceClassName], resourcev1.ResourceDeviceClassPrefix+e.DeviceClassName)] += int(max(e.Count, 1))
		}
	}
	return asked
}

// warnOfDemand warns if a resource drops below the demand. This also covers pods that are
// not evicted, but would find their resource gone when they restart.
func (p *planner) warnOfDemand(q queue) {
	for _, c := range p.Capacity {
		if c.After >= min(c.Before, c.Demand+c.Queued) {
			continue
		}
		asked := fmt.Sprintf("today's pods ask for %d of %s", c.Demand, c.Resource)
		if c.Queued > 0 {
			asked += fmt.Sprintf(", suspended Jobs (%s) for %d more", diag.List(sortedSet(q.jobs[c.Resource])), c.Queued)
		}
		p.warn(warning("demand-exceeds-capacity", "move some of these workloads to another resource first",
			"%s, and only %d of %d will remain", asked, c.After, c.Before))
	}
}
