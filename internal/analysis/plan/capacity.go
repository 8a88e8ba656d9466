package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
)

// Capacity is how much of one resource the cluster has before, during and after the rollout.
type Capacity struct {
	Resource string `json:"resource"`
	// Classes are the fleet's classes with that resource name.
	Classes []string `json:"classes"`
	// Before is what the nodes advertise today.
	Before int `json:"before"`
	// Lowest is the minimum during the rollout, if the nodes finish in the order in which they start.
	Lowest int `json:"lowest"`
	After  int `json:"after"`
	// Demand is what today's pods and claims ask for, running or pending.
	Demand int `json:"demand"`
	// Queued is what suspended Jobs will ask for when they start.
	Queued int `json:"queued"`
}

// A Rename is a kind of device that pods must request by a new resource name.
type Rename struct {
	From  string   `json:"from"`
	To    string   `json:"to"`
	Nodes []string `json:"nodes"`
}

// computeCapacity orders the nodes, and records what that order does to each resource.
func (p *planner) computeCapacity(after *allocation.Allocation) {
	demand := p.demand(after)
	queue := p.queue(after)
	shown := shownClasses(demand, queue.levels, p.observed, after)
	before := levels{}
	end := levels{}
	classes := map[string][]string{}
	for _, n := range p.observed.Nodes {
		before.add(shown.today(n), len(n.Names))
	}
	for _, n := range after.Nodes {
		devices := devicesOf(n)
		end.add(shown.predicted(devices), len(n.Names))
		for _, d := range devices {
			for _, name := range d.names() {
				if d.Class != "" && !slices.Contains(classes[name], d.Class) {
					classes[name] = append(classes[name], d.Class)
				}
			}
		}
	}
	for i, n := range p.Nodes {
		p.Nodes[i].gives = shown.predicted(n.outcome.Devices)
		if was := p.observed.Node(n.Name); was != nil {
			p.Nodes[i].takes = shown.today(was)
		}
	}
	lowest := p.order(before, end)
	either := maps.Clone(before)
	either.add(end, 1)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		if either[name] == 0 {
			continue
		}
		p.Capacity = append(p.Capacity, Capacity{
			Resource: name, Classes: append([]string{}, slices.Sorted(slices.Values(classes[name]))...),
			Before: before[name], Lowest: min(lowest[name], end[name]), After: end[name], Demand: demand[name], Queued: queue.levels[name],
		})
	}
	p.warnOfDemand(queue)
	p.findRenames(after)
}

// A classSet contains the DeviceClasses that get their own Capacity row, by their implicit
// extended resource names. A device counts in each such class that selects it, in
// addition to its own resource.
type classSet map[string]bool

// shownClasses returns the classes that a claim uses, or that are the only way to request some device.
func shownClasses(demand, queued levels, states ...*allocation.Allocation) classSet {
	names := slices.AppendSeq(slices.Collect(maps.Keys(demand)), maps.Keys(queued))
	for _, state := range states {
		for _, n := range state.Nodes {
			names = slices.AppendSeq(names, maps.Keys(resourcesOf(devicesOf(n))))
		}
	}
	return setOf(slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, resourcev1.ResourceDeviceClassPrefix) }))
}

func (shown classSet) today(n *allocation.Node) levels {
	offered := offeredToday(n)
	for _, d := range devicesOf(n) {
		shown.count(offered, d, n.Advertised.DRA[d.Profile])
	}
	return offered
}

func (shown classSet) predicted(devices []outcomeDevice) levels {
	offered := resourcesOf(devices)
	for _, d := range devices {
		shown.count(offered, d, d.Count*d.Replicas)
	}
	return offered
}

// count adds a device to each shown class that is not already one of the device's names.
func (shown classSet) count(offered levels, d outcomeDevice, units int) {
	for _, class := range d.DeviceClasses {
		name := resourcev1.ResourceDeviceClassPrefix + class
		if shown[name] && units > 0 && !slices.Contains(d.names(), name) {
			offered[name] += units
		}
	}
}

// findRenames looks at all nodes, because a DeviceClass can rename the devices of a node that does not change.
func (p *planner) findRenames(after *allocation.Allocation) {
	type pair struct{ was, will *allocation.Node }
	alike := map[pair][]string{}
	for _, will := range after.Nodes {
		for _, name := range will.Names {
			if was := p.observed.Node(name); was != nil {
				alike[pair{was, will}] = append(alike[pair{was, will}], name)
			}
		}
	}
	renamed := map[[2]string][]string{}
	for both, names := range alike {
		for _, r := range renamesOf(devicesOf(both.was), devicesOf(both.will)) {
			renamed[r] = append(renamed[r], names...)
		}
	}
	for r, names := range renamed {
		slices.Sort(names)
		p.Renames = append(p.Renames, Rename{From: r[0], To: r[1], Nodes: slices.Compact(names)})
	}
	slices.SortFunc(p.Renames, func(a, b Rename) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
}

func renamesOf(was, will []outcomeDevice) [][2]string {
	var renames [][2]string
	for _, old := range was {
		i := slices.IndexFunc(will, func(d outcomeDevice) bool { return d.Profile == old.Profile && len(d.names()) > 0 })
		for _, name := range old.Resources {
			if i >= 0 && !slices.Contains(will[i].Resources, name) {
				renames = append(renames, [2]string{name, will[i].names()[0]})
			}
		}
	}
	return renames
}
