package check

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/chain"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// reportedRules pass on what the cluster itself says is wrong.
var reportedRules = []Rule{{
	ID: "operator-failing", Severity: diag.Warning,
	Why:   "When the operator cannot reconcile its ClusterPolicy, it leaves the reason in a condition, and deploys nothing past that point.",
	Fix:   "fix what the message names; the operator's log has more",
	check: operatorFailing,
}, {
	ID: "container-start-fails", Severity: diag.Warning,
	Why:   "A node can advertise its GPUs and still fail to start the containers that get them, as after a driver upgrade without a reboot. Only those pods' statuses show it.",
	Fix:   "run the kubectl command of the finding",
	check: containerStartFails,
}, {
	ID: "instance-lacks-gpus", Severity: diag.Warning,
	Why:   "A cloud's instance type has a fixed number of GPUs. A node that counts fewer has a GPU that failed, or that its kernel or driver does not see.",
	Fix:   "compare nvidia-smi with lspci on the node, and look for NVRM in its kernel log",
	check: eachObserved(instanceLacksGPUs),
}}

func operatorFailing(s *Subject, report Reporter) {
	if s.Observed == nil || s.Observed.Site.Operator == nil {
		return
	}
	if failure := s.Observed.Site.Operator.Failure; failure.Message != "" {
		report.At(failure.Pos).Warnf("the operator cannot reconcile its ClusterPolicy: %s", chain.Excerpt(failure.Message))
	}
}

func containerStartFails(s *Subject, report Reporter) {
	if s.Observed == nil {
		return
	}
	for _, r := range chain.Refusals(s.Observed.Site) {
		cited := report.OnNodes(r.Node).Citing(r.Evidence).Fixf("%s; run %s", r.Fix, r.Command)
		if n := s.Observed.Node(r.Node); n != nil {
			cited = cited.At(n.Pos())
		}
		cited.Warnf("GPU containers do not start, probably because %s", r.Cause)
	}
}

func instanceLacksGPUs(o observation, n *allocation.Node, _ bool, report Reporter) {
	instanceType := cmp.Or(n.Seen.Labels[corev1.LabelInstanceTypeStable], n.Seen.Labels[corev1.LabelInstanceType])
	has := n.Hardware.GPUs
	if has == 0 && len(n.Advertised.Plugin) == 1 && n.Plugin() != nil && !n.Plugin().SomeGPUs {
		has = n.Advertised.Plugin[gpu.Resource] // MIG devices and replicas only add to this count.
	}
	// The rule gpu-lost reports the nodes of a pool.
	report = report.OnNodes(slices.DeleteFunc(slices.Clone(report.nodes), func(name string) bool { return o.losses[name].Evidence.Message != "" })...)
	if want := cloud.GPUsOf(instanceType); has > 0 && has < want && len(report.nodes) > 0 {
		report.Warnf("the instance type %s has %d GPUs, and the node shows %d", instanceType, want, has)
	}
}
