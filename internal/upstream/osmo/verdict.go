package osmo

import (
	"fmt"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A WorkflowResult is OSMO's answer to a workflow.
type WorkflowResult struct {
	Fits bool
	// Nodes counts the nodes that can run the most constrained task.
	Nodes int
	// Reasons say why that task is refused or kept off the other nodes, the commonest first.
	Reasons []Reason
	// Task names the first task that is refused, and Code is the class of the refusal.
	Task string
	Code Code
}

// A Reason is the first thing that keeps a task off some nodes.
type Reason struct {
	Message string
	Nodes   int
	// Pos is the position of the rule, if a rule gave the reason.
	Pos diag.Pos
}

// A Code is OSMO's name for a class of refusals.
type Code string

// The codes.
const (
	// User is a static rule that fails.
	User Code = "USER"
	// Resource is a platform that does not exist, or has no node for the task.
	Resource Code = "RESOURCE"
	// Usage is a rule that cannot be evaluated, or a request that the pool does not allow.
	Usage Code = "USAGE"
)

// Workflow evaluates each task by itself, and stops at the first that is refused.
func (g *Gate) Workflow(w *Workflow) WorkflowResult {
	if v, refused := g.overGuarantee(w); refused {
		return v
	}
	fewest := WorkflowResult{Fits: true}
	evaluated := map[string]bool{}
	for i, task := range w.Tasks {
		key := task.key()
		if evaluated[key] {
			continue
		}
		evaluated[key] = true
		v := g.task(task)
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

func refusal(code Code, format string, args ...any) WorkflowResult {
	return WorkflowResult{Code: code, Reasons: []Reason{{Message: fmt.Sprintf(format, args...)}}}
}

func (g *Gate) overGuarantee(w *Workflow) (WorkflowResult, bool) {
	if w.LowPriority || g.pool.guarantee < 0 {
		return WorkflowResult{}, false
	}
	gpus := map[string]int{}
	for _, task := range w.Tasks {
		gpus[task.Group] += task.GPU
	}
	for _, task := range w.Tasks {
		if gpus[task.Group] > g.pool.guarantee {
			v := refusal(Usage, "group %s asks for %s and pool %s guarantees %d; more than that needs LOW priority",
				task.Group, diag.Count(gpus[task.Group], "GPU"), g.pool.Name, g.pool.guarantee)
			v.Task = task.Name
			return v, true
		}
	}
	return WorkflowResult{}, false
}
