package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// Restarts is what installing the render does by itself. The operator does all of it, and apply does none.
type Restarts struct {
	*change.Restarts
	// Cordons are the nodes whose driver pod the operator replaces, since they are not held. Evicts are the pods that it evicts from them.
	Cordons []string `json:"cordons"`
	Evicts  []string `json:"evicts"`
	// Hold are the pooled nodes among Cordons on which it would evict. To prevent that, apply --hold-drivers must come before the install.
	Hold []string `json:"hold"`
	// Lowest is the least of each resource that may be left on uncordoned nodes meanwhile. It has only those that fall.
	Lowest map[string]int `json:"lowest"`
}

// NewRestarts totals what the operator does to the observed nodes. observed may be nil, or have no nodes.
func NewRestarts(restarts *change.Restarts, observed, proposed *allocation.Allocation) *Restarts {
	r := &Restarts{Restarts: restarts, Cordons: []string{}, Evicts: []string{}, Hold: []string{}, Lowest: map[string]int{}}
	if observed == nil || len(observed.Site.Nodes) == 0 {
		return r
	}
	atOnce := 0
	for _, d := range restarts.Drivers {
		for _, n := range d.Nodes {
			if !d.Started(n) {
				continue
			}
			r.Cordons = append(r.Cordons, n.Name)
			r.Evicts = append(r.Evicts, n.Evicts...)
			if after := proposed.Node(n.Name); !d.InPlace && after != nil && after.Pool != nil {
				r.Hold = append(r.Hold, n.Name)
			}
		}
		atOnce = max(atOnce, upgradesAtOnce(d, observed))
	}
	slices.Sort(r.Cordons)
	slices.Sort(r.Evicts)
	slices.Sort(r.Hold)
	r.computeLowest(observed, atOnce)
	return r
}

// NeedsHold reports whether apply --hold-drivers must come before the install. Without a cluster, no node is known to be held.
func (p *Plan) NeedsHold() bool {
	if p.Restarts == nil {
		return false
	}
	return len(p.Restarts.Hold) > 0 || p.Against != nil && slices.ContainsFunc(p.Restarts.Drivers, (*change.DriverRestart).EvictsUnheld)
}

// upgradesAtOnce returns how many nodes the upgrade controller's policy lets it cordon together.
func upgradesAtOnce(d *change.DriverRestart, observed *allocation.Allocation) int {
	total := 0
	for _, n := range observed.Nodes {
		if n.Driver.ByOperator == site.Yes {
			total += len(n.Names)
		}
	}
	limit, err := intstr.GetScaledValueFromIntOrPercent(new(intstr.Parse(d.MaxUnavailable)), total, true)
	if err != nil {
		limit = total
	}
	if d.Parallel > 0 {
		return min(limit, d.Parallel)
	}
	return limit
}

// computeLowest assumes the worst order for each resource, since the controller promises none.
// The nodes whose driver is removed all stop at once.
func (r *Restarts) computeLowest(observed *allocation.Allocation, atOnce int) {
	total := map[string]int{}
	lost := map[string][]int{}
	for _, n := range observed.Nodes {
		offered := offeredToday(n)
		for _, name := range n.Names {
			_, cordoned := slices.BinarySearch(r.Cordons, name)
			d := r.Driver(name)
			for resource, count := range offered {
				switch {
				case d != nil && d.Effect == change.DriverRemoved:
					r.Lowest[resource] = 0
				case cordoned:
					total[resource] += count
					r.Lowest[resource] = 0
					lost[resource] = append(lost[resource], count)
				default:
					total[resource] += count
				}
			}
		}
	}
	for resource := range r.Lowest {
		counts := slices.Sorted(slices.Values(lost[resource]))
		r.Lowest[resource] = total[resource]
		for _, count := range counts[max(len(counts)-atOnce, 0):] {
			r.Lowest[resource] -= count
		}
	}
}
