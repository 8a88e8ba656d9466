package osmo

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
)

// task evaluates one task in OSMO's order: the platform, the static rules, the permissions, the nodes.
func (g *Gate) task(task Task) WorkflowResult {
	name := cmp.Or(task.Platform, g.pool.defaultPlatform)
	i := slices.IndexFunc(g.pool.platforms, func(p *platform) bool { return p.name == name || p.everywhere })
	switch {
	case name == "":
		return refusal(Resource, "it names no platform, and pool %s has no default", g.pool.Name)
	case i < 0:
		return refusal(Resource, "pool %s has no platform %s", g.pool.Name, name)
	}
	e := newEvaluation(g.pool.platforms[i], g.requestOf(task).variables(), true)
	if violated := e.firstViolation(nil); violated != nil {
		v := WorkflowResult{Code: User, Reasons: []Reason{{Message: violated.message, Pos: violated.rule.pos}}}
		if violated.broken {
			v.Code = Usage
		}
		for _, s := range g.forTasks[i] {
			v.Reasons[0].Nodes += len(s.names)
		}
		return v
	}
	if code, message := g.pool.forbids(e.platform, task); message != "" {
		return refusal(code, "%s", message)
	}
	if len(g.forTasks[i]) == 0 {
		if slices.ContainsFunc(e.rules, func(r *Rule) bool { return !r.isStatic() }) {
			return refusal(Resource, "platform %s of pool %s has no nodes", name, g.pool.Name)
		}
		return WorkflowResult{Fits: true}
	}
	return e.overNodes(g.forTasks[i], task.NodesExcluded)
}

// requestOf returns a task's request. As in OSMO, an amount of zero counts as left out.
func (g *Gate) requestOf(task Task) request {
	r := request{memory: task.Memory, storage: task.Storage, cache: task.CacheSize, excluded: task.NodesExcluded}
	if task.CPU != 0 {
		r.cpu = float64(task.CPU)
	}
	if task.GPU != 0 {
		r.gpu = task.GPU
		r.class = cmp.Or(g.classes[gpu.Resource], gpu.Resource)
	}
	return r
}

// forbids says why the task's privileges, host network, mounts or topology keys are not allowed, or returns "".
func (p *Pool) forbids(on *platform, task Task) (Code, string) {
	switch {
	case on.everywhere:
		return "", ""
	case task.Privileged && !on.privileged:
		return Resource, "platform " + on.name + " allows no privileged task"
	case task.HostNetwork && !on.hostNetwork:
		return Resource, "platform " + on.name + " does not allow the host's network"
	}
	for _, mount := range task.Mounts {
		if source, _, _ := strings.Cut(mount, ":"); !slices.Contains(on.mounts, source) {
			return Resource, "platform " + on.name + " does not allow mounting " + source
		}
	}
	for _, key := range task.TopologyKeys {
		if !slices.Contains(p.topologyKeys, key) {
			return Usage, "pool " + p.Name + " has no topology key " + key
		}
	}
	return "", ""
}

func (e *evaluation) overNodes(shapes []*shape, excluded []string) WorkflowResult {
	var v WorkflowResult
	index := map[string]int{}
	code := Resource
	refuse := func(r Reason) {
		if i, seen := index[r.Message]; seen {
			v.Reasons[i].Nodes += r.Nodes
		} else {
			index[r.Message] = len(v.Reasons)
			v.Reasons = append(v.Reasons, r)
		}
	}
	excluded = slices.Compact(slices.Sorted(slices.Values(excluded)))
	for _, s := range shapes {
		nodes := len(s.names)
		for _, name := range excluded {
			if s.names[name] {
				nodes--
				refuse(Reason{Message: "excluded by nodesExcluded", Nodes: 1})
			}
		}
		if nodes == 0 && !s.planned {
			continue
		}
		violated := e.firstViolation(s)
		if violated == nil {
			v.Fits = true
			v.Nodes += nodes
			continue
		}
		refuse(Reason{Message: violated.message, Nodes: nodes, Pos: violated.rule.pos})
		if violated.broken {
			code = Usage
		}
	}
	if !v.Fits {
		v.Code = code
	}
	slices.SortStableFunc(v.Reasons, func(a, b Reason) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Message, b.Message))
	})
	return v
}
