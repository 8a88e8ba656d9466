package analysis

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// This file evaluates nodes one by one, for a Result of Predict that has a fleet and only some of the cluster's nodes.

// A Reason is why a node is not as its fleet says. It is the reason of a Node condition and of an Event.
type Reason string

// The reasons that the evaluation can show.
const (
	NoPool        Reason = "NoPool"
	SeveralPools  Reason = "SeveralPools"
	WrongHardware Reason = "WrongHardware"
	MissingGPU    Reason = "MissingGPU"
	NotInstalled  Reason = "NotInstalled"
	Unpredictable Reason = "Unpredictable"
	Drifted       Reason = "Drifted"
)

// A Problem is a Reason with its message. The zero value is no problem.
type Problem struct {
	Reason  Reason
	Message string
}

// A Verdict is the evaluation of one node.
type Verdict struct {
	// Pool is empty for a node in no pool.
	Pool string
	// Arrival is the target of a node that joins, and is valid only if there is no Problem.
	Arrival rollout.Arrival
	Problem Problem
	// Tentative is set if the Problem may pass by itself, as the node's components start.
	Tentative bool
}

// WrongCluster returns an error if the fleet is tied to another cluster than the observed one, or that cannot be told.
func (r *Result) WrongCluster() error {
	if r.Observed == nil || r.Observed.Site.Cluster.UID == "" {
		return errors.New("the UID of the Namespace kube-system cannot be read, so this may be another cluster")
	}
	if findings := check.WrongCluster(r.nodeSubject()); len(findings) > 0 {
		return fmt.Errorf("%s: %s; %s", findings[0].Rule, findings[0].Message, findings[0].Fix)
	}
	return nil
}

func (r *Result) nodeSubject() *check.Subject {
	return &check.Subject{Allocation: r.Proposed, Observed: r.Observed, Fleet: r.Fleet, Output: r.Output}
}

// AsArriving returns the part of a node that joins on which its target depends. What the node advertises is
// left out, so that it cannot become its own prediction. Until feature discovery has run, the startup taint stands for a GPU.
func AsArriving(n *corev1.Node) *corev1.Node {
	part := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, UID: n.UID, Labels: make(map[string]string, len(n.Labels)), Annotations: maps.Clone(n.Annotations)},
		Spec:       n.Spec, Status: corev1.NodeStatus{NodeInfo: n.Status.NodeInfo},
	}
	delete(part.Annotations, site.AnnotationJournal)
	for key, value := range n.Labels {
		deploys := strings.HasPrefix(key, site.LabelDeployPrefix) && (value == "true" || strings.HasPrefix(value, "paused-"))
		if key != site.LabelMIGState && (!deploys || key == site.LabelDeployPlugin) {
			part.Labels[key] = value
		}
	}
	if n.Labels[site.LabelOSID] == "" {
		part.Labels[site.LabelPCIPresent] = "true"
	}
	if _, managed := cloud.GKEGPUs(n.Labels); managed {
		part.Status.Capacity = n.Status.Capacity // Nothing else counts the GPUs there.
	}
	return part
}

// Arrivals returns the Verdict on each node as one that joins. The nodes must be those that AsArriving returns.
func (r *Result) Arrivals() map[string]Verdict {
	subject := r.nodeSubject()
	misfits := r.misfits(subject)
	unserved := check.ErrorsByNode(subject, "pool-not-served", r.Ignore)
	arrivals := plan.Arrivals(r.Observed, r.Proposed, plan.Options{Measurements: r.Documents.Measurements})
	verdicts := map[string]Verdict{}
	for _, n := range r.Observed.Site.Nodes {
		v := Verdict{Pool: r.poolNameOf(n.Name)}
		undiscovered := r.undiscovered(n)
		a := arrivals[n.Name]
		switch {
		case !n.HasGPU():
			v.Problem = Problem{MissingGPU, "Node Feature Discovery has found no NVIDIA GPU on the node"}
		case misfits[n.Name].Reason != "":
			v.Problem = misfits[n.Name]
		case a == nil && undiscovered != "":
			v.Problem = Problem{NoPool, "no pool of the fleet selects the node, which still waits for " + undiscovered}
			v.Tentative = true
		case a == nil:
			v.Problem = Problem{NoPool, "no pool of the fleet selects the node"}
		case a.Refusal != nil && a.Refusal.Check == plan.CheckTarget, a.Refusal == nil && rollout.Within(a.Devices, site.Advertised{}):
			v.Problem = Problem{Unpredictable, "the node's devices cannot be predicted: it waits for " + cmp.Or(r.blockingTaint(n.Name), undiscovered, "a label that shows its GPUs")}
			v.Tentative = true
		case a.Refusal != nil:
			v.Problem = Problem{NotInstalled, a.Refusal.Message + "; " + a.Refusal.Fix}
		case unserved[n.Name] != "":
			v.Problem = Problem{NotInstalled, unserved[n.Name]}
		default:
			v.Arrival = a.Arrival
			v.Arrival.Undiscovered = undiscovered
		}
		verdicts[n.Name] = v
	}
	return verdicts
}

