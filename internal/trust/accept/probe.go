// Package accept defines an acceptance run and interprets its results: the checks against the fleet and a baseline, and
// one Job for each class in each pool. It writes nothing to a cluster.
package accept

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

// Options are the same for every Job of a run.
type Options struct {
	Images Images
	// Credentials are nil where the nodes can pull the images by themselves.
	Credentials Credentials
	// Deadline is how long one Job has to be scheduled, pull its image and end.
	Deadline time.Duration
}

// A Probe tries one class on the nodes of one pool and architecture.
type Probe struct {
	Pool, Class string
	// Arch is empty for a pool without nodes.
	Arch, Image string
	// Resource is empty for a class that can be requested only with a ResourceClaim.
	Resource string
	Deadline time.Duration

	// dra is whether the pool's advertiser is the DRA driver. profile is the class's MIG profile, if it has one.
	dra     bool
	profile string

	// selector picks the pool's nodes.
	selector     labels.Set
	tolerations  []corev1.Toleration
	runtimeClass string
	pullSecret   bool
	// openShift is set on OpenShift, which gives each pod a user ID from its namespace's range and refuses any other.
	openShift bool
}

// Probes returns the probes of a fleet on a cluster, sorted by pool, class and architecture.
func Probes(c *fleet.Cluster, observed *site.Site, o Options) ([]Probe, error) {
	var probes []Probe
	runtimeClass := RuntimeClass(observed)
	for _, class := range c.Classes {
		for _, offer := range class.Offers {
			p := Probe{
				Pool: offer.Pool.Name, Class: class.Name, Resource: cmp.Or(offer.Device.PluginName, class.ResourceName()),
				dra: offer.Pool.Advertiser == site.DRA, profile: offer.Device.Profile, tolerations: tolerations(offer.Pool),
				runtimeClass: runtimeClass, openShift: c.Spec.Components.OperatorOCP != nil, Deadline: o.Deadline,
				pullSecret: o.Credentials != nil, selector: selectorOf(offer.Pool),
			}
			architectures := architecturesOf(observed, p.selector)
			if len(architectures) == 0 {
				probes = append(probes, p)
			}
			for _, p.Arch = range architectures {
				var err error
				p.Image, err = o.Images.For(p.Arch)
				if err != nil {
					return nil, err
				}
				probes = append(probes, p)
			}
		}
	}
	slices.SortStableFunc(probes, func(a, b Probe) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Class, b.Class)) })
	return probes, nil
}

// selectorOf returns the labels of a pool's nodes. Those that are never relabelled may lack the pool's own label.
func selectorOf(pool *fleet.Pool) labels.Set {
	if pool.Rollout == site.Replace && len(pool.Selector) > 0 {
		return pool.Selector
	}
	return labels.Set{site.LabelPool: pool.Name}
}

func architecturesOf(s *site.Site, selector labels.Set) []string {
	found := map[string]bool{}
	for _, n := range s.Nodes {
		if selects(selector, n) && n.Labels[corev1.LabelArchStable] != "" {
			found[n.Labels[corev1.LabelArchStable]] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func selects(selector labels.Set, n *site.Node) bool {
	return labels.SelectorFromValidatedSet(selector).Matches(labels.Set(n.Labels)) && (selector.Has(site.LabelPool) || n.HasGPU())
}

// tolerations returns tolerations for the pool's taints, and for the taint that clouds put on every GPU node.
func tolerations(pool *fleet.Pool) []corev1.Toleration {
	all := []corev1.Toleration{{Key: gpu.Resource, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	for _, t := range pool.Taints {
		all = append(all, corev1.Toleration{Key: t.Key, Operator: corev1.TolerationOpEqual, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	return all
}

// RuntimeClass returns the RuntimeClass that the operator gives its own GPU pods, or "" if it gives none: with the NRI
// plugin, and on CRI-O without CDI.
func RuntimeClass(s *site.Site) string {
	op := s.Operator
	if op == nil || op.Spec == nil || site.On(op.NRI) == site.Yes {
		return ""
	}
	if site.On(op.CDI) == site.No && slices.ContainsFunc(s.Nodes, runsCRIO) {
		return ""
	}
	return cmp.Or(op.Spec.At("operator.runtimeClass").Text(), "nvidia")
}

func runsCRIO(n *site.Node) bool {
	return n.HasGPU() && strings.HasPrefix(n.Status.NodeInfo.ContainerRuntimeVersion, "cri-o")
}

// Result returns the probe's entry in the evidence.
func (p Probe) Result(o evidence.Observation) evidence.Result {
	return evidence.Result{Pool: p.Pool, Class: p.Class, Resource: p.Resource, Arch: p.Arch, Image: p.Image, Observation: o}
}

// NotTested returns the Observation of something that could not be tried.
func NotTested(reason string) evidence.Observation {
	return evidence.Observation{Status: evidence.NotTested, Reason: reason}
}
