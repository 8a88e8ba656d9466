package fit

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// channels returns how many ComputeDomain channels the claims need for themselves. A node publishes
// only one (cmd/compute-domain-kubelet-plugin/driver.go in the DRA driver).
func channels(claims []claim) int64 {
	var count int64
	for _, k := range claims {
		for _, r := range k.Requests {
			if r.Exactly != nil && r.Exactly.DeviceClassName == site.ChannelClass && !isAdmin(r) {
				count += options(r)[0].Count
			}
		}
	}
	return count
}

// tooManyChannels refuses a pod that needs more channels than a node has.
func tooManyChannels(d *demand) outcome {
	if count := channels(d.Claims); count > 1 {
		return refusal(Unschedulable, fmt.Sprintf("it claims %d ComputeDomain channels, and a node has one", count), nil)
	}
	return outcome{}
}

// A gang is the pods of one object that each claim a ComputeDomain channel.
type gang struct {
	// first is the index of the object's first such workload.
	first, pods int
	nodes       map[string]bool
}

// warnOfChannels warns of each object that runs more pods with a channel at once than there are nodes for them.
func (c *Cluster) warnOfChannels(workloads []site.Workload, results []Result) {
	if c.partial && c.catalog.Fleet == nil {
		return
	}
	gangs := map[[3]string]*gang{}
	for i := range workloads {
		w := &workloads[i]
		claims, _ := c.claimsFor(w.Namespace, &w.Template.Spec)
		own := slices.DeleteFunc(claims, func(k claim) bool { return k.Existing })
		if channels(own) == 0 || !results[i].Fits {
			continue
		}
		object, _, _ := strings.Cut(w.Name, "/")
		key := [3]string{w.Kind, w.Namespace, object}
		if gangs[key] == nil {
			gangs[key] = &gang{first: i, nodes: map[string]bool{}}
		}
		gangs[key].pods += w.Pods
		for _, name := range slices.Concat(c.Hosts(w.Namespace, &w.Template.Spec)...) {
			gangs[key].nodes[name] = true
		}
	}
	for _, g := range gangs {
		if mayGrow := g.nodes[""]; !mayGrow && g.pods > len(g.nodes) {
			r := &results[g.first]
			r.Warnings = append(slices.Clone(r.Warnings), fmt.Sprintf(
				"has %d pods that each claim a ComputeDomain channel, and %s for them: a node has one channel, so the other pods stay Pending",
				g.pods, diag.Count(len(g.nodes), "node")))
		}
	}
}
