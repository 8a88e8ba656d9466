package change

import (
	"fmt"
	"reflect"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// Restarts is what installing the proposed values does to the pods that run today. No list in its JSON form is null.
type Restarts struct {
	// Components are all but the driver. Their DaemonSets replace their pods with no cordon and no eviction.
	Components []Rollout `json:"components"`
	// Drivers has an entry for each distinct change to the driver's pod.
	Drivers []*DriverRestart `json:"drivers"`
	Hazards []Hazard         `json:"hazards"`
	// Unknown says what the input cannot decide.
	Unknown []string `json:"unknown"`

	byNode map[string]*DriverRestart
}

// A Rollout is a change to the pods of one component.
type Rollout struct {
	Component string `json:"component"`
	// Action is "rolls", "added" or "removed".
	Action string `json:"action"`
	// Settings are the paths of the values that cause it, or ChartVersion.
	Settings []string `json:"settings"`
}

// ChartVersion stands among the paths of values for the version of their chart.
const ChartVersion = "the chart's version"

// Restarted predicts what installing after's values restarts. before may be a cluster, a fleet, a render or nil.
func Restarted(before, after *allocation.Allocation) *Restarts {
	r := &Restarts{Components: []Rollout{}, Drivers: []*DriverRestart{}, Hazards: []Hazard{}, Unknown: []string{}, byNode: map[string]*DriverRestart{}}
	if before == nil || before == after {
		return r
	}
	if before.Site.Operator != nil && after.Site.Operator != nil {
		u := r.newUpgrade(before.Site, after.Site)
		r.rollOperands(u)
		r.rollDiscovery(before.Site, after.Site)
		r.restartDrivers(u, before, after)
	}
	r.rollDRA(before.Site.DRA, after.Site.DRA)
	r.Hazards = append(r.Hazards, Hazards(before.Site, after.Site)...)
	return r
}

// Any reports whether the install is known to replace, add or remove a pod, now or in a node's turn.
func (r *Restarts) Any() bool {
	return len(r.Components) > 0 || slices.ContainsFunc(r.Drivers, func(d *DriverRestart) bool { return d.Effect != DriverSame })
}

// Driver returns the change to a node's driver pod, or nil if the install leaves the pod as it is.
func (r *Restarts) Driver(node string) *DriverRestart { return r.byNode[node] }

func (r *Restarts) unknownf(format string, args ...any) {
	r.Unknown = appendOnce(r.Unknown, fmt.Sprintf(format, args...))
}

func appendOnce(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (r *Restarts) rollOperands(u upgrade) {
	changed := map[nvidia.Operand][]string{}
	var undecided []string
	for _, s := range nvidia.PodSettings() {
		if len(s.Operands) == 0 {
			continue
		}
		switch u.differs(s) {
		case site.Yes:
			for _, operand := range s.Operands {
				changed[operand] = appendOnce(changed[operand], s.Path)
			}
		case site.Unknown:
			undecided = appendOnce(undecided, s.Path)
		}
	}
	// A new chart replaces every pod, whatever these settings are.
	if len(undecided) > 0 && !u.newChart {
		r.unknownf("The input cannot show a change to %s, so more pods may roll.", diag.List(undecided))
	}
	for _, operand := range nvidia.Operands() {
		settings := changed[operand]
		if u.newChart {
			settings = slices.Insert(settings, 0, ChartVersion)
		}
		runs := operand.Switch == "" || u.after.isOn(operand.Switch)
		switched := operand.Switch != "" && u.differs(nvidia.PodSetting{Path: operand.Switch}) == site.Yes
		switch {
		case switched && runs:
			r.Components = append(r.Components, Rollout{operand.Name, "added", []string{operand.Switch}})
		case switched:
			r.Components = append(r.Components, Rollout{operand.Name, "removed", []string{operand.Switch}})
		case runs && len(settings) > 0:
			r.Components = append(r.Components, Rollout{operand.Name, "rolls", settings})
		}
	}
}

// rollDiscovery compares the worker that the chart brings, which is the last of a Site's, with those that run.
func (r *Restarts) rollDiscovery(before, after *site.Site) {
	if site.On(after.Operator.Discovery) != site.Yes || len(before.Discovery) == 0 {
		return
	}
	worker := after.Discovery[len(after.Discovery)-1]
	same := func(d site.Daemon) bool { return !listsDiffer(d.Tolerations, worker.Tolerations) }
	if !slices.ContainsFunc(before.Discovery, same) {
		r.Components = append(r.Components, Rollout{"Node Feature Discovery worker", "rolls", []string{worker.Tolerations.Path}})
	}
}

// rollDRA compares the settings that both the DRA driver's values and its DaemonSet show.
func (r *Restarts) rollDRA(before, after *site.DRADriver) {
	if before == nil || after == nil || after.Release == nil {
		return
	}
	var settings []string
	if versionsDiffer(before.Version, after.Version) {
		settings = append(settings, ChartVersion)
	}
	if listsDiffer(before.Tolerations, after.Tolerations) {
		settings = append(settings, after.Tolerations.Path)
	}
	if len(before.Selector.Value)+len(after.Selector.Value) > 0 && factsDiffer(before.Selector, after.Selector) {
		settings = append(settings, after.Selector.Path)
	}
	if factsDiffer(before.DriverRoot, after.DriverRoot) {
		settings = append(settings, after.DriverRoot.Path)
	}
	if len(settings) > 0 {
		r.Components = append(r.Components, Rollout{string(nvidia.DRAComponent), "rolls", settings})
	}
}

func factsDiffer[T any](a, b site.Fact[T]) bool {
	return a.Known && b.Known && !reflect.DeepEqual(a.Value, b.Value)
}

func listsDiffer[T any](a, b site.Fact[[]T]) bool {
	return len(a.Value)+len(b.Value) > 0 && factsDiffer(a, b)
}
