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
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// An evictee is an evicted pod, whose replacement must find a node.
type evictee struct {
	tenant
	// cluster is the Forecast's, with the pod's own claims.
	cluster *fit.Cluster
	// spec is the replacement's, and tied is the same within reach of its volumes.
	spec, tied *corev1.PodSpec
	tie        tie
	// assumed is set where its volumes may not be read, and are taken to be local.
	assumed bool
	usesGPU bool
}

func (f *Forecast) evictees(seen rollout.Observed, want rollout.Target) []*evictee {
	var all []*evictee
	counted := sets.New[types.NamespacedName]()
	for _, p := range seen.Leavers(want, f.opts).Evict {
		all = append(all, f.evictee(p, seen, counted))
	}
	return all
}

// evictee adds the pod's claims to counted, so that one that pods share takes room once.
func (f *Forecast) evictee(p *corev1.Pod, seen rollout.Observed, counted sets.Set[types.NamespacedName]) *evictee {
	spec := p.Spec
	spec.NodeName = ""
	claims := f.claimsOf(p, seen.Claims)
	e := &evictee{tenant: f.tenant(p, claims, counted), spec: &spec, usesGPU: rollout.UsesGPU(p, seen.Claims)}
	e.cluster = f.cluster.WithClaims(func(kind, _, name string) *resourcev1.ResourceClaimSpec {
		i := slices.IndexFunc(claims, func(c podClaim) bool { return c.kind == kind && c.name == name })
		if i < 0 {
			return nil
		}
		return claims[i].next
	})
	if seen.Related != nil {
		e.tie = tieOf(seen.Related, p)
		e.assumed = e.tie.unknown && seen.Related.VolumesDenied
	}
	e.tied = confined(e.spec, e.tie.selectors...)
	if e.assumed {
		e.tied = confined(e.tied, onlyNode(p.Spec.NodeName))
	}
	return e
}

// nowhere says why no node could take the pod even if it were empty, or returns "".
func (e *evictee) nowhere() string {
	if v := e.cluster.Evaluate(e.pod.Namespace, e.spec); !v.Fits {
		return v.Why()
	}
	if e.tied == e.spec {
		return ""
	}
	switch v := e.cluster.Evaluate(e.pod.Namespace, e.tied); {
	case v.Fits:
		return ""
	case e.assumed:
		return "its own node will not take it, and its volume may be local: grant list on persistentvolumes and persistentvolumeclaims, as deploy/rbac.yaml does"
	default:
		return fmt.Sprintf("PersistentVolume %s ties it to nodes that will not take it: %s", diag.List(e.tie.volumes), v.Why())
	}
}

// mayBeTied reports whether the pod must change nodes, with a volume that the input lacks.
func (e *evictee) mayBeTied() bool {
	return e.tie.unknown && !e.assumed && len(e.cluster.Hosts(e.pod.Namespace, confined(e.spec, onlyNode(e.pod.Spec.NodeName)))) == 0
}

// needingRoom returns the GPU pods that will be replaced.
func needingRoom(all []*evictee) []*evictee {
	return slices.DeleteFunc(slices.Clone(all), func(e *evictee) bool { return !e.usesGPU || metav1.GetControllerOfNoCopy(e.pod) == nil })
}

// A podClaim is a ResourceClaim or a template that a pod names.
type podClaim struct {
	kind, name string
	// held is what the pod has, and next what its replacement will ask for. Either is nil where it is unknown.
	held, next *resourcev1.ResourceClaimSpec
}

func (f *Forecast) claimsOf(p *corev1.Pod, known []*resourcev1.ResourceClaim) []podClaim {
	var claims []podClaim
	names := rollout.ClaimNames(p)
	for i, ref := range p.Spec.ResourceClaims {
		c := podClaim{kind: site.KindResourceClaim, name: names[i]}
		found := slices.IndexFunc(known, func(k *resourcev1.ResourceClaim) bool { return k.Namespace == p.Namespace && k.Name == names[i] })
		if found >= 0 {
			c.held = &known[found].Spec
			c.next = c.held
		}
		if ref.ResourceClaimTemplateName != nil {
			c.kind = site.KindResourceClaimTemplate
			c.name = *ref.ResourceClaimTemplateName
			// A template that is newer than the plan shows only in the claim made from it.
			if template := f.templates[rollout.InNamespace(p, c.name)]; template != nil {
				c.next = template
			}
		}
		claims = append(claims, c)
	}
	return claims
}
