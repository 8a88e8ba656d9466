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

// A size is a node's allocatable, in the scheduler's units. Nil is unknown.
type size struct{ amounts map[string]int64 }

// sized is the nodes of a cell that have one size.
type sized struct {
	*size
	// shape is theirs to the admission rules.
	shape int
	nodes int
}

// sizes makes equal sizes the same pointer.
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

// whenHealthy returns a node's allocatable with its unhealthy devices, which the
// kubelet counts only in the capacity. All of a plugin's are so while it restarts.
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

// shortOf refuses a request that the node lacks.
func (s *size) shortOf(r request, g *gpus) outcome {
	have := s.amounts[r.Name]
	switch {
	case have > 0:
		return refusal(Unschedulable, "too little "+r.Name, func() *change { return resourceAsk(r).lessen(roundedDown(r.Name, have)) })
	case strings.Contains(r.Name, "nvidia"):
		return g.tooFew(resourceAsk(r), 0)
	}
	return refusal(Unschedulable, "no "+r.Name, nil)
}

// everyNodeHas reports whether only a trimmed Node object can lack the resource.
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

// smallestOf returns a size that is enough only for what each of the sizes is
// enough for, or nil if any is unknown.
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

// roomiestOf returns the few sizes that have the most of some resource.
func roomiestOf(all []sized) []sized {
	// The rules may take what is smaller, so a few are all tried.
	if len(all) <= 4 {
		return all
	}
	most := map[string]int{}
	for i, s := range all {
		if s.size == nil {
			return all[i : i+1]
		}
		for name, have := range s.amounts {
			if holder, has := most[name]; !has || have > all[holder].amounts[name] {
				most[name] = i
			}
		}
	}
	var roomiest []sized
	for _, i := range slices.Compact(slices.Sorted(maps.Values(most))) {
		roomiest = append(roomiest, all[i])
	}
	return roomiest
}
