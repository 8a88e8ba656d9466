package fit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
)

// queueNodes are two nodes of two GPUs. The second is reserved.
var queueNodes = []string{
	strings.Replace(node("a", "NVIDIA-L40", "64Gi", ""), "labels: {", `labels: {pool: open, nvidia.com/gpu.memory: "46068", `, 1),
	strings.Replace(node("b", "NVIDIA-L40", "64Gi", "taints: [{key: reserved, effect: NoSchedule}]"), "labels: {", "labels: {pool: reserved, ", 1),
}

func kueueObject(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: kueue.x-k8s.io/v1beta2, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
}

// quotas returns resourceGroups with one group, for GPUs. Each flavor is "NAME QUOTA" and any more fields.
func quotas(flavors ...string) string {
	var items []string
	for _, f := range flavors {
		name, quota, _ := strings.Cut(f, " ")
		items = append(items, fmt.Sprintf("{name: %s, resources: [{name: nvidia.com/gpu, nominalQuota: %s}]}", name, quota))
	}
	return "resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [" + strings.Join(items, ", ") + "]}]"
}

func clusterQueue(spec string) string {
	return kueueObject("ClusterQueue", "q", "namespaceSelector: {}, "+spec)
}

func kueueConfig(fields string) string {
	return "{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, " + fields + "}"
}

const (
	toQueue    = "labels: {kueue.x-k8s.io/queue-name: l}"
	localQueue = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: l, namespace: ml}, spec: {clusterQueue: q}}"
	aGPU       = "nvidia.com/gpu: 1"
)

var flavors = []string{
	kueueObject("ResourceFlavor", "any", ""),
	kueueObject("ResourceFlavor", "open", "nodeLabels: {pool: open}"),
	kueueObject("ResourceFlavor", "opened", "nodeLabels: {pool: reserved}, tolerations: [{key: reserved, operator: Exists}]"),
	kueueObject("ResourceFlavor", "guarded", "nodeLabels: {pool: reserved}, nodeTaints: [{key: reserved, effect: NoSchedule}]"),
	kueueObject("ResourceFlavor", "blind", "nodeLabels: {pool: reserved}"),
	kueueObject("ResourceFlavor", "gone", "nodeLabels: {pool: gone}"),
	kueueObject("ResourceFlavor", "racked", "nodeLabels: {pool: open}, topologyName: racks"),
	kueueObject("Topology", "racks", "levels: [{nodeLabel: rack}]"),
}

func podTemplate(meta, limits, more string) string {
	return fmt.Sprintf("{metadata: {%s}, spec: {containers: [{name: c, image: i, resources: {limits: {%s}}}], %s}}", meta, limits, more)
}

func object(version, kind, meta, spec string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: w, namespace: ml, %s}, spec: {%s}}", version, kind, meta, spec)
}

func queuedJob(pods int, limits, more string) string {
	return object("batch/v1", "Job", toQueue, fmt.Sprintf("parallelism: %d, template: %s", pods, podTemplate("", limits, more)))
}

// jobSet has a replicated job of that many pods with one GPU for each count.
func jobSet(counts ...int) string {
	var jobs []string
	for i, pods := range counts {
		jobs = append(jobs, fmt.Sprintf("{name: s%d, replicas: %d, template: {spec: {template: %s}}}", i, pods, podTemplate("", aGPU, "")))
	}
	return object("jobset.x-k8s.io/v1alpha2", "JobSet", toQueue, "replicatedJobs: ["+strings.Join(jobs, ", ")+"]")
}

func plainPod(meta, limits, more string) string {
	return object("v1", "Pod", meta, fmt.Sprintf("containers: [{name: c, image: i, resources: {limits: {%s}}}], %s", limits, more))
}

type queueCase struct {
	name string
	// listed are items of the dump, and files are manifests. The first workload among the latter is evaluated.
	listed, files []string
	// want is the start of the summary, and any other parts of it, separated by " … ".
	want string
}

