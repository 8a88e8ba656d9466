package check

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

var queueRules = []Rule{{
	ID: "queue-invalid", Severity: diag.Error,
	Why:   "The API server, or Kueue's webhook, refuses a queue with a misspelt key, a value of the wrong type, a limit on borrowing without a cohort, a resource or a flavor in two groups, or a flavor that does not list its group's resources in their order. gpufleet treats such an object as unknown.",
	Fix:   "correct the manifest",
	check: invalidQueues,
}, {
	ID: "queue-inactive", Severity: diag.Error,
	Why:   "A ClusterQueue admits nothing if any one of its flavors, admission checks or topologies is missing, or if it has no namespaceSelector. Nor does a LocalQueue whose ClusterQueue is missing.",
	Fix:   "create what is missing, or correct the queue",
	check: allOf(inactiveQueues, misspeltReferences),
}, {
	ID: "queue-quota-unserved", Severity: diag.Error,
	Why:   "Kueue admits against quota, and without a topology it never looks at a node. Where a flavor's nodes lack the GPUs that its quota promises, admitted pods stay Pending and hold that quota.",
	Fix:   "correct the flavor's nodeLabels or the quota; gpufleet show lists what the nodes offer",
	check: unservedQuota,
}, {
	ID: "queue-resource-uncovered", Severity: diag.Warning,
	Why:   "Kueue admits no workload that requests a resource which its ClusterQueue does not cover. MIG and sharing give GPUs new resource names.",
	Fix:   "add the resource to coveredResources, and to each flavor of that group",
	check: uncoveredResources,
}, {
	ID: "flavor-taint-unlisted", Severity: diag.Warning,
	Why:   "Kueue knows only the taints that a ResourceFlavor lists. It admits a pod that does not tolerate the nodes' real taints, which then stays Pending and holds quota.",
	Fix:   "add it to the flavor's tolerations, to open the nodes to its queues, or to its nodeTaints, to admit only pods that tolerate it",
	check: unlistedTaints,
}, {
	ID: "kai-gpus-unusable", Severity: diag.Warning,
	Why:   "KAI gives out no whole GPU on a node that has MIG devices under the strategy mixed, no share of a GPU that DRA serves, and nothing in a node pool that has no SchedulingShard.",
	Fix:   "keep such nodes for another scheduler, or change them",
	check: allOf(wholeGPUsBesideMIG, sharesUnderDRA, poolsWithoutShard),
}, {
	ID: "volcano-dual-advertiser", Severity: diag.Error,
	Why:   "Volcano's own device plugins advertise a node's GPUs as volcano.sh resources. Beside NVIDIA's plugin or DRA driver, each GPU is handed out twice.",
	Fix:   "keep one of the two off these nodes; the label nvidia.com/gpu.deploy.device-plugin=false stops the operator's plugin",
	check: volcanoAdvertises,
}}

// neverAdmitted reports the workloads that a queue refuses. It refuses the pod sets of an object together.
func neverAdmitted(s *Subject, report Reporter) {
	type refusal struct {
		object *site.Object
		why    string
	}
	reported := map[refusal]bool{}
	for _, e := range s.workloads() {
		if e.Fits || e.Cause() != fit.ByQueue {
			continue
		}
		key := refusal{e.workload.Object, e.Why()}
		if key.object != nil && reported[key] {
			continue
		}
		reported[key] = true
		notes := []diag.Note{diag.Notef(e.Pos, "%s", e)}
		for _, r := range e.Reasons {
			if !r.Pos.IsDefault() {
				notes = append(notes, diag.Notef(r.Pos, "%s", r.Message))
			}
		}
		report.Citing(notes...).Reportf(errorIf(!e.exists), "%s %s: %s", e, e.Refusal(), key.why)
	}
}

func invalidQueues(s *Subject, report Reporter) {
	for _, problem := range s.Site.Queues.Invalid {
		report.At(problem.Pos).Errorf("%s", problem.Message)
	}
}

// queueSeverity is Error for a proven problem, unless the queue is the cluster's and the input proposes a
// change to the GPUs. Queues are changed apart from those, and one of the two must go first.
func (s *Subject) queueSeverity(proven bool, o site.QueueObject) diag.Severity {
	return errorIf(proven && (!o.Live || s.Observed == s.Allocation))
}

func inactiveQueues(s *Subject, report Reporter) {
	k := s.Site.Queues.Kueue
	if k == nil {
		return
	}
	for _, q := range sortedValues(k.ClusterQueues.ByName) {
		problems := q.Inactive
		if q.Namespaces == nil {
			problems = append(slices.Clip(problems), queue.SelectsNoNamespace(q))
		}
		for _, problem := range problems {
			// A member of a cohort may select no namespace on purpose, and only lend its quota.
			lends := q.Namespaces == nil && q.Cohort != "" && !slices.Contains(q.Inactive, problem)
			if !lends {
				report.At(problem.Pos).Reportf(s.queueSeverity(true, q.QueueObject), "%s", problem.Message)
			}
		}
	}
	for name, local := range k.LocalQueues.ByName {
		if _, exists := k.ClusterQueues.Find(local.ClusterQueue.Value); exists == site.No {
			report.At(local.ClusterQueue.Pos).Reportf(s.queueSeverity(true, local.QueueObject),
				"LocalQueue %s leads to ClusterQueue %s, which does not exist", name, local.ClusterQueue.Value)
		}
	}
}

