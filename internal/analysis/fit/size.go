package fit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// A size is a node's allocatable, in the scheduler's units. A nil size is unknown.
type size struct{ amounts map[string]int64 }

// sized counts the nodes of a cell that have the same size.
type sized struct {
	*size
	// shape identifies these nodes to the admission rules.
	shape int
	nodes int
}

// sizes interns sizes, so that equal sizes are the same pointer.
type sizes map[string]*size

func (known sizes) of(status *corev1.NodeStatus) *size {
	if len(status.Allocatable) == 0 {
		return nil
	}
	s := &size{amounts: amounts(whenHealthy(status))}
	key := fmt.Sprint(s.amounts)
	if known[key] == nil {
		known[key] = s
	}
	return known[key]
}

// whenHealthy returns a node's allocatable plus its unhealthy devices, which the kubelet
// counts only in the capacity. All of a plugin's devices are unhealthy while it restarts.
func whenHealthy(status *corev1.NodeStatus) corev1.ResourceList {
	list := overlaid(status.Allocatable, nil)
	for name, capacity := range status.Capacity {
		if isExtended(string(name)) && capacity.Cmp(list[name]) > 0 {
			list[name] = capacity
		}
	}
	return list
}

// lacks returns the index of the first request that is more than the node has, or -1.
func (s *size) lacks(requests []request) int {
	if s == nil {
		return -1
	}
	return slices.IndexFunc(requests, func(r request) bool {
		have, listed := s.amounts[r.Name]
		return have < r.Amount && (listed || !everyNodeHas(r.Name))
	})
}

// shortOf returns the refusal for a request that exceeds the node's allocatable.
func (s *size) shortOf(r request, g *gpus) outcome {
	have := s.amounts[r.Name]
	switch {
	case have > 0:
		return refusal(Unschedulable, "too little "+r.Name, func() *change { return resourceAsk(r).reduce(roundedDown(r.Name, have)) })
	case strings.Contains(r.Name, "nvidia"):
		return g.tooFew(resourceAsk(r), 0)
	}
	return refusal(Unschedulable, "no "+r.Name, nil)
}

// everyNodeHas reports whether every real node has the resource, so that only a trimmed Node object can lack it.
func everyNodeHas(name string) bool {
	switch corev1.ResourceName(name) {
	case corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		return true
	}
	return false
}

// roundedDown returns an amount that a person would write: whole cores, or whole GiB.
func roundedDown(name string, amount int64) int64 {
	unit := int64(1 << 30)
	if name == string(corev1.ResourceCPU) {
		unit = 1000
	}
	if isExtended(name) || amount < unit {
		return amount
	}
	return amount - amount%unit
}

func quantity(name string, amount int64) *resource.Quantity {
	if name == string(corev1.ResourceCPU) {
		return resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	if amount%1024 != 0 {
		return resource.NewQuantity(amount, resource.DecimalSI)
	}
	return resource.NewQuantity(amount, resource.BinarySI)
}

func format(name string, amount int64) string {
	if isExtended(name) {
		return strconv.FormatInt(amount, 10)
	}
	return quantity(name, amount).String()
}

// smallestOf returns the minimum of each resource over all the sizes, or nil if
// any size is unknown.
func smallestOf(all []sized) *size {
	if len(all) == 1 {
		return all[0].size
	}
	smallest := &size{amounts: map[string]int64{}}
	for _, s := range all {
		if s.size == nil {
			return nil
		}
		maps.Copy(smallest.amounts, s.amounts)
	}
	for _, s := range all {
		for name, least := range smallest.amounts {
			smallest.amounts[name] = min(least, s.amounts[name])
		}
	}
	return smallest
}

// largestOf returns the few sizes that have the most of some resource.
func largestOf(all []sized) []sized {
	// Admission rules may accept a smaller node and refuse a larger one, so a short list is kept whole.
	if len(all) <= 4 {
		return all
	}
	most := map[string]int{}
	for i, s := range all {
		if s.size == nil {
			return all[i : i+1]
		}
		for name, have := range s.amounts {
			if best, has := most[name]; !has || have > all[best].amounts[name] {
				most[name] = i
			}
		}
	}
	var largest []sized
	for _, i := range slices.Compact(slices.Sorted(maps.Values(most))) {
		largest = append(largest, all[i])
	}
	return largest
}