func summarize(v fit.Verdict) string {
	if !v.Fits {
		return fmt.Sprintf("%s: %s", v.Cause(), v.Explain())
	}
	text := fmt.Sprintf("fits %d", v.Nodes)
	for _, warning := range v.Warnings {
		text += ", warning: " + warning
	}
	for _, unknown := range v.Unknown {
		text += ", unknown: " + unknown
	}
	if v.Hold.Why != "" {
		text += ", held: " + v.Hold.Why + "; " + v.Hold.Fix
	}
	return text + "."
}

func evaluateQueued(t *testing.T, listed, files []string) fit.Verdict {
	t.Helper()
	a := predict(t, slices.Concat([]string{list(slices.Concat(queueNodes, listed)...)}, files)...)
	workloads := slices.Concat(a.Site.Submitted, a.Site.Cluster.Pending)
	return fit.New(a).EvaluateAll(workloads)[0].Verdict
}

func runQueueCases(t *testing.T, cases []queueCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got := summarize(evaluateQueued(t, c.listed, c.files))
			parts := strings.Split(c.want, " … ")
			if !strings.HasPrefix(got, parts[0]) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(got, part) }) {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

// under returns the documents, the flavors and the LocalQueue.
func under(documents ...string) []string {
	return slices.Concat(documents, flavors, []string{localQueue})
}

func TestKueueAddsAFlavorsLabelsAndTolerations(t *testing.T) {
	job := queuedJob(1, aGPU, "")
	onReserved := queuedJob(1, aGPU, "nodeSelector: {pool: reserved}")
	stored := func(more string) string {
		return strings.TrimSuffix(plainPod(toQueue, aGPU, "nodeSelector: {pool: reserved}, "+more), "}") + ", status: {phase: Pending}}"
	}
	runQueueCases(t, []queueCase{
		{"a toleration", nil, under(job, clusterQueue(quotas("opened 2"))), "fits 1."},
		{"the nodes of every flavor count once", nil, under(job, clusterQueue(quotas("open 2", "any 2", "opened 2"))), "fits 2."},
		{"a taint that the flavor lists", nil, under(job, clusterQueue(quotas("guarded 2"))), "queue: ResourceFlavor guarded of ClusterQueue q has the taint reserved:NoSchedule"},
		{"a taint that it does not", nil, under(job, clusterQueue(quotas("blind 2"))), "scheduler: not the labels of ResourceFlavor blind … if you tolerate the taint reserved"},
		{"a first flavor that is a dead end", nil, under(job, clusterQueue(quotas("blind 2", "open 2"))), "fits 1, warning: may be admitted on ResourceFlavor blind, and then never starts: taint reserved"},
		{"a later flavor without nodes", nil, under(job, clusterQueue(quotas("open 2", "gone 2"))), "fits 1."},
		{"quota only where there are no nodes", nil, under(queuedJob(3, aGPU, ""), clusterQueue(quotas("open 2", "gone 4"))), "scheduler: not the labels of ResourceFlavor gone … at most 2 of nvidia.com/gpu on flavor open"},
		{"a selector against its labels", nil, under(onReserved, clusterQueue(quotas("open 2"))), "queue: ResourceFlavor open of ClusterQueue q has the labels pool=open"},
		{"without the queues a taint proves nothing", nil, []string{onReserved}, "fits 1, unknown: the quota and the flavors behind LocalQueue l"},
		{"nor without the flavor", nil, []string{onReserved, localQueue, clusterQueue(quotas("opened 2"))}, "fits 1, unknown: the labels and tolerations of ResourceFlavor opened"},
		{"nor does a label", nil, []string{queuedJob(1, aGPU, "nodeSelector: {pool: gone}")}, "fits 0, warning: runs only if its queue brings other nodes"},
		{"but the size of the nodes does", nil, []string{queuedJob(1, "nvidia.com/gpu: 3", "")}, "scheduler: only 2 of the 3"},
		{"an admission check may find other nodes", nil, under(queuedJob(1, "nvidia.com/gpu: 8", ""), clusterQueue("admissionChecks: [far], "+quotas("any 8"))), "fits 0, unknown: the nodes that an AdmissionCheck"},
		{"a gated pod is yet to be admitted", []string{stored("schedulingGates: [{name: kueue.x-k8s.io/admission}]")}, under(clusterQueue(quotas("opened 2"))), "fits 1."},
		{"one without the gate is not admitted again", []string{stored("")}, under(clusterQueue(quotas("opened 0"))), "scheduler:  … taint reserved"},
		{"nor is a Job that has its pod set", nil, under(object("batch/v1", "Job", toQueue, "template: "+podTemplate("labels: {kueue.x-k8s.io/podset: main}", aGPU, "")), clusterQueue(quotas("any 0"))), "fits 1."},
	})
	if v := evaluateQueued(t, nil, under(queuedJob(1, "nvidia.com/gpu.shared: 1", ""), clusterQueue(strings.ReplaceAll(quotas("open 2"), "/gpu", "/gpu.shared")))); v.Nearest != "" {
		t.Errorf("the hint is to %s, which the queue does not cover", v.Nearest)
	}
}

func TestKueueCountsTheWholeWorkload(t *testing.T) {
	four := clusterQueue(quotas("any 4"))
	lender := func(quota string) string {
		return kueueObject("ClusterQueue", "lender", "cohortName: all, "+quotas("any "+quota))
	}
	member := clusterQueue("cohortName: all, " + quotas("any 2"))
	cohort := kueueObject("Cohort", "all", "")
	five := queuedJob(5, aGPU, "")
	replicas := "replicas: 5, template: " + podTemplate("", aGPU, "")
	grouped := plainPod("labels: {kueue.x-k8s.io/queue-name: l, kueue.x-k8s.io/pod-group-name: g}", "nvidia.com/gpu: 2", "")
	used := strings.TrimSuffix(four, "}") + ", status: {flavorsReservation: [{name: any, resources: [{name: nvidia.com/gpu, total: 3}]}]}}"
	runQueueCases(t, []queueCase{
		{"all its pods", nil, under(five, four), "queue: ClusterQueue q has at most 4 of nvidia.com/gpu on flavor any, and its 5 pods need 5"},
		{"partial admission", nil, under(strings.Replace(five, "labels:", `annotations: {kueue.x-k8s.io/job-min-parallelism: "4"}, labels:`, 1), four), "fits 1."},
		{"all its pod sets", nil, under(jobSet(2, 3), four), "queue:  … its pod sets together need 5"},
		{"each on a flavor of its own", nil, under(jobSet(2, 3), clusterQueue(quotas("open 3", "opened 2"))), "fits 2."},
		{"but not on one without nodes", nil, under(jobSet(2, 3), clusterQueue(quotas("open 3", "gone 3"))), "queue:  … on flavor open, and its pod sets together need 5"},
		{"a Deployment's pods are admitted one by one", nil, under(object("apps/v1", "Deployment", toQueue, replicas), four), "fits 1."},
		{"a StatefulSet's together", nil, under(object("apps/v1", "StatefulSet", toQueue, replicas), four), "queue: "},
		{"a LeaderWorkerSet's by group", nil, under(object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", toQueue, "replicas: 3, leaderWorkerTemplate: {size: 4, workerTemplate: "+podTemplate("", aGPU, "")+"}"), four), "fits 1."},
		{"a CronJob's by Job", nil, under(object("batch/v1", "CronJob", "", "jobTemplate: {metadata: {"+toQueue+"}, spec: {parallelism: 5, template: "+podTemplate("", aGPU, "")+"}}"), four), "queue: "},
		{"a group of plain pods", nil, under(grouped, strings.Replace(grouped, "name: w", "name: x", 1), clusterQueue(quotas("any 3"))), "queue:  … together need 4"},
		{"a whole cohort lends", under(member, lender("3"), cohort), []string{five}, "fits 1."},
		{"up to a lendingLimit", under(member, lender("3, lendingLimit: 2"), cohort), []string{five}, "queue:  … at most 4 of nvidia.com/gpu on flavor any, with what it can borrow in cohort all"},
		{"and through its parent", under(member, kueueObject("Cohort", "all", "parentName: top"), kueueObject("Cohort", "top", quotas("any 3"))), []string{five}, "fits 1."},
		{"a cycle of cohorts proves nothing", under(member, kueueObject("Cohort", "all", "parentName: all")), []string{five}, "fits 1, unknown: whether cohort all"},
		{"nor does part of a cohort", nil, under(five, member, lender("1"), cohort), "fits 1, unknown: whether cohort all can lend ClusterQueue q enough nvidia.com/gpu"},
		{"but a borrowingLimit does", nil, under(five, clusterQueue("cohortName: all, "+quotas("any 2, borrowingLimit: 2"))), "queue:  … at most 4"},
		{"v1beta1 names the cohort otherwise", nil, under(five, strings.NewReplacer("v1beta2", "v1beta1", "cohortName", "cohort").Replace(member)), "fits 1, unknown: whether cohort all"},
		{"a manifest replaces the live queue", under(four), []string{five, clusterQueue(quotas("any 5"))}, "fits 1."},
		{"two manifests that differ prove nothing", nil, under(five, clusterQueue(quotas("any 5")), four), "fits 2, unknown: the quota and the flavors of ClusterQueue q"},
		{"quota in use only holds it", under(used), []string{queuedJob(3, aGPU, "")}, "fits 1, held: ClusterQueue q has 1 of nvidia.com/gpu left … raise the nominalQuota of nvidia.com/gpu on flavor any in ClusterQueue q to 6."},
	})
}

func TestKueueAdmitsOnlyThroughAnActiveQueue(t *testing.T) {
	job := queuedJob(1, aGPU, "")
	unlabelled := strings.Replace(queuedJob(5, aGPU, ""), toQueue, "", 1)
	open := clusterQueue(quotas("any 4"))
	byDefault := strings.Replace(localQueue, "name: l", "name: default", 1)
	selective := kueueObject("ClusterQueue", "q", "namespaceSelector: {matchLabels: {team: a}}, "+quotas("any 4"))
	namespace := func(team string) string {
		return "{apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {team: " + team + "}}}"
	}
	inRack := func(level string) string {
		return object("batch/v1", "Job", toQueue, "template: "+podTemplate("annotations: {kueue.x-k8s.io/podset-required-topology: "+level+"}", aGPU, ""))
	}
	runQueueCases(t, []queueCase{
		{"no LocalQueue", []string{open, byDefault}, []string{job}, "queue: the namespace ml has no LocalQueue l, only default"},
		{"no ClusterQueue", under(kueueObject("ClusterQueue", "other", "")), []string{job}, "queue: LocalQueue l leads to ClusterQueue q, which does not exist"},
		{"a stopped one", nil, under(job, clusterQueue("stopPolicy: Hold, "+quotas("any 4"))), "queue: ClusterQueue q is stopped"},
		{"any missing flavor", under(clusterQueue(quotas("any 4", "nothing 4"))), []string{job}, "queue: ClusterQueue q is inactive: there is no ResourceFlavor nothing"},
		{"no namespaceSelector", nil, under(job, kueueObject("ClusterQueue", "q", quotas("any 4"))), "queue: ClusterQueue q has no namespaceSelector"},
		{"another team's", []string{namespace("b")}, under(job, selective), "queue: the namespaceSelector of ClusterQueue q does not match the namespace ml"},
		{"its team's", []string{namespace("a")}, under(job, selective), "fits 1."},
		{"an unknown team's", nil, under(job, selective), "fits 1, unknown: whether the namespaceSelector"},
		{"no label", nil, under(unlabelled, open), "fits 1."},
		{"the default LocalQueue", nil, under(unlabelled, open, byDefault), "queue:  … its 5 pods need 5"},
		{"manageJobsWithoutQueueName", under(open), []string{unlabelled, kueueConfig("manageJobsWithoutQueueName: true")}, "queue: it has no label kueue.x-k8s.io/queue-name"},
		{"a kind that Kueue does not manage", nil, under(jobSet(5), open, kueueConfig("integrations: {frameworks: [batch/job]}")), "fits 1."},
		{"one that it may not", nil, under(plainPod("", "nvidia.com/gpu: 2", ""), clusterQueue(quotas("any 1")), byDefault), "fits 1, warning: can never run if Kueue manages it"},
		{"a topology's level", nil, under(inRack("rack"), clusterQueue(quotas("any 4", "racked 4"))), "fits 1."},
		{"a level that none has", nil, under(inRack("hall"), clusterQueue(quotas("any 4", "racked 4"))), "queue: ResourceFlavor any of ClusterQueue q has no topologyName … has no level hall"},
		{"a topology is implied if all flavors have one", nil, under(job, clusterQueue(quotas("racked 4"))), "fits 1."},
		{"and otherwise must be asked for", nil, under(job, clusterQueue(quotas("any 0", "racked 4"))), "queue:  … takes only pods that ask for a topology"},
	})
}

func TestKueuesConfigurationDecidesWhatCounts(t *testing.T) {
	withCPU := queuedJob(2, "cpu: 1, "+aGPU, "")
	two := clusterQueue(quotas("any 2"))
	inConfigMap := `{apiVersion: v1, kind: ConfigMap, metadata: {name: kueue-manager-config}, data: {controller_manager_config.yaml: "` + kueueConfig("") + `"}}`
	claimant := func(pods int) string {
		return queuedJob(pods, "", "resourceClaims: [{name: c, resourceClaimTemplateName: c}]")
	}
	nics := claim("ResourceClaimTemplate", exactly("nic", 2))
	mapped := kueueConfig("resources: {deviceClassMappings: [{name: nvidia.com/gpu, deviceClassNames: [nic]}]}")
	release := func(tag string) string {
		return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: k, namespace: kueue-system}, spec: {template: {spec: {containers: [{image: 'r.example/kueue:" + tag + "'}]}}}}"
	}
	ofClass := []string{class("nic", "example.com/nic", "device.driver == 'net.example.org'"), release("v0.19.2")}
	runQueueCases(t, []queueCase{
		{"uncovered, without it", nil, under(withCPU, two), "fits 1, warning: is never admitted unless Kueue's Configuration, which was not given, leaves out or renames cpu"},
		{"uncovered, with it", []string{inConfigMap}, under(withCPU, two), "queue: ClusterQueue q does not cover cpu"},
		{"excluded", nil, under(withCPU, two, kueueConfig("resources: {excludeResourcePrefixes: [cp]}")), "fits 1."},
		{"ignored", nil, under(withCPU, two, kueueConfig("resources: {quotaCheckStrategy: IgnoreUndeclared}")), "fits 1."},
		{"transformed", nil, under(withCPU, two, kueueConfig("resources: {transformations: [{input: cpu, strategy: Replace, outputs: {nvidia.com/gpu: 100m}}]}")), "queue:  … its 2 pods need 4"},
		{"a mapped class", nil, under(claimant(2), nics, two, mapped), "queue:  … its 2 pods need 4"},
		{"within quota", nil, under(claimant(1), nics, two, mapped), "fits "},
		{"a class that is not mapped", nil, under(claimant(1), nics, two, strings.Replace(mapped, "[nic]", "[other]", 1)), "queue: Kueue admits no pod that claims DeviceClass nic"},
		{"by a release that may ignore claims", nil, under(claimant(1), nics, two, kueueConfig("")), "fits  … warning: is never admitted by Kueue v0.18 or later"},
		{"by one that does not", []string{release("v0.18.0")}, under(claimant(1), nics, two, kueueConfig("")), "queue: Kueue admits no pod that claims"},
		{"a claim by name", nil, under(queuedJob(1, "", "resourceClaims: [{name: c, resourceClaimName: c}]"), two, mapped), "queue: Kueue admits no pod that names the ResourceClaim c"},
		{"all devices", nil, under(claimant(1), claim("ResourceClaimTemplate", "{name: r, exactly: {deviceClassName: nic, allocationMode: All}}"), two, mapped), "queue:  … allocationMode: All"},
		{"a class's resource", ofClass, under(queuedJob(3, "example.com/nic: 1", ""), two, mapped), "queue:  … of nvidia.com/gpu on flavor any, and its 3 pods need 3"},
		{"that counts by sources", ofClass, under(queuedJob(1, "example.com/nic: 1", ""), two, strings.Replace(mapped, "[nic]", "[nic], sources: [{counter: {}}]", 1)), "queue: Kueue counts DeviceClass nic by its sources"},
	})
}

// Leaving objects out of the input must never turn a workload that fits into one that is refused.
func TestQueuesThatTheInputLacksProveNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"any", "open", "opened", "guarded", "blind", "gone"}
	group := func() string {
		var chosen []string
		for _, i := range random.Perm(len(names))[:2] {
			limit := []string{"", ", borrowingLimit: 1", ", lendingLimit: 0"}[random.IntN(3)]
			chosen = append(chosen, fmt.Sprint(names[i], " ", random.IntN(4), limit))
		}
		return quotas(chosen...)
	}
	fitting := 0
	const trials = 100
	for range trials {
		objects := under(clusterQueue("cohortName: all, "+group()), kueueObject("ClusterQueue", "lender", "cohortName: all, "+group()), kueueObject("Cohort", "all", "parentName: top, "+group()))
		workload := jobSet(1+random.IntN(3), 1+random.IntN(2))
		if !evaluateQueued(t, objects, []string{workload}).Fits {
			continue
		}
		fitting++
		part := slices.DeleteFunc(objects, func(string) bool { return random.IntN(4) == 0 })
		if v := evaluateQueued(t, nil, append(part, workload)); !v.Fits {
			t.Fatalf("%s\nis refused (%s) under only\n%s", workload, v.Why(), strings.Join(part, "\n"))
		}
	}
	if fitting < trials/10 || fitting > trials*9/10 {
		t.Errorf("%d of %d workloads fit, which tries too little", fitting, trials)
	}
}