// undiscovered says what has yet to name the node's GPUs, or returns "" if that is done or nothing will.
func (r *Result) undiscovered(n *site.Node) string {
	today := r.Observed.Node(n.Name)
	switch {
	case today == nil || today.Hardware.Reported != "" || !discoversGPUs(r.Observed.Site, today):
		return ""
	case n.Labels[site.LabelGPUPresent] == "":
		return "Node Feature Discovery and the GPU Operator to label the node (their pods must tolerate the startup taint)"
	}
	return "GPU Feature Discovery to label the node"
}

// blockingTaint names a taint that keeps the operator's DaemonSets off the node, or returns "". It completes "waits for ...".
func (r *Result) blockingTaint(node string) string {
	op := r.Proposed.Site.Operator
	will := r.Proposed.Node(node)
	if op == nil || will == nil {
		return ""
	}
	if taints := op.Operands.Untolerated(will.Taints); len(taints) > 0 {
		return "the taint " + taints[0].ToString() + " to be removed, or listed in its pool's taints so that the GPU Operator's pods tolerate it"
	}
	return ""
}

// discoversGPUs reports whether the operator runs GPU Feature Discovery on the node.
func discoversGPUs(s *site.Site, n *allocation.Node) bool {
	enabled := slices.ContainsFunc(s.Plugins, func(p *site.Plugin) bool { return site.On(p.FeatureDiscovery) == site.Yes })
	return enabled && s.Operator != nil && n.RunsDaemonSet(s.Operator.Operands.Selecting(site.LabelDeployPrefix+"gpu-feature-discovery", "true")) == site.Yes
}

func (r *Result) poolNameOf(node string) string {
	if will := r.Proposed.Node(node); will != nil && will.Pool != nil {
		return will.Pool.Name
	}
	return ""
}

// misfits returns the nodes that no change of labels can make what their pool says.
func (r *Result) misfits(subject *check.Subject) map[string]Problem {
	misfits := map[string]Problem{}
	add := func(reason Reason, rule string) {
		for node, message := range check.ErrorsByNode(subject, rule, r.Ignore) {
			misfits[node] = Problem{reason, strings.Replace(message, "would be", "the node is", 1)}
		}
	}
	add(WrongHardware, "pool-platform-differs")
	add(WrongHardware, "pool-hardware-differs")
	for _, n := range r.Observed.Site.Nodes {
		if what := missingGPUs(n, r.Proposed.Node(n.Name)); what != "" {
			misfits[n.Name] = Problem{MissingGPU, what + ": run nvidia-smi on the node"}
		}
	}
	add(SeveralPools, "pool-overlap")
	return misfits
}

// missingGPUs says how the node has fewer GPUs than its instance type, or else than the next size of its pool.
// Unlike allocation.Losses it asks no other node, since few of them are in the Result.
func missingGPUs(n *site.Node, will *allocation.Node) string {
	if will == nil || will.Pool == nil || will.Hardware.Contradicts(will.Pool) {
		return ""
	}
	return allocation.Shortfall(will, max(allocation.BuiltWith(n, will.Pool), will.Pool.GPUs.AtLeast(will.Hardware.GPUs)))
}

// Drifts returns the Verdict on each node as one that is open to work.
func (r *Result) Drifts() (map[string]Verdict, error) {
	p, err := plan.New(r.Observed, r.Proposed, nil, plan.Options{Measurements: r.Documents.Measurements})
	if err != nil {
		return nil, err
	}
	differences := p.DriftByNode()
	misfits := r.misfits(r.nodeSubject())
	verdicts := map[string]Verdict{}
	for _, n := range r.Observed.Site.Nodes {
		v := Verdict{Pool: r.poolNameOf(n.Name)}
		if misfit, has := misfits[n.Name]; has {
			v.Problem = Problem{Drifted, misfit.Message}
		} else if d, has := differences[n.Name]; has {
			v.Problem = Problem{Drifted, "the node is " + d.How}
			// GPU Feature Discovery takes its labels with it while it restarts.
			v.Tentative = d.OnlyDevices || v.Pool == "" && r.undiscovered(n) != ""
		}
		verdicts[n.Name] = v
	}
	return verdicts, nil
}
