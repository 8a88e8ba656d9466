package check

import "gpufleet.dev/gpufleet/internal/text/diag"

// planRules are reported by the package plan. They are listed here so that they can be explained like the others.
var planRules = []Rule{
	ofPlan("stranded",
		"A pod that is evicted, and that no node could take under the new resources and taints, stays Pending. apply refuses over it.",
		"change what the pod asks for, keep a node that serves it, or pass --allow-stranded to apply"),
	ofPlan("stranded-workload",
		"A CronJob, or a workload that is scaled to zero, has no pod to strand today, and fails the next time that it runs.",
		"change what its pod template asks for, or keep a node that serves it"),
	ofPlan("budget-blocks-drain",
		"apply never bypasses a PodDisruptionBudget, so one that allows no eviction blocks a node's drain until it times out.",
		"loosen the PodDisruptionBudget, or add replicas"),
	ofPlan("demand-exceeds-capacity",
		"Each pod may still fit somewhere while all of them together no longer do.",
		"move some of the workloads to another resource first"),
	ofPlan("autoscaled-in-place",
		"An autoscaler makes new nodes from a template, and they serve without their pool's labels until apply runs again.",
		"set rollout: replace, and put the labels that plan then prints into the template; or set startupTaint: true and run the controller"),
	ofPlan("template-differs",
		"A NodePool or node group would make nodes with other devices or taints than their pool's. Karpenter replaces all nodes of a NodePool whose template changes, so one that lacks only gpufleet's labels is left alone.",
		"install the render, then change the template with the file under autoscaler/ in the rendered folder"),
	ofPlan("drained-to-repair",
		"A node that does not advertise its predicted devices, and is idle or named by --nodes, is drained so that its advertiser can be restarted. If its GPUs have failed, that does not help, and the rollout stops there.",
		"cordon a node whose GPUs have failed, so that apply skips it"),
	ofPlan("driver-outdated",
		"apply gives a node's driver its turn only through the GPU Operator's upgrade controller, only if the label that holds the node is gpufleet's, and only if a drain can remove every GPU pod.",
		"turn driver.upgradePolicy.autoUpgrade on, and annotate a node that someone else holds with gpufleet.dev/driver-hold=true"),
	ofPlan("plan-incomplete",
		"A dump without pods or ResourceSlices cannot show whom a drain disturbs, or what DRA nodes publish.",
		"plan against the cluster itself, or a snapshot of it"),
}

func ofPlan(id, why, fix string) Rule {
	return Rule{ID: id, Why: why, Fix: fix, Severity: diag.Warning, Mandatory: true, PlanOnly: true}
}
