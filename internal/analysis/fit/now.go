package fit

import "fmt"

// Now is where a workload stands in the cluster as it is, with its pods, cordons and the use of its quotas.
type Now struct {
	State State `json:"state"`
	// Pod is the pod that is described, as namespace/name. It is empty for one that does not exist.
	Pod string `json:"pod,omitempty"`
	// Pods is how many of the workload's pods are in that state.
	Pods int `json:"pods"`
	// Node is the node that the pod is bound to.
	Node string `json:"node,omitempty"`
	// Reasons are what the input shows to keep it waiting. A node counts under each that applies to it.
	Reasons []Obstacle `json:"reasons"`
	// Open is how many nodes would take a Pending pod now.
	Open int `json:"open,omitempty"`
	// Remedy is the least that would let it start, if that was found. All its steps are needed.
	Remedy []Step `json:"remedy,omitempty"`
	// Unknown lists what may also keep it waiting, and is not in the input or not evaluated.
	Unknown []string `json:"unknown,omitempty"`
	// SchedulerMessage is the scheduler's own last word on the pod. A snapshot does not have it.
	SchedulerMessage string `json:"schedulerMessage,omitempty"`
}

// A State is how far a pod has come.
type State string

// The states, in the order of a pod's life.
const (
	NotCreated  State = "not-created"
	Pending     State = "pending"
	Bound       State = "bound"
	Running     State = "running"
	Terminating State = "terminating"
	Succeeded   State = "succeeded"
	Failed      State = "failed"
)

// An Obstacle is one thing that keeps a pod waiting.
type Obstacle struct {
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
	// Nodes is how many nodes it closes to the pod, and Names are the first few. Both are empty if it is not about nodes.
	Nodes int      `json:"nodes,omitempty"`
	Names []string `json:"names,omitempty"`
}

// The causes of waiting, besides OverQuota and ByQueue.
const (
	Gated          Cause = "gate"
	Suspended      Cause = "suspended"
	ByClaim        Cause = "claim"
	ByVolume       Cause = "volume"
	OtherScheduler Cause = "other-scheduler"
	Nominated      Cause = "nominated"
	NoNode         Cause = "no-node"
	Autoscaled     Cause = "autoscaler"

	Cordoned     Cause = "cordoned"
	NotReady     Cause = "not-ready"
	Tainted      Cause = "taint"
	Unhealthy    Cause = "unhealthy"
	Full         Cause = "full"
	AntiAffinity Cause = "anti-affinity"

	// Starting is the cause for a pod that has a node.
	Starting Cause = "starting"
)

// A Step is one part of a remedy.
type Step struct {
	Action  Action `json:"action"`
	Message string `json:"message"`
	// Name is the node, quota, gate, claim or node group that the step is about.
	Name string `json:"name,omitempty"`
	// Pods are those that must end, as namespace/name.
	Pods []string `json:"pods,omitempty"`
	// Resource is the key of a quota, and Amount is its new limit.
	Resource string `json:"resource,omitempty"`
	Amount   string `json:"amount,omitempty"`
}

// An Action is a kind of Step.
type Action string

// The actions.
const (
	Wait       Action = "wait"
	Uncordon   Action = "uncordon"
	RaiseQuota Action = "raise-quota"
	RemoveGate Action = "remove-gate"
	Create     Action = "create"
	Admit      Action = "admit"
	Resume     Action = "resume"
	Repair     Action = "repair"
	EndPods    Action = "end-pods"
	Apply      Action = "apply"
)

func stepf(action Action, name, format string, args ...any) Step {
	return Step{Action: action, Name: name, Message: fmt.Sprintf(format, args...)}
}

// A hold is an Obstacle with the step that removes it. The step's Action is empty if there is none.
type hold struct {
	Obstacle
	step Step
}

func holdf(cause Cause, step Step, format string, args ...any) hold {
	return hold{Obstacle{Cause: cause, Message: fmt.Sprintf(format, args...)}, step}
}

// add records holds. A remedy must remove them all, so it reports whether each has a step.
func (n *Now) add(holds []hold) (removable bool) {
	removable = true
	for _, h := range holds {
		n.Reasons = append(n.Reasons, h.Obstacle)
		n.Remedy = append(n.Remedy, h.step)
		removable = removable && h.step.Action != ""
	}
	return removable
}
