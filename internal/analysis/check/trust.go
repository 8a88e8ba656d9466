package check

import "gpufleet.dev/gpufleet/internal/text/diag"

// trustRules are reported, and tested, by the chart commands. They are listed here so that they can be explained like the others.
var trustRules = []Rule{
	ofCommand("chart verify", diag.Error, "chart-archive-changed",
		"An archive that is not the pinned one was not reviewed, whatever name and version it has.",
		"fetch the source archive again, and run gpufleet chart derive on it"),
	ofCommand("chart verify", diag.Error, "chart-not-pinned",
		"A fleet or a release that names another version or digest, or upstream's repository, installs a chart with all of its rights.",
		"put in the lines that gpufleet chart derive prints"),
	ofCommand("chart verify", diag.Error, "chart-wrapper-differs",
		"Helm installs what a wrapper chart's charts folder contains, and fills that from its dependencies and its lock. Each must be the derived chart.",
		"depend on the derived chart by its exact version, and run helm dependency update"),
	ofCommand("chart verify", diag.Error, "chart-reduction-unsafe",
		"The derived operator cannot write CRDs or admission policies, or patch any pod unless its driver needs that. That is known to be enough only for the chart's own ClusterPolicy, with no GPUCluster, NVIDIADriver or cleanup hook.",
		"leave those settings at their defaults, or keep the upstream chart"),
	ofCommand("chart verify", diag.Error, "chart-roles-differ",
		"A cache, a stalled sync or an edit can leave a cluster with other roles than the reviewed chart has, whatever the fleet and the labels say.",
		"install the reviewed chart, and delete the bindings that it does not have"),
	ofCommand("chart verify", diag.Warning, "chart-not-compared",
		"Roles and policies that were not read, or for which nothing reviewed was given, may be anything.",
		"give the fleet and --fence, install helm, and apply deploy/rbac.yaml"),
	ofCommand("chart verify", diag.Error, "fence-differs",
		"A fence's grants amount to cluster-admin unless each of its policies is bound, denies, and is as it was reviewed.",
		"let an administrator apply the fence's two files again"),
	ofCommand("chart fence", diag.Error, "fence-bypass",
		"The admission policies keep a binding as it was reviewed. If that binding, or the right to sync an object, already gives a way to remove the policies or to act as another account, they do not restrict its subjects.",
		"reduce the role, or take the object out of what the actor syncs"),
	ofCommand("chart fence", diag.Warning, "fence-unpinned-admission",
		"The API server admits every change to an admission policy or webhook, so no policy can protect the content of one that the actor syncs.",
		"let an administrator apply it, and leave it out of what the actor syncs"),
}

func ofCommand(command string, severity diag.Severity, id, why, fix string) Rule {
	return Rule{ID: id, Why: why + " Only " + command + " reports it.", Fix: fix, Severity: severity, Mandatory: true, ChartOnly: true}
}