func kaiQueue(name, parent string, quota, limit int) string {
	return fmt.Sprintf("{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: %s}, spec: {parentQueue: '%s', resources: {gpu: {quota: %d, limit: %d}}}}", name, parent, quota, limit)
}

func TestKAI(t *testing.T) {
	const label, scheduler = "labels: {kai.scheduler/queue: team}", "schedulerName: kai-scheduler, "
	whole := func(limits, more string) string { return plainPod(label, limits, scheduler+more) }
	two := whole("nvidia.com/gpu: 2", "")
	share := func(annotations, limits string) string {
		return plainPod(label+", annotations: {"+annotations+"}", limits, scheduler)
	}
	free := kaiQueue("team", "", 0, -1)
	shard := "{apiVersion: kai.scheduler/v1, kind: SchedulingShard, metadata: {name: s}, spec: {partitionLabelValue: annex}}"
	mixed := strings.NewReplacer("nvidia.com/gpu: 2", "nvidia.com/gpu: 1, nvidia.com/mig-3g.72gb: 2", "labels: {", "labels: {nvidia.com/mig.strategy: mixed, ").
		Replace(node("m", "NVIDIA-GH200-144G-HBM3e", "64Gi", ""))
	const onMixed = "nodeSelector: {kubernetes.io/hostname: m}"
	torch := object("kubeflow.org/v1", "PyTorchJob", label, "pytorchReplicaSpecs: {Worker: {replicas: 3, template: "+podTemplate("", aGPU, scheduler)+"}}")
	runQueueCases(t, []queueCase{
		{"over quota", nil, []string{two, free}, "fits 1."},
		{"but not if it cannot be preempted", nil, []string{whole("nvidia.com/gpu: 2", "priorityClassName: build"), free}, "queue: KAI's Queue team has 0 as its resources.gpu.quota … at the priority build"},
		{"over an ancestor's limit", nil, []string{two, kaiQueue("team", "top", 2, 2), kaiQueue("top", "", 1, 1)}, "queue: KAI's Queue top has 1 as its resources.gpu.limit, and it needs 2"},
		{"an absent limit", nil, []string{whole("cpu: 1, "+aGPU, ""), free}, "queue:  … resources.cpu.limit"},
		{"a gang", nil, []string{torch, kaiQueue("team", "", 2, 2)}, "queue:  … it needs 3"},
		{"a Job is none", nil, []string{object("batch/v1", "Job", label, "parallelism: 3, template: "+podTemplate("", aGPU, scheduler)), kaiQueue("team", "", 2, 2)}, "fits 1."},
		{"a parent", nil, []string{two, free, kaiQueue("child", "team", 1, 1)}, "queue: KAI's Queue team takes no pods"},
		{"a missing queue", []string{kaiQueue("teams", "", 1, 1)}, []string{two}, "queue: KAI has no Queue team"},
		{"a missing ancestor", []string{kaiQueue("team", "top", 2, 2)}, []string{two}, "queue: KAI ignores Queue team"},
		{"one that was not given", nil, []string{two}, "fits 1, unknown: the limits of KAI's Queue team"},
		{"another shard's nodes", nil, []string{strings.Replace(two, "labels: {", "labels: {kai.scheduler/node-pool: annex, ", 1), shard}, "scheduler: KAI's shard takes only nodes"},
		{"a whole GPU beside MIG devices", []string{mixed}, []string{whole(aGPU, onMixed), free}, "scheduler:  … KAI gives out only MIG devices"},
		{"a MIG device counts as its slices", []string{mixed}, []string{whole("nvidia.com/mig-3g.72gb: 1", onMixed), kaiQueue("team", "", 2, 2)}, "queue:  … it needs 3"},
		{"a share needs a GPU", []string{node("cpu", "", "64Gi", "")}, []string{share(`gpu-fraction: "0.5"`, ""), free}, "fits 1, unknown: whether KAI's chart has global.gpuSharing"},
		{"with that memory", nil, []string{share(`gpu-memory: "46001"`, ""), free}, "scheduler: a GPU has 46000 MiB for KAI"},
		{"and as many devices", nil, []string{share(`gpu-fraction: "0.5", gpu-fraction-num-devices: "3"`, ""), free}, "scheduler: only 2 of the 3 GPUs"},
		{"a share of all of one", nil, []string{share(`gpu-fraction: "1"`, ""), free}, "invalid: KAI refuses it: gpu-fraction is"},
		{"a share beside a limit", nil, []string{share(`gpu-fraction: "0.5"`, aGPU), free}, "invalid:  … also has a limit"},
	})
}

