package queue

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A PodSet is one pod template of an object, with what each of its pods asks for.
type PodSet struct {
	*site.Workload
	Requests corev1.ResourceList
	// Claims are those that its ResourceClaimTemplates make, as far as the input has them.
	Claims []resourcev1.DeviceClaim
}

// A Decision is what a queue makes of the pod sets that it admits together.
type Decision struct {
	// Refusals prove that it never admits them.
	Refusals []diag.Note
	// Provisional is set if the decision rests on something that is commonly applied a moment
	// after a workload, or lifted soon, such as a queue that is missing or stopped.
	Provisional bool
	// Warnings complete "it ...", and Unknown names what the input does not show.
	Warnings, Unknown []string
	// Hold has a Why if the queue has too little quota left now.
	Hold Hold
}

// A Hold says why a queue keeps a workload waiting now, and a change to the queue that would end that.
type Hold struct {
	Why, Fix string
	Pos      diag.Pos
}

func (d *Decision) refusef(pos diag.Pos, format string, args ...any) {
	d.refuse(diag.Notef(pos, format, args...))
}

func (d *Decision) refuse(notes ...diag.Note) {
	for _, note := range notes {
		d.Refusals = appendNew(d.Refusals, note)
	}
}

func (d *Decision) warnf(format string, args ...any) {
	d.Warnings = appendNew(d.Warnings, fmt.Sprintf(format, args...))
}

func (d *Decision) lacksf(format string, args ...any) {
	d.Unknown = appendNew(d.Unknown, fmt.Sprintf(format, args...))
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// objectOf returns the object that a workload was read from. A pod is its own.
func objectOf(w *site.Workload) site.Object {
	if w.Object != nil {
		return *w.Object
	}
	return site.Object{Name: w.Name, Labels: w.Template.Labels, Annotations: w.Template.Annotations}
}

// isStored reports whether a pod has been through the API server's admission, which sets its priority.
func isStored(w *site.Workload) bool {
	return w.Kind == site.KindPod && (w.Admitted || w.Template.Spec.Priority != nil)
}

func podsOf(w *site.Workload) int64 {
	if w.Kind == site.KindPod {
		return 1
	}
	return int64(max(w.Pods, 0))
}
