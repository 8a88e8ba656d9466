package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/analysis/room"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// An evictee is an evicted pod, whose replacement must find a node.
type evictee struct {
	pod       *corev1.Pod
	footprint *room.Footprint
	// cluster is the Forecast's cluster, with the pod's own claims and scheduler.
	cluster *fit.Cluster
	// spec is the replacement's spec. specWithVolumes adds the node affinity of its volumes.
	spec, specWithVolumes *corev1.PodSpec
	volumeAffinity        room.VolumeAffinity
	// assumedLocal is set if reading the pod's volumes is forbidden, so that they are assumed to be local.
	assumedLocal bool
	usesGPU      bool
}

func (f *Forecast) evictees(seen rollout.Observed, want rollout.Target) []*evictee {
	var all []*evictee
	counted := sets.New[types.NamespacedName]()
	for _, p := range seen.PodsToDrain(want, f.opts).Evict {
		all = append(all, f.evictee(p, seen, counted))
	}
	return all
}

// evictee builds the evictee for a pod. It adds the pod's claims to counted, so that a shared claim is counted once.
func (f *Forecast) evictee(p *corev1.Pod, seen rollout.Observed, counted sets.Set[types.NamespacedName]) *evictee {
	spec := p.Spec
	spec.NodeName = ""
	claims := f.claimsOf(p, seen.Claims)
	e := &evictee{pod: p, footprint: f.footprint(p, claims, counted), spec: &spec, usesGPU: rollout.UsesGPU(p, seen.Claims)}
	e.cluster = f.cluster.UnderSchedulerOf(p).WithClaims(func(kind, _, name string) *resourcev1.ResourceClaimSpec {
		i := slices.IndexFunc(claims, func(c podClaim) bool { return c.kind == kind && c.name == name })
		if i < 0 {
			return nil
		}
		return claims[i].next
	})
	if seen.Related != nil {
		e.volumeAffinity = room.VolumeAffinityOf(seen.Related, p)
		e.assumedLocal = e.volumeAffinity.Unknown && seen.Related.VolumesDenied
	}
	e.specWithVolumes = room.WithRequiredAffinity(e.spec, e.volumeAffinity.Selectors...)
	if e.assumedLocal {
		e.specWithVolumes = room.WithRequiredAffinity(e.specWithVolumes, room.OnlyNode(p.Spec.NodeName))
	}
	return e
}

// whyUnschedulable says why no node, even an empty one, could take the pod, or returns "".
func (e *evictee) whyUnschedulable() string {
	if v := e.cluster.Evaluate(e.pod.Namespace, e.spec); !v.Fits {
		return v.Explain()
	}
	if e.specWithVolumes == e.spec {
		return ""
	}
	v := e.cluster.Evaluate(e.pod.Namespace, e.specWithVolumes)
	switch {
	case v.Fits:
		return ""
	case e.assumedLocal:
		return "its own node will not take it, and its volume may be local: grant list on persistentvolumes and persistentvolumeclaims, as deploy/rbac.yaml does"
	default:
		return fmt.Sprintf("PersistentVolume %s ties it to nodes that will not take it: %s", diag.List(e.volumeAffinity.Volumes), v.Why())
	}
}

// mayHaveLocalVolume reports whether the pod must move to another node and has a volume that is not in the input.
func (e *evictee) mayHaveLocalVolume() bool {
	return e.volumeAffinity.Unknown && !e.assumedLocal && len(e.cluster.Hosts(e.pod.Namespace, room.WithRequiredAffinity(e.spec, room.OnlyNode(e.pod.Spec.NodeName)))) == 0
}

// needingRoom returns the GPU pods that will be replaced.
func needingRoom(all []*evictee) []*evictee {
	return slices.DeleteFunc(slices.Clone(all), func(e *evictee) bool { return !e.usesGPU || metav1.GetControllerOfNoCopy(e.pod) == nil })
}

// A podClaim is a ResourceClaim or a template that a pod names.
type podClaim struct {
	kind, name string
	// current is the pod's claim today, and next is what its replacement will ask for. Each is nil if unknown.
	current, next *resourcev1.ResourceClaimSpec
}

func (f *Forecast) claimsOf(p *corev1.Pod, known []*resourcev1.ResourceClaim) []podClaim {
	var claims []podClaim
	names := rollout.ClaimNames(p)
	for i, ref := range p.Spec.ResourceClaims {
		c := podClaim{kind: site.KindResourceClaim, name: names[i]}
		found := slices.IndexFunc(known, func(k *resourcev1.ResourceClaim) bool { return k.Namespace == p.Namespace && k.Name == names[i] })
		if found >= 0 {
			c.current = &known[found].Spec
			c.next = c.current
		}
		if ref.ResourceClaimTemplateName != nil {
			c.kind = site.KindResourceClaimTemplate
			c.name = *ref.ResourceClaimTemplateName
			// A template created after the plan is unknown, so the claim made from it is used instead.
			if template := f.templates[rollout.InNamespace(p, c.name)]; template != nil {
				c.next = template
			}
		}
		claims = append(claims, c)
	}
	return claims
}

// footprint returns a pod's footprint. It skips the ResourceClaims that are in counted, and adds the others to counted.
func (f *Forecast) footprint(p *corev1.Pod, claims []podClaim, counted sets.Set[types.NamespacedName]) *room.Footprint {
	var specs []*resourcev1.ResourceClaimSpec
	for _, c := range claims {
		name := rollout.InNamespace(p, c.name)
		if c.next == nil || f.sharedByDRA || c.kind == site.KindResourceClaim && counted.Has(name) {
			continue
		}
		if c.kind == site.KindResourceClaim {
			counted.Insert(name)
		}
		specs = append(specs, c.next)
	}
	return room.FootprintOf(p, fit.Requests(&p.Spec), specs)
}
