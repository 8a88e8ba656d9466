// Package fit says whether a workload could ever run on the nodes of an Allocation.
// It assumes empty, healthy nodes: other pods, cordons and transient taints do not
// count, and a pod is never refused over something that the input does not show.
package fit

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// A Cluster evaluates workloads against one Allocation. It is safe for concurrent use.
type Cluster struct {
	nodes    []*node
	catalog  *catalog
	claims   Claims
	runtimes runtimes
	// partial is set if there may be nodes without GPUs that the input does not show.
	partial bool
	// admitted is set while a pod is evaluated that is past admission.
	admitted bool
	// stored is set while a pod is evaluated that is past its quotas.
	stored *corev1.PodStatus
	// queued is set while a pod is evaluated that a queue admits or schedules.
	queued *queueing
	// gate is nil if no admission rules apply.
	gate *osmo.Gate
	// otherwise is another state of the same cluster, in which a pod may fit instead.
	otherwise *Cluster
	// until is closed once the caller no longer waits for verdicts.
	until signal

	views, verdicts *lru.Cache
}

// The caches are bounded, because the users of a webhook control their keys.
const (
	keptViews    = 32
	keptVerdicts = 4096
	// keptText is the longest total text that a cached verdict may have.
	keptText = 4 << 10
)

// New returns a Cluster of all the nodes of a, including those without GPUs.
func New(a *allocation.Allocation) *Cluster {
	catalog := newCatalog(a.Site)
	return &Cluster{
		nodes: nodesOf(a, catalog), catalog: catalog, claims: claimsOf(a.Site), partial: !a.Site.HasAll(site.KindNode),
		runtimes: runtimesOf(a), views: lru.New(keptViews), verdicts: lru.New(keptVerdicts),
	}
}

// Or returns a Cluster that also accepts any pod that other accepts. During a
// rollout, pods can run on both the old and the new configuration.
func (c *Cluster) Or(other *Cluster) *Cluster {
	either := *c
	either.otherwise = other
	return &either
}

// Evaluate returns the verdict on a pod with that spec in that namespace.
func (c *Cluster) Evaluate(namespace string, spec *corev1.PodSpec) Verdict {
	claims, missing := c.claimsFor(namespace, spec)
	if problem := invalidPod(spec); problem != "" {
		return c.refuse(Reason{Cause: Invalid, Message: problem})
	}
	v := c.evaluate(namespace, spec, claims)
	v.Unknown = slices.Concat(missing, v.Unknown)
	return c.underRuntime(spec, v)
}

// WantsGPU reports whether a pod needs a GPU, or requests a resource with "nvidia" in its name that no node has.
func (c *Cluster) WantsGPU(namespace string, spec *corev1.PodSpec) bool {
	claims, _ := c.claimsFor(namespace, spec)
	d := c.catalog.demandOf(namespace, spec, claims)
	misnamed := func(r request) bool { return strings.Contains(r.Name, "nvidia") && c.catalog.unlisted(r) }
	return c.catalog.wantsGPU(d) || slices.ContainsFunc(d.Requests, misnamed)
}

func (c *Cluster) evaluate(namespace string, spec *corev1.PodSpec, claims []claim) Verdict {
	if c.until.closed() {
		return unfinished()
	}
	d := c.catalog.demandOf(namespace, spec, claims)
	d.abandoned = c.until
	if c.admitted {
		d.Tolerations = slices.Clip(spec.Tolerations)
		d.GetsTolerations = false
	}
	if c.stored != nil {
		d.Stored = true
		if len(c.stored.ResourceClaimStatuses) > 0 || c.stored.ExtendedResourceClaimStatus != nil {
			d.Quotas = nil // Its claims exist too.
		}
	}
	text, _ := json.Marshal(d) // A demand contains only strings, numbers and Kubernetes types, which always encode.
	if c.queued != nil {
		c.queued.Asked = d.asked()
		more, _ := json.Marshal(c.queued)
		text = append(text, more...)
	}
	key := sha256.Sum256(text)
	remembered, _ := c.verdicts.Get(key)
	v, known := remembered.(Verdict)
	if !known {
		v = c.decide(d)
		if c.until.closed() {
			return unfinished()
		}
		if v.length() <= keptText {
			c.verdicts.Add(key, v)
		}
	}
	if !v.Fits && c.otherwise != nil {
		other := c.otherwise.Until(c.until)
		other.queued = c.queued
		if instead := other.evaluate(namespace, spec, claims); instead.Fits {
			return instead
		}
	}
	return v
}

func (c *Cluster) decide(d *demand) Verdict {
	for _, claim := range d.Claims {
		if problem := claim.invalid(); problem != "" {
			return c.refuse(Reason{Cause: Invalid, Message: problem})
		}
	}
	t := c.trial(d)
	v := t.run()
	if !v.Fits {
		v.Nearest = t.nearest()
	}
	return t.speculate(v)
}

// refuse returns a verdict with one reason that applies to every node.
func (c *Cluster) refuse(r Reason) Verdict {
	r.Nodes = c.view(nil).nodes
	return Verdict{Reasons: []Reason{r}}
}
