// Package fit says whether a workload could ever run on the nodes of an
// Allocation. It judges empty, healthy nodes: other pods, cordons and passing
// taints do not count, and what the input leaves unknown never refuses.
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

// A Cluster judges workloads against one Allocation. It is safe for concurrent use.
type Cluster struct {
	nodes   []*node
	catalog *catalog
	claims  Claims
	// partial is set where there may be nodes without GPUs that the input does not show.
	partial bool
	// gate is nil where no admission rules apply.
	gate *osmo.Gate
	// otherwise is another state of the same cluster, in which a pod may fit instead.
	otherwise *Cluster
	// until is given once nobody waits for verdicts.
	until signal

	views, verdicts *lru.Cache
}

// The caches are bounded, since a webhook's users choose their keys.
const (
	keptViews    = 32
	keptVerdicts = 4096
	// keptText is the most that a verdict may quote and still be kept.
	keptText = 4 << 10
)

// New returns the Cluster that a's nodes make, those without GPUs included.
func New(a *allocation.Allocation) *Cluster {
	catalog := newCatalog(a.Site)
	return &Cluster{
		nodes: nodesOf(a, catalog), catalog: catalog, claims: claimsOf(a.Site), partial: !a.Site.HasAll(site.KindNode),
		views: lru.New(keptViews), verdicts: lru.New(keptVerdicts),
	}
}

// Or returns a Cluster that also passes whatever other does. During a rollout
// both the old and the new layout take pods.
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
	v := c.judge(namespace, spec, claims)
	v.Unknown = slices.Concat(missing, v.Unknown)
	return v
}

// WantsGPU reports whether a pod needs a GPU, or a resource that is named as NVIDIA's and that no node has.
func (c *Cluster) WantsGPU(namespace string, spec *corev1.PodSpec) bool {
	claims, _ := c.claimsFor(namespace, spec)
	d := c.catalog.demandOf(namespace, spec, claims)
	misnamed := func(r request) bool { return strings.Contains(r.Name, "nvidia") && c.catalog.unlisted(r) }
	return c.catalog.wantsGPU(d) || slices.ContainsFunc(d.Requests, misnamed)
}

func (c *Cluster) judge(namespace string, spec *corev1.PodSpec, claims []claim) Verdict {
	if c.until.given() {
		return unfinished()
	}
	d := c.catalog.demandOf(namespace, spec, claims)
	d.abandoned = c.until
	text, _ := json.Marshal(d) // it holds only strings, numbers and Kubernetes' own types
	key := sha256.Sum256(text)
	remembered, _ := c.verdicts.Get(key)
	v, known := remembered.(Verdict)
	if !known {
		v = c.decide(d)
		if c.until.given() {
			return unfinished()
		}
		if v.length() <= keptText {
			c.verdicts.Add(key, v)
		}
	}
	if !v.Fits && c.otherwise != nil {
		if instead := c.otherwise.Until(c.until).judge(namespace, spec, claims); instead.Fits {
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
	return v
}

// refuse returns a verdict whose one reason holds for every node.
func (c *Cluster) refuse(r Reason) Verdict {
	r.Nodes = c.view(nil).nodes
	return Verdict{Reasons: []Reason{r}}
}