func TestVolcano(t *testing.T) {
	queue := func(name, rest string) string {
		return "{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: " + name + "}, " + rest + "}"
	}
	job := func(more string) []string {
		return []string{object("batch.volcano.sh/v1alpha1", "Job", "", more+"queue: team, tasks: [{replicas: 3, template: "+podTemplate("", aGPU, "")+"}]")}
	}
	two := queue("team", "spec: {capability: {nvidia.com/gpu: 2}}")
	runQueueCases(t, []queueCase{
		{"over the capability", []string{two}, job(""), "fits 1, warning: never runs if the scheduler has the plugin proportion or capacity … need 3"},
		{"with fewer at first", []string{two}, job("minAvailable: 2, "), "fits 1."},
		{"a closed queue", []string{queue("team", "status: {state: Closed}")}, job(""), "queue: Volcano's Queue team is Closed"},
		{"a parent", []string{two, queue("child", "spec: {parent: team}")}, job(""), "queue:  … the parent of child"},
		{"a missing one", []string{queue("default", "spec: {}")}, job(""), "queue: Volcano has no Queue team"},
		{"one that was not given", nil, append(job(""), queue("default", "spec: {}")), "fits 1, unknown: the capability of Volcano's Queue team"},
	})
}

func TestALimitRangeCannotMakeARefusalFalse(t *testing.T) {
	const cores = "{coveredResources: [cpu], flavors: [{name: %s, resources: [{name: cpu, nominalQuota: 1}]}]}, "
	withCores := func(flavor, gpus string) string {
		return clusterQueue(strings.Replace(quotas(gpus), "[", "["+fmt.Sprintf(cores, flavor), 1))
	}
	limited := queuedJob(1, "cpu: 2, "+aGPU, "")
	requested := strings.Replace(limited, "limits:", "requests: {cpu: 2}, limits:", 1)
	runQueueCases(t, []queueCase{
		{"a limit alone", nil, under(limited, withCores("any", "open 2")), "fits 1, warning: is never admitted unless a LimitRange … at most 1 of cpu"},
		{"a request", nil, under(requested, withCores("any", "open 2")), "queue:  … at most 1 of cpu"},
		{"a pod's limit", nil, under(plainPod(toQueue, "cpu: 2, "+aGPU, ""), withCores("any", "open 2")), "queue:  … at most 1 of cpu"},
		{"a limit of GPUs", nil, under(queuedJob(3, aGPU, ""), withCores("any", "open 2")), "queue:  … need 3"},
		{"a toleration that comes with cores", nil, under(queuedJob(1, aGPU, ""), withCores("opened", "blind 2")), "fits 1, unknown: whether a LimitRange gives it requests"},
	})
}