// misspeltReferences warns of a name that was not given, if it is close to that of an object which nothing uses.
func misspeltReferences(s *Subject, report Reporter) {
	k := s.Site.Queues.Kueue
	if k == nil {
		return
	}
	var toFlavors, toQueues []site.Fact[string]
	for _, q := range sortedValues(k.ClusterQueues.ByName) {
		for _, g := range q.Groups {
			for _, f := range g.Flavors {
				toFlavors = append(toFlavors, site.Given(f.Flavor, "", f.Pos))
			}
		}
	}
	for _, local := range k.LocalQueues.ByName {
		toQueues = append(toQueues, local.ClusterQueue)
	}
	warnOfTypos("ResourceFlavor", toFlavors, k.Flavors, report)
	warnOfTypos("ClusterQueue", toQueues, k.ClusterQueues, report)
}

func warnOfTypos[V any](kind string, references []site.Fact[string], given site.Listed[string, V], report Reporter) {
	unused := maps.Clone(given.ByName)
	for _, r := range references {
		delete(unused, r.Value)
	}
	names := slices.Sorted(maps.Keys(unused))
	for _, r := range references {
		if _, exists := given.Find(r.Value); exists != site.Unknown {
			continue
		}
		if nearest, typo := diag.Nearest(r.Value, names); typo {
			report.At(r.Pos).Fixf("write %s, or give the other too", nearest).Warnf("%s %s was not given, and nothing uses %s, which was", kind, r.Value, nearest)
		}
	}
}

func sortedValues[V any](byName map[string]*V) []*V {
	all := make([]*V, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, byName[name])
	}
	return all
}

func wholeGPUsBesideMIG(s *Subject, report Reporter) {
	if s.Site.Queues.KAI == nil {
		return
	}
	overridden := map[string]bool{}
	for _, n := range s.Site.Nodes {
		if value, has := n.Labels[queue.LabelMIGEnabled]; has {
			enabled, _ := strconv.ParseBool(value) // KAI takes any other text as false.
			overridden[n.Name] = !enabled
		}
	}
	for _, n := range s.completeNodes() {
		resources := n.Resources()
		hasMIG := slices.ContainsFunc(n.Devices, func(d allocation.Device) bool { return d.Profile != "" && !slices.Contains(d.Resources, gpu.Resource) })
		names := slices.DeleteFunc(slices.Clone(n.Names), func(name string) bool { return overridden[name] })
		if n.Advertiser == site.DRA || !hasMIG || resources[gpu.Resource] == 0 || len(names) == 0 && len(n.Names) > 0 {
			continue
		}
		report.On(n).OnNodes(names...).Fixf("partition all of a node's GPUs or none, or leave the whole ones to another scheduler").
			Warnf("would lose %d of %s to KAI, which gives out only MIG devices on a node that has any", resources[gpu.Resource], gpu.Resource)
	}
}

func sharesUnderDRA(s *Subject, report Reporter) {
	if !slices.ContainsFunc(s.Nodes, func(n *allocation.Node) bool { return n.Advertiser == site.DRA }) {
		return
	}
	for _, p := range s.Site.Cluster.Pods {
		if p.Spec.SchedulerName != queue.KAIScheduler || site.Finished(p) || !site.SharesGPU(&corev1.PodTemplateSpec{ObjectMeta: p.ObjectMeta, Spec: p.Spec}) {
			continue
		}
		if n := s.Node(p.Spec.NodeName); n != nil && n.Advertiser == site.DRA {
			report.On(n).OnNodes(p.Spec.NodeName).Fixf("keep the device plugin on the nodes whose GPUs KAI shares").
				Warnf("would no longer take the pods with gpu-fraction or gpu-memory that run there, since KAI shares no GPU that DRA serves")
		}
	}
}

func poolsWithoutShard(s *Subject, report Reporter) {
	k := s.Site.Queues.KAI
	if k == nil {
		return
	}
	report = report.Fixf("create a SchedulingShard with that partitionLabelValue, or remove the label")
	for _, n := range s.Site.Nodes {
		if pool := n.Labels[queue.LabelNodePool]; pool != "" && n.HasGPU() && queue.HasShard(k, pool) == site.No {
			report.At(n.Pos).OnNodes(n.Name).Warnf("may get no pod from KAI, since no SchedulingShard takes the label %s=%s", queue.LabelNodePool, pool)
		}
	}
	for _, q := range sortedValues(k.Queues.ByName) {
		if pool := q.NodePool.Value; pool != "" && len(q.Children) == 0 && queue.HasShard(k, pool) == site.No {
			report.At(q.NodePool.Pos).Warnf("KAI may never serve %s, since no SchedulingShard takes the label %s=%s", q, queue.LabelNodePool, pool)
		}
	}
}

func volcanoAdvertises(s *Subject, report Reporter) {
	for _, seen := range s.Site.Nodes {
		i := slices.IndexFunc(queue.VolcanoResources, func(name corev1.ResourceName) bool {
			amount := seen.Status.Allocatable[name]
			return amount.Sign() > 0
		})
		n := s.Node(seen.Name)
		if i < 0 || n == nil {
			continue
		}
		for _, c := range n.Candidates {
			if c.Runs == site.Yes {
				note := diag.Notef(seen.Pos, "the node has %s in its allocatable", queue.VolcanoResources[i])
				report.On(n).OnNodes(seen.Name).Citing(note, c.Why).
					Reportf(errorIf(len(n.Devices) > 0), "would hand out each GPU twice, once as Volcano's %s", queue.VolcanoResources[i])
				break
			}
		}
	}
}
