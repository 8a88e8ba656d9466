package osmo

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Pod is what the rules see of a Kubernetes pod.
type Pod struct {
	// Requests are what the scheduler reserves for the pod.
	Requests corev1.ResourceList
	// Claimed counts the GPU devices that the pod's ResourceClaims ask for, by DeviceClass.
	Claimed map[string]int
}

// A Result is the outcome of the rules for one pod. It is not safe for concurrent use.
//
// A pod names no platform, so a node admits it if any platform that the node
// belongs to does. A node outside the pool has no rules of its own.
type Result struct {
	gate *Gate
	// evaluations has, for each platform, one trial for each class that the pod asks for.
	evaluations [][]*evaluation
	// static is each platform's refusal by a static rule, or "". onShape caches the results of On.
	static    []string
	onShape   map[int]string
	refusal   string
	undecided map[string]bool
}

// Pod applies the static rules, which read nothing of a node, to a pod. Result.On applies the others.
func (g *Gate) Pod(p Pod) *Result {
	r := &Result{gate: g, onShape: map[int]string{}, undecided: map[string]bool{}}
	requests := g.requestsOf(p)
	poolWide := true
	for _, platform := range g.pool.platforms {
		evaluations := make([]*evaluation, len(requests))
		for i, asked := range requests {
			evaluations[i] = newEvaluation(platform, asked, false)
		}
		message, rule := r.firstViolation(evaluations, nil)
		r.evaluations = append(r.evaluations, evaluations)
		r.static = append(r.static, message)
		poolWide = poolWide && message != "" && rule < platform.common
	}
	if poolWide {
		r.refusal = r.static[0]
	}
	return r
}

// Refusal returns the message of a static rule of the whole pool that refuses the pod, or "".
func (r *Result) Refusal() string { return r.refusal }

// On returns the message of the rule that keeps the pod off the nodes of a shape, or "".
func (r *Result) On(shape int) string {
	message, known := r.onShape[shape]
	if !known {
		message = cmp.Or(r.refusal, r.on(r.gate.forPods[shape]))
		r.onShape[shape] = message
	}
	return message
}

func (r *Result) on(node *shape) (first string) {
	for _, p := range node.platforms {
		message := r.static[p]
		if message == "" {
			message, _ = r.firstViolation(r.evaluations[p], node)
		}
		if message == "" {
			return ""
		}
		first = cmp.Or(first, message)
	}
	return first
}

// Undecided returns a message for each rule so far that could not be evaluated. Such a rule refuses no pod.
func (r *Result) Undecided() []string { return slices.Sorted(maps.Keys(r.undecided)) }

// firstViolation returns the message and index of the first rule that refuses the pod. It
// evaluates the static rules if node is nil, and otherwise the node rules.
func (r *Result) firstViolation(evaluations []*evaluation, node *shape) (string, int) {
	for i, rule := range evaluations[0].rules {
		if rule.isStatic() != (node == nil) {
			continue
		}
		for _, e := range evaluations {
			v := e.try(i, node)
			if v == nil {
				continue
			}
			if !v.broken {
				return v.message, i
			}
			r.undecided[v.message] = true
		}
	}
	return "", 0
}

// requestsOf returns a pod's variables once for each class that it asks for, so that every class is checked.
func (g *Gate) requestsOf(p Pod) []variables {
	var classes []string
	devices := 0
	for class, count := range p.Claimed {
		classes = append(classes, class)
		devices += count
	}
	for name, count := range p.Requests {
		if class := g.classes[string(name)]; count.Sign() > 0 && (class != "" || site.IsPluginResource(string(name))) {
			classes = append(classes, cmp.Or(class, string(name)))
			devices += int(count.Value())
		}
	}
	asked := request{gpu: devices, memory: sizeText(p.Requests.Memory().Value()), storage: sizeText(p.Requests.StorageEphemeral().Value())}
	if milli := p.Requests.Cpu().MilliValue(); milli > 0 {
		asked.cpu = float64(milli) / 1000
	}
	if len(classes) == 0 {
		return []variables{asked.variables()}
	}
	slices.Sort(classes)
	var all []variables
	for _, class := range slices.Compact(classes) {
		asked.class = class
		all = append(all, asked.variables())
	}
	return all
}

// sizeText writes bytes in the largest unit that divides them. A pod's own
// spelling would be misread: 3G is decimal to Kubernetes, and binary to a rule.
func sizeText(bytes int64) string {
	if bytes <= 0 {
		return ""
	}
	for _, unit := range []string{"Ti", "Gi", "Mi", "Ki"} {
		if bytes%(1<<units[unit]) == 0 {
			return strconv.FormatInt(bytes>>units[unit], 10) + unit
		}
	}
	return strconv.FormatInt(bytes, 10) + "B"
}
