package fit

import (
	"cmp"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// ByQueue means that Kueue, KAI or Volcano never admits the workload. Its reasons count no nodes.
const ByQueue Cause = "queue"

// queueing is what a queue changes in where a pod can run. It is part of the key of a cached verdict.
type queueing struct {
	// Choices are the sets of flavors on which Kueue may admit the pod. A node must suit one of them, if there are any.
	Choices []queue.Choice
	// KAI is nil unless that is the pod's scheduler.
	KAI *kaiPod
	// Asked names the resources and DeviceClasses on which the queue has decided.
	Asked []string
}

// evaluateQueued returns a verdict for each workload. Those that a queue admits together are evaluated together.
func (c *Cluster) evaluateQueued(workloads []site.Workload) []Verdict {
	type unit struct {
		queue.Submission
		object    *site.Object
		namespace string
	}
	verdicts := make([]Verdict, len(workloads))
	var byKueue batches[unit]
	var byScheduler batches[*site.Object]
	for i := range workloads {
		w := &workloads[i]
		switch sub := queue.SubmissionOf(w, c.catalog.Site); {
		case sub.Held == site.No:
			verdicts[i] = c.evaluateWorkload(w, nil)
		case sub.PodGroup != "":
			byKueue.add(unit{Submission: sub, namespace: w.Namespace}, true, i)
		default:
			byKueue.add(unit{Submission: sub, object: w.Object}, sub.Whole && w.Object != nil, i)
		}
		if usesKAI(w) || queue.UsesVolcano(w) {
			byScheduler.add(w.Object, w.Object != nil, i)
		}
	}
	for _, b := range byKueue.list {
		for j, v := range c.underKueue(b.key.Submission, c.podSets(workloads, b.members)) {
			verdicts[b.members[j]] = v
		}
	}
	for _, b := range byScheduler.list {
		sets := c.podSets(workloads, b.members)
		admit := queue.AdmitVolcano
		if usesKAI(sets[0].Workload) {
			admit = queue.AdmitKAI
		}
		decision := admit(c.catalog.Site, sets)
		for _, i := range b.members {
			verdicts[i] = decided(verdicts[i], decision)
		}
	}
	return verdicts
}

// batches groups the indices of workloads, in the order in which the groups first appear.
type batches[K comparable] struct {
	list  []*batch[K]
	byKey map[K]*batch[K]
}

type batch[K comparable] struct {
	key     K
	members []int
}

// add puts a workload in the batch of its key if together is set, and otherwise in one of its own.
func (all *batches[K]) add(key K, together bool, workload int) {
	b := all.byKey[key]
	if b == nil || !together {
		b = &batch[K]{key: key}
		all.list = append(all.list, b)
	}
	b.members = append(b.members, workload)
	if together {
		if all.byKey == nil {
			all.byKey = map[K]*batch[K]{}
		}
		all.byKey[key] = b
	}
}

func (c *Cluster) podSets(workloads []site.Workload, members []int) []queue.PodSet {
	sets := make([]queue.PodSet, len(members))
	for j, i := range members {
		w := &workloads[i]
		sets[j] = queue.PodSet{Workload: w, Requests: Requests(&w.Template.Spec)}
		claims, _ := c.claimsFor(w.Namespace, &w.Template.Spec)
		for _, k := range claims {
			if !k.Existing {
				sets[j].Claims = append(sets[j].Claims, k.DeviceClaim)
			}
		}
	}
	return sets
}

// decided returns a verdict after a queue's decision. An invalid pod never reaches the queue.
func decided(v Verdict, d queue.Decision) Verdict {
	switch {
	case !v.Fits && v.Cause() == Invalid:
		return v
	case len(d.Refusals) > 0:
		return Verdict{Reasons: queueReasons(d.Refusals), Provisional: d.Provisional}
	case !v.Fits:
		v.Provisional = v.Provisional || d.Provisional
		return v
	}
	v.Warnings = slices.Concat(v.Warnings, d.Warnings)
	v.Unknown = slices.Concat(v.Unknown, d.Unknown)
	v.Hold = cmp.Or(v.Hold, d.Hold)
	return v
}

func queueReasons(notes []diag.Note) []Reason {
	reasons := make([]Reason, len(notes))
	for i, note := range notes {
		reasons[i] = Reason{Cause: ByQueue, Message: note.Message, Pos: note.Pos}
	}
	return foldRarest(reasons)
}

// asked returns the names of the resources and the DeviceClasses that a pod asks for.
func (d *demand) asked() []string {
	var names []string
	for _, r := range d.Requests {
		names = append(names, r.Name)
	}
	for _, k := range d.Claims {
		for _, r := range k.Requests {
			for _, o := range options(r) {
				names = append(names, resourcev1.ResourceDeviceClassPrefix+o.DeviceClassName)
			}
		}
	}
	return names
}

// leavesQueue reports whether a variant of a queued pod asks for something on which Kueue has not decided, so that it is no safe hint.
func (t *trial) leavesQueue() bool {
	if t.queued == nil || len(t.queued.Choices) == 0 || t.queued.Asked == nil {
		return false
	}
	return slices.ContainsFunc(t.asked(), func(name string) bool { return !slices.Contains(t.queued.Asked, name) })
}
