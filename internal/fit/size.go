package fit

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// A size is a node's allocatable, in the scheduler's units. Nil is unknown.
type size struct{ amounts map[string]int64 }

// sizes makes equal sizes the same pointer.
type sizes map[string]*size

func (known sizes) of(allocatable corev1.ResourceList) *size {
	if len(allocatable) == 0 {
		return nil
	}
	s := &size{amounts: make(map[string]int64, len(allocatable))}
	for name, q := range allocatable {
		s.amounts[string(name)] = amount(name, q)
	}
	key := fmt.Sprint(s.amounts)
	if known[key] == nil {
		known[key] = s
	}
	return known[key]
}

// lacks names the first request that is more than the node has, or returns "".
func (s *size) lacks(requests []request) string {
	if s == nil {
		return ""
	}
	for _, r := range requests {
		switch have, listed := s.amounts[r.Name]; {
		case have >= r.Amount, !listed && everyNodeHas(r.Name):
		case have == 0:
			return "no " + r.Name
		default:
			return "too little " + r.Name
		}
	}
	return ""
}

// everyNodeHas reports whether only a trimmed Node object can lack the resource.
func everyNodeHas(name string) bool {
	switch corev1.ResourceName(name) {
	case corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		return true
	}
	return false
}

// smallestOf returns a size that is enough only for what each of the sizes is enough for.
func smallestOf(all map[*size]int) *size {
	var known []*size
	for s := range all {
		if s != nil {
			known = append(known, s)
		}
	}
	if len(known) == 0 {
		return nil
	}
	smallest := &size{amounts: map[string]int64{}}
	for _, s := range known {
		for name, have := range s.amounts {
			smallest.amounts[name] = have
		}
	}
	for _, s := range known {
		for name, least := range smallest.amounts {
			smallest.amounts[name] = min(least, s.amounts[name])
		}
	}
	return smallest
}
