package queue

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

const (
	volcanoScheduler       = "volcano"
	annotationVolcanoQueue = "scheduling.volcano.sh/queue-name"
)

// VolcanoResources are those by which Volcano's own device plugins advertise NVIDIA's GPUs.
var VolcanoResources = []corev1.ResourceName{"volcano.sh/vgpu-number", "volcano.sh/gpu-number", "volcano.sh/gpu-memory"}

var volcanoQueueKind = &site.CustomKind{
	Group: "scheduling.volcano.sh", Kind: "Queue", Resource: "queues", Versions: []string{"v1beta1"},
	Record: picking("spec.parent", "spec.capability", "status.state", "status.allocated"),
}

func (r *reader) volcano() *site.Volcano {
	if !r.has(volcanoQueueKind) {
		return nil
	}
	v := &site.Volcano{Queues: list(r, volcanoQueueKind, site.CustomObject.Name, readVolcanoQueue)}
	for _, name := range slices.Sorted(maps.Keys(v.Queues.ByName)) {
		if parent := v.Queues.ByName[v.Queues.ByName[name].Parent]; parent != nil {
			parent.Children = append(parent.Children, name)
		}
	}
	return v
}

func readVolcanoQueue(o site.CustomObject) (*site.VolcanoQueue, error) {
	q := &site.VolcanoQueue{
		QueueObject: identify(o), Parent: o.Tree.Get("spec", "parent").Text(), Capability: map[string]site.Fact[int64]{}, Allocated: map[string]int64{},
	}
	if state := textAt(o.Tree, "status", "state"); o.Live && state.Value != "" {
		q.State = state
	}
	for _, f := range o.Tree.Get("spec", "capability").Fields() {
		most, err := readAmount(f.Key, f.Value, site.Unbounded)
		if err != nil {
			return nil, err
		}
		q.Capability[f.Key] = site.Given(most, "spec.capability", f.Pos)
	}
	for _, f := range o.Tree.Get("status", "allocated").Fields() {
		q.Allocated[f.Key], _ = readAmount(f.Key, f.Value, 0) // Volcano wrote it.
	}
	return q, nil
}

func isVolcanoJob(w *site.Workload) bool {
	return w.Object != nil && w.Object.Group == "batch.volcano.sh" && w.Kind == site.KindJob
}

// SchedulerOf returns the scheduler of a workload's pods, or "" for the default one. A Job of Volcano names it for its tasks.
func SchedulerOf(w *site.Workload) string {
	if isVolcanoJob(w) {
		return cmp.Or(w.Template.Spec.SchedulerName, w.Object.Spec.Get("schedulerName").Text(), volcanoScheduler)
	}
	return w.Template.Spec.SchedulerName
}

// UsesVolcano reports whether a workload is in one of Volcano's Queues.
func UsesVolcano(w *site.Workload) bool {
	return isVolcanoJob(w) || w.Template.Spec.SchedulerName == volcanoScheduler
}

// AdmitVolcano decides on the pod sets of one object that UsesVolcano.
func AdmitVolcano(s *site.Site, sets []PodSet) Decision {
	var d Decision
	first := sets[0].Workload
	object := objectOf(first)
	isJob := isVolcanoJob(first)
	name := cmp.Or(first.Template.Annotations[annotationVolcanoQueue], object.Annotations[annotationVolcanoQueue])
	if isJob {
		name = cmp.Or(object.Spec.Get("queue").Text(), "default")
	}
	if name == "" || isPlaceholder(name) {
		return d // Its PodGroup names the queue.
	}
	volcano := cmp.Or(s.Queues.Volcano, &site.Volcano{})
	q, exists := volcano.Queues.Find(name)
	switch {
	case isJob && name == "root":
		d.refusef(diag.Pos{}, "Volcano takes no Job in its Queue root")
	case isJob && exists == site.No:
		d.refusef(diag.Pos{}, "Volcano has no Queue %s%s", name, meant(name, volcano.Queues))
	case exists == site.No:
		d.warnf("may never be scheduled, because Volcano has no Queue %s", name)
	case q == nil:
		d.lacksf("the capability of Volcano's Queue %s, which was not given", name)
	case isJob && site.Is(q.State, "Open") == site.No:
		d.refusef(q.State.Pos, "Volcano's %s is %s, and only an Open one takes Jobs", q, q.State.Value)
	case isJob && len(q.Children) > 0:
		d.refusef(q.Pos, "Volcano's %s takes no Jobs, since it is the parent of %s", q, diag.List(q.Children))
	default:
		holdToCapability(&d, q, sets)
	}
	d.Provisional = len(d.Refusals) > 0
	return d
}

func holdToCapability(d *Decision, q *site.VolcanoQueue, sets []PodSet) {
	for _, name := range slices.Sorted(maps.Keys(q.Capability)) {
		most := q.Capability[name]
		need := leastNeed(name, sets)
		// Volcano takes a capability of 0 for CPU or memory as none.
		if need == 0 || most.Value == 0 && (name == cpu || name == memory) {
			continue
		}
		bounded := "Volcano's " + q.String() + " has a capability of " + format(name, most.Value) + " of " + name + ", and the pods that start together need " + format(name, need)
		if need > most.Value {
			d.warnf("never runs if the scheduler has the plugin proportion or capacity, because %s", bounded)
		} else if total := plus(need, q.Allocated[name]); total > most.Value && d.Hold.Why == "" {
			d.Hold = Hold{
				Pos: most.Pos, Why: bounded + " beside the " + format(name, q.Allocated[name]) + " in use",
				Fix: "raise the capability of " + name + " in " + q.String() + " to " + format(name, total),
			}
		}
	}
}

// leastNeed returns how much of a resource the minAvailable pods need that ask for least of it.
func leastNeed(name string, sets []PodSet) int64 {
	each := func(set PodSet) int64 { return amount(name, set.Requests[corev1.ResourceName(name)]) }
	if !isVolcanoJob(sets[0].Workload) {
		return each(slices.MaxFunc(sets, func(a, b PodSet) int { return cmp.Compare(each(a), each(b)) }))
	}
	left := minAvailable(sets[0].Object)
	var need int64
	for _, set := range slices.SortedFunc(slices.Values(sets), func(a, b PodSet) int { return cmp.Compare(each(a), each(b)) }) {
		pods := min(left, podsOf(set.Workload))
		need = plus(need, times(each(set), pods))
		left -= pods
	}
	return need
}

// minAvailable returns how many pods of a Job start together, with the default that Volcano's webhook gives.
func minAvailable(job *site.Object) int64 {
	pods, _ := job.Spec.Get("minAvailable").Int()
	if pods > 0 {
		return int64(pods)
	}
	for _, task := range job.Spec.Get("tasks").Items() {
		ofTask, _ := cmp.Or(task.Get("minAvailable"), task.Get("replicas")).Int()
		pods += max(ofTask, 0)
	}
	return int64(pods)
}
