package repo

import (
	"cmp"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The limits of one root.
const (
	// maxDepth limits the objects that deploy one another in turn.
	maxDepth = 16
	// maxObjects limits the objects that are applied.
	maxObjects = 100_000
	// maxVersions is how often an object is reconciled, where others keep changing it.
	maxVersions = 4
)

// A run deploys one candidate, as a cluster would: the last version of each object counts, and is reconciled.
type run struct {
	*candidate
	world *world

	first   *output
	objects map[slot]*applied
	queue   []*applied
	count   int
	// queries are the look-ups that were made, with their answers.
	queries map[query][]*values.Value
}

// A slot is an object's place in a cluster. repeat tells apart the objects of one name that are applied together.
type slot struct {
	cluster string
	ref     Ref
	repeat  int
}

type applied struct {
	slot
	object *values.Value
	// depth counts the objects and tools that lead to this one.
	depth    int
	versions int
	out      *output
}

// slots yields the objects of an output.
func (o *output) slots(yield func(slot, *values.Value) bool) {
	for _, part := range o.parts {
		repeats := map[Ref]int{}
		for _, object := range part.Objects {
			ref := RefOf(object)
			if !yield(slot{part.Cluster, ref, repeats[ref]}, object) {
				return
			}
			repeats[ref]++
		}
	}
}

func (w *world) deploy(c *candidate) {
	r := &run{candidate: c, world: w, objects: map[slot]*applied{}, queries: map[query][]*values.Value{}}
	d := r.deployment("", c.reader.Tool)
	r.first = d.out
	c.reader.Read(d)
	r.apply(r.first, c.depth())
	for len(r.queue) > 0 && r.first.err == nil {
		r.reconcile(r.next())
	}
	c.root = r.collect()
	c.queries = r.queries
}

// next takes an object from the queue. Of a long queue it takes the newest, so that objects which multiply meet maxDepth soon.
func (r *run) next() *applied {
	const long = 200
	if last := len(r.queue) - 1; last >= long {
		newest := r.queue[last]
		r.queue = r.queue[:last]
		return newest
	}
	oldest := r.queue[0]
	r.queue = r.queue[1:]
	return oldest
}

func (r *run) deployment(cluster, tool string) *Deployment {
	d := &Deployment{Repo: r.world.repo, Root: r.path, Cluster: cluster, tool: tool, run: r, out: &output{taken: map[string]bool{}}}
	if r.isLive() {
		d.Repo = r.world.empty
		d.Live = true
	}
	return d
}

func (r *run) apply(out *output, depth int) {
	for _, part := range out.parts {
		part.Depth = depth
	}
	for at, object := range out.slots {
		r.count++
		if r.count > maxObjects {
			r.first.err = diag.Errorf(diag.Pos{File: r.path}, "what this deploys is over the limit of %d objects", maxObjects)
			return
		}
		a := r.objects[at]
		if a == nil {
			a = &applied{slot: at, depth: depth}
			r.objects[at] = a
		}
		if a.versions < maxVersions && !values.Equal(a.object, object) {
			a.object = object
			a.versions++
			r.queue = append(r.queue, a)
		}
	}
}

func (r *run) reconcile(a *applied) {
	controller, found := r.world.controllers[a.ref.anyName()]
	if !found {
		return
	}
	if a.depth > maxDepth {
		r.first.err = diag.Errorf(a.object.Pos(), "%s is over the limit of %d objects that deploy one another in turn", a.ref, maxDepth)
		return
	}
	d := r.deployment(a.cluster, controller.tool)
	controller.Reconcile(d, a.object)
	a.out = d.out
	depth := a.depth
	if !controller.Leaf {
		depth++
	}
	r.apply(d.out, depth)
}

// collect joins the outputs of the objects that are still applied.
func (r *run) collect() *Root {
	root := &Root{Path: r.path, Given: r.given, Implicit: r.reader.Implicit, taken: map[string]bool{}}
	done := map[slot]bool{}
	for outputs := []*output{r.first}; len(outputs) > 0; outputs = outputs[1:] {
		out := outputs[0]
		maps.Copy(root.taken, out.taken)
		root.Err = cmp.Or(root.Err, out.err)
		for _, from := range out.parts {
			to := partFor(&root.Parts, from.Cluster)
			to.Releases = append(to.Releases, from.Releases...)
			to.Refusals = append(to.Refusals, from.Refusals...)
			to.Unset = append(to.Unset, from.Unset...)
			to.Unread = append(to.Unread, from.Unread...)
			to.Unused = append(to.Unused, from.Unused...)
			to.Depth = max(to.Depth, from.Depth)
		}
		for at := range out.slots {
			a := r.objects[at]
			if done[at] || a == nil {
				continue
			}
			done[at] = true
			root.applied = append(root.applied, a)
			if a.out != nil {
				outputs = append(outputs, a.out)
			}
		}
	}
	for _, a := range root.applied {
		if r.given == nil || !slices.Contains(r.given.Objects, a.object) {
			part := partFor(&root.Parts, a.cluster)
			part.Objects = append(part.Objects, a.object)
		}
	}
	return root
}

func (r *run) lookUp(cluster string, ref Ref) []*values.Value {
	q := query{cluster, ref}
	if _, done := r.queries[q]; !done {
		r.queries[q] = r.world.answer(r.candidate, q)
	}
	return r.queries[q]
}
