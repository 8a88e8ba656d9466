package fit

import (
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// KindWorkflow is the Kind of a Result for an OSMO workflow.
const KindWorkflow = "Workflow"

// EvaluateWorkflow returns the verdict that OSMO would give under the gate's rules. If gate
// is nil, each task is evaluated as the pod that it becomes.
func (c *Cluster) EvaluateWorkflow(w *osmo.Workflow, gate *osmo.Gate) Result {
	r := Result{Name: w.Name, Kind: KindWorkflow, Pos: w.Pos, Verdict: c.tasksAsPods(w)}
	if gate == nil {
		return r
	}
	asPods := r.Verdict
	ruled := gate.Workflow(w)
	r.Verdict = Verdict{Fits: ruled.Fits, Nodes: ruled.Nodes, Task: ruled.Task, Reasons: []Reason{}}
	for _, reason := range ruled.Reasons {
		r.Reasons = append(r.Reasons, Reason{Message: reason.Message, Nodes: reason.Nodes, Cause: ByRule, Pos: reason.Pos})
	}
	if !ruled.Fits {
		r.Nearest = fewerGPUsForTask(w, ruled.Task, gate)
	} else if !asPods.Fits {
		r.Nodes = 0
		r.Warnings = []string{"passes the rules, and no node could take its task " + asPods.Task + ": " + asPods.Why()}
	}
	return r
}

// tasksAsPods returns the verdict on the first task that is refused, or else on the task that fits the fewest nodes.
func (c *Cluster) tasksAsPods(w *osmo.Workflow) Verdict {
	fewest := Verdict{Fits: true, Reasons: []Reason{}}
	for i, task := range w.Tasks {
		v := c.Evaluate("", podOf(task))
		if !v.Fits {
			v.Task = task.Name
			return v
		}
		if i == 0 || v.Nodes < fewest.Nodes {
			fewest = v
		}
	}
	return fewest
}

// taskSize matches an OSMO size, in which every unit is binary.
var taskSize = regexp.MustCompile(`^([\d.]+)(?:([KMGT])(?:iB?)?|B)$`)

// podOf returns the pod that a task becomes. It tolerates every taint, since the platform's pod template decides the tolerations.
func podOf(task osmo.Task) *corev1.PodSpec {
	limits := corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(task.CPU), resource.DecimalSI)}
	if task.GPU > 0 {
		limits[gpu.Resource] = *resource.NewQuantity(int64(task.GPU), resource.DecimalSI)
	}
	for name, text := range map[corev1.ResourceName]string{corev1.ResourceMemory: task.Memory, corev1.ResourceEphemeralStorage: task.Storage} {
		if match := taskSize.FindStringSubmatch(text); match != nil {
			if match[2] != "" {
				match[2] += "i"
			}
			limits[name], _ = resource.ParseQuantity(match[1] + match[2]) // An invalid quantity is 0, which never refuses.
		}
	}
	var others corev1.NodeSelectorTerm
	for _, name := range task.NodesExcluded {
		others.MatchFields = append(others.MatchFields,
			corev1.NodeSelectorRequirement{Key: site.NameLabel, Operator: corev1.NodeSelectorOpNotIn, Values: []string{name}})
	}
	spec := &corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: limits}}}, Tolerations: anyTaint()}
	if len(task.NodesExcluded) > 0 {
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{others}},
		}}
	}
	return spec
}

// fewerGPUsForTask suggests the most GPUs with which the gate accepts the named task, or returns "".
func fewerGPUsForTask(w *osmo.Workflow, name string, gate *osmo.Gate) string {
	i := slices.IndexFunc(w.Tasks, func(t osmo.Task) bool { return t.Name == name })
	if i < 0 {
		return ""
	}
	fewer := *w
	fewer.Tasks = slices.Clone(w.Tasks)
	for count := min(w.Tasks[i].GPU-1, maxTries); count > 0; count-- {
		fewer.Tasks[i].GPU = count
		if gate.Workflow(&fewer).Fits {
			return fmt.Sprintf("give task %s gpu: %d in place of %d", name, count, w.Tasks[i].GPU)
		}
	}
	return ""
}
