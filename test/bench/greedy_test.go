//go:build unix

package bench

import (
	"cmp"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis/repartition"
	"gpufleet.dev/gpufleet/internal/analysis/repartition/instances"
	"gpufleet.dev/gpufleet/internal/model/gpu"
)

// greedy chooses as the planner of nos does. Pending pods take the free devices. Then each GPU of each unprotected
// node, by name, takes the geometry that keeps its used devices and serves most of the pods that still wait.
func greedy(in instances.Instance) (score repartition.Score) {
	waiting := maps.Clone(in.Pending)
	used := make([][]map[string]int, len(in.Nodes))
	for i, n := range in.Nodes {
		running := maps.Clone(n.Running)
		for _, g := range in.Layouts[n.Layout] {
			taken := map[string]int{}
			take(in.Devices(n.Model, g), taken, running)
			take(in.Devices(n.Model, g), taken, waiting)
			used[i] = append(used[i], taken)
		}
	}
	choices := map[string][]map[string]int{}
	for i, n := range in.Nodes {
		if choices[n.Model] == nil {
			choices[n.Model] = greedyChoices(in, n.Model)
		}
		changed := false
		for index, taken := range used[i] {
			best := bestChoice(choices[n.Model], taken, waiting)
			if best != nil && n.Protected == 0 && n.Partitions(index) {
				take(best, taken, waiting)
				changed = true
			}
		}
		if changed {
			score.Drained++
			score.Evicted += total(n.Running)
		}
	}
	score.Unserved = total(waiting)
	return score
}

// take gives pods those of the devices that are not taken yet.
func take(devices, taken, pods map[string]int) {
	for class, count := range devices {
		if n := min(count-taken[class], pods[class]); n > 0 {
			taken[class] += n
			pods[class] -= n
		}
	}
}

// greedyChoices returns the devices of each geometry, those with most of the smallest profile first.
func greedyChoices(in instances.Instance, model string) []map[string]int {
	geometries := in.Geometries(model)
	slices.SortStableFunc(geometries, func(a, b gpu.Geometry) (order int) {
		for _, profile := range gpu.ByID(model).ProfileNames() {
			order = cmp.Or(order, b[profile]-a[profile])
		}
		return order
	})
	var choices []map[string]int
	for _, g := range geometries {
		choices = append(choices, in.Devices(model, g))
	}
	return choices
}

func bestChoice(choices []map[string]int, taken, waiting map[string]int) (best map[string]int) {
	most := 0
	for _, devices := range choices {
		served := 0
		for class, count := range devices {
			served += min(count-taken[class], waiting[class])
		}
		for class, count := range taken {
			if devices[class] < count {
				served = 0
			}
		}
		if served > most {
			best = devices
			most = served
		}
	}
	return best
}

func total(counts map[string]int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}
