package site

import "maps"

const (
	// LabelFence is on every object that chart fence writes. Its value is the fence's name.
	LabelFence = "gpufleet.dev/fence"
	// AnnotationFenceScope has a FenceScope in JSON. It is on the binding of the actor's policy, in a fence that was made from a fleet.
	AnnotationFenceScope = "gpufleet.dev/fence-scope"
	// KindPolicyBinding is the kind by which a cluster shows its fences.
	KindPolicyBinding = "ValidatingAdmissionPolicyBinding"
)

// A Fence is a set of admission policies and grants that chart fence wrote, and that a cluster has.
type Fence struct {
	Name string
	// Scope is nil if the fence was made from manifests.
	Scope *FenceScope
}

// A FenceScope is what a fence depends on in a fleet. It shows whether a fence fits a fleet, without Helm or the charts.
type FenceScope struct {
	// Target is the render target. It is empty in a rendered folder, which has only one.
	Target string `json:"target,omitempty"`
	// Needs are keyed by their subject as a message names it. A fence fits if it has the same text for each of
	// the fleet's subjects. An absent subject has the empty text.
	Needs map[string]string `json:"needs"`
	// Archives has the SHA-256 of each chart's archive, where it is known.
	Archives map[Chart]string `json:"archives,omitempty"`
}

// Compact returns the scope as it is stored, without the subjects that have the empty text.
func (s FenceScope) Compact() FenceScope {
	s.Needs = maps.Clone(s.Needs)
	maps.DeleteFunc(s.Needs, func(_, text string) bool { return text == "" })
	return s
}