func TestADumpOfOneNamespaceProvesNothingOfAnother(t *testing.T) {
	in := func(namespace string) string {
		return strings.Replace(localQueue, "name: l, namespace: ml", "name: other, namespace: "+namespace, 1)
	}
	job := []string{queuedJob(1, aGPU, "")}
	runQueueCases(t, []queueCase{
		{"another", []string{in("web")}, job, "fits 2, unknown: the quota and the flavors behind LocalQueue l"},
		{"its own", []string{in("ml")}, job, "queue: the namespace ml has no LocalQueue l"},
		{"several", []string{in("web"), in("db")}, job, "queue: the namespace ml has no LocalQueue l"},
	})
}

func TestAChangeStrandsWhatItsQueueCanNoLongerPlace(t *testing.T) {
	without := func(i int) []string { return slices.Delete(slices.Clone(queueNodes), i, i+1) }
	for _, c := range []struct {
		name          string
		queues, after []string
		want          string
	}{
		{"only a flavor's toleration let it on", under(clusterQueue(quotas("opened 2"))), without(1), "not the labels of ResourceFlavor opened"},
		{"another flavor's toleration remains", under(clusterQueue(quotas("open 2", "opened 2"))), without(0), ""},
		{"it was never admitted", under(clusterQueue(quotas("open 0"))), without(0), ""},
		{"its queue is not shown", nil, without(0), "may open other nodes"},
	} {
		t.Run(c.name, func(t *testing.T) {
			rest := append(slices.Clip(c.queues), queuedJob(1, aGPU, ""))
			before := predict(t, list(slices.Concat(queueNodes, rest)...))
			after := predict(t, list(slices.Concat(c.after, rest)...))
			got := fit.New(after).Strands(fit.New(before), before.Site.Cluster.Workloads)[0]
			if !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
