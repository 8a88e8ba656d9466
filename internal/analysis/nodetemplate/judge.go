package nodetemplate

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A Judge says whether a node that is never relabelled works as its pool says. It is not safe for concurrent use.
type Judge struct {
	proposed, observed *allocation.Allocation
	today              map[string]*site.Node
	verdicts           map[pair]bool
}

// A pair is a group as it is today and as it would be in its pool.
type pair struct{ was, will *allocation.Node }

// NewJudge returns the Judge for a fleet on a cluster. observed may be nil.
func NewJudge(proposed, observed *allocation.Allocation) *Judge {
	j := &Judge{proposed: proposed, observed: observed, today: map[string]*site.Node{}, verdicts: map[pair]bool{}}
	if observed != nil {
		for _, n := range observed.Site.Nodes {
			j.today[n.Name] = n
		}
	}
	return j
}

// Serves reports whether a node of the cluster, with the labels that it has today, gets the devices and taints of its pool.
func (j *Judge) Serves(n *site.Node) bool {
	will := j.proposed.Node(n.Name)
	if will == nil || will.Pool == nil {
		return false
	}
	if !slices.Equal(n.Spec.Taints, n.InPool(will.Pool).Spec.Taints) {
		return false
	}
	key := pair{j.observed.Node(n.Name), will}
	verdict, done := j.verdicts[key]
	if !done {
		g := *will.Group
		if !will.Serving() && g.Hardware.Reported == "" {
			g.Hardware = asBuilt(g.Hardware)
		}
		verdict = j.suits(&g, n.Labels)
		j.verdicts[key] = verdict
	}
	return verdict
}

// suitsNew reports whether a new node of each of the pool's sizes is right if it has those labels.
func (j *Judge) suitsNew(p *site.Pool, labels map[string]string) bool {
	for _, gpus := range p.GPUs {
		g := &site.Group{Pool: p, Labels: map[string]string{}, Taints: p.Taints}
		g.Hardware = asBuilt(site.Hardware{Model: p.Model, Product: p.Product, GPUs: gpus})
		maps.Copy(g.Labels, p.Selector)
		maps.Copy(g.Labels, p.Labels)
		if !j.suits(g, labels) {
			return false
		}
	}
	return true
}

// asBuilt returns the hardware with whole GPUs, as a new machine has them.
func asBuilt(hw site.Hardware) site.Hardware {
	hw.Geometry = nil
	hw.GeometryKnown = true
	return hw
}

// suits reports whether a group that has its pool's labels would be no different with the given ones in their place.
func (j *Judge) suits(pooled *site.Group, labels map[string]string) bool {
	steering := rollout.SteeringLabels(labels)
	wanted := rollout.SteeringLabels(pooled.Labels)
	if pooled.Pool.Advertiser == site.External || maps.Equal(steering, wanted) {
		return true
	}
	bare := *pooled
	bare.Labels = maps.Clone(pooled.Labels)
	for key := range wanted {
		delete(bare.Labels, key)
	}
	maps.Copy(bare.Labels, steering)
	want := predict(j.proposed.Site, pooled)
	got := predict(j.proposed.Site, &bare)
	if alike(got, want) {
		return true
	}
	// A render keeps the configs and the DRA driver's selector that nodes and templates use, though the fleet lacks them.
	dependsOnKept := got.Advertiser == site.NoAdvertiser || slices.ContainsFunc(got.Obstacles, func(o allocation.Obstacle) bool {
		return o.Cause == allocation.MIGConfigMissing || o.Cause == allocation.ConfigKeyMissing
	})
	return dependsOnKept && j.observed != nil && alike(predict(j.observed.Site, &bare), want)
}

func predict(s *site.Site, g *site.Group) *allocation.Node {
	alone := *s
	alone.Groups = []*site.Group{g}
	return allocation.Predict(&alone).Nodes[0]
}

// alike reports whether both are known to have the same advertiser, geometry and devices. A DRA device's names are its classes'.
func alike(a, b *allocation.Node) bool {
	sameGPU := func(a, b allocation.GPU) bool { return a.Known == b.Known && maps.Equal(a.Geometry, b.Geometry) }
	sameDevice := func(x, y allocation.Device) bool {
		return x.Profile == y.Profile && x.Count == y.Count && x.Replicas == y.Replicas && x.Sharing == y.Sharing
	}
	return a.Predicted && b.Predicted && a.Advertiser == b.Advertiser && !isStopped(a) &&
		slices.EqualFunc(a.GPUs, b.GPUs, sameGPU) && slices.EqualFunc(a.Devices, b.Devices, sameDevice) &&
		maps.Equal(a.Expected().Plugin, b.Expected().Plugin)
}

// isStopped reports whether the node has two advertisers, or a label names a MIG config that does not exist.
func isStopped(n *allocation.Node) bool {
	certain := slices.DeleteFunc(slices.Clone(n.Candidates), func(c allocation.Candidate) bool { return c.Runs != site.Yes })
	return len(certain) > 1 || slices.ContainsFunc(n.Obstacles, func(o allocation.Obstacle) bool { return o.Cause == allocation.MIGConfigMissing })
}
