package fit_test

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
)

// gpuNode has 8 cores and 2 healthy GPUs, unless its status says otherwise.
func gpuNode(name, spec, status string) string {
	if !strings.Contains(status, "allocatable") {
		status = "allocatable: {cpu: 8, nvidia.com/gpu: 2}, " + status
	}
	return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s}}, spec: {%s}, status: {%s}}", name, spec, status)
}

// storedPod is a pod of the namespace ml. name may go on with more metadata, and limits with "; " and more of the spec.
func storedPod(name, limits, status string) string {
	limits, spec, _ := strings.Cut(limits, "; ")
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {namespace: ml, uid: u, name: %s}, spec: {containers: [{name: c, resources: {limits: {%s}}}], %s}, status: {%s}}",
		name, limits, spec, status)
}

func runningOn(node, name, limits string) string {
	limits, spec, _ := strings.Cut(limits, "; ")
	return storedPod(name, limits+"; nodeName: "+node+", "+spec, "phase: Running")
}

func waitingFor(limits string) string { return storedPod("w", limits, "phase: Pending") }

// migClaim is a claim for that many MIG devices. It has the devices of the node dra, if any are named.
func migClaim(name, request string, devices ...string) string {
	status := ""
	if len(devices) > 0 {
		results := "{request: r, driver: gpu.nvidia.com, pool: dra, device: " + strings.Join(devices, "}, {request: r, driver: gpu.nvidia.com, pool: dra, device: ") + "}"
		status = "reservedFor: [{name: other}], allocation: {devices: {results: [" + results + "]}, " +
			"nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [dra]}]}]}}"
	}
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {namespace: ml, name: %s}, spec: {devices: {%s}}, status: {%s}}", name, request, status)
}

func small(count int) string { return "requests: [" + exactly("small", count) + "]" }

func using(claim string) string {
	return "cpu: 1; resourceClaims: [{name: c, resourceClaimName: " + claim + "}]"
}

func quotaOf(hard, status string) string {
	return "{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: ml, name: q}, spec: {hard: {" + hard + "}}, status: {" + status + "}}"
}

func poolOfFourGPUs(more string) string {
	return "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu}, spec: {" + more +
		"template: {spec: {requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [g5.12xlarge]}]}}}}"
}

// kueue has a queue with a quota of 2 GPUs, of which some are reserved.
func kueue(reserved int) string {
	return strings.ReplaceAll(fmt.Sprintf(`{@ResourceFlavor, metadata: {name: f}, spec: {tolerations: [{key: k, operator: Exists}]}}
- {@LocalQueue, metadata: {namespace: ml, name: lq}, spec: {clusterQueue: cq}}
- {@ClusterQueue, metadata: {name: cq}, status: {flavorsReservation: [{name: f, resources: [{name: nvidia.com/gpu, total: %d}]}]},
  spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: f, resources: [{name: nvidia.com/gpu, nominalQuota: 2}]}]}]}}`,
		reserved), "@", "apiVersion: kueue.x-k8s.io/v1beta2, kind: ")
}

func nowOf(t testing.TB, objects ...string) *fit.Now {
	t.Helper()
	a := predict(t, list(objects...))
	i := slices.IndexFunc(a.Site.Cluster.Pods, func(p *corev1.Pod) bool { return p.Name == "w" })
	pod := a.Site.Cluster.Pods[i]
	return fit.NewPresent(a).OfPod(pod, fit.New(a).EvaluatePods([]*corev1.Pod{pod})[0].Verdict)
}

func TestWhyAPodWaits(t *testing.T) {
	const (
		one, two   = "nvidia.com/gpu: 1", "nvidia.com/gpu: 2"
		ofDaemon   = ", ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, uid: d, controller: true}]"
		ofJob      = ", ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: j, controller: true}]"
		avoidsTeam = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {team: x}}}]}}"
		template   = "{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {namespace: ml, name: t}, spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: small}}]}}}}"
		byTemplate = "cpu: 1; resourceClaims: [{name: c, resourceClaimTemplateName: t}]"
		volumes    = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: ml, name: data}, spec: {volumeName: disk}}\n- " +
			"{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a]}]}]}}}}"
	)
	a := gpuNode("a", "", "")
	fullA := a + "\n- " + runningOn("a", "x", two)
	launched := strings.Replace(gpuNode("a", "", "allocatable: {cpu: 8, nvidia.com/gpu: 4}, capacity: {nvidia.com/gpu: 4}"), "labels: {", "labels: {karpenter.sh/nodepool: gpu, ", 1)
	queued := storedPod("w, labels: {kueue.x-k8s.io/queue-name: lq}", one+"; schedulingGates: [{name: kueue.x-k8s.io/admission}]", "phase: Pending")
	smallClass := class("small", "nvidia.com/small", "@type == 'mig'")
	dra := strings.Join([]string{named("dra"), resourceSlice("dra"), smallClass}, "\n- ")
	for _, c := range []struct {
		name    string
		objects []string
		// causes and remedy are whole, and unknown is a part.
		causes, remedy, unknown string
	}{
		{"room", []string{a, runningOn("a", "x", one), waitingFor(one)}, "", "", ""},
		{"no pods are shown", []string{a, waitingFor(two)}, "", "", "whether the nodes are full"},
		{"full", []string{fullA, waitingFor(one)}, "full", "end pod ml/x on a", ""},
		{"a finished pod has no GPU", []string{a, storedPod("x", two+"; nodeName: a", "phase: Succeeded"), waitingFor(one)}, "", "", ""},
		{
			"a terminating pod still has", []string{a, runningOn("a", "x, deletionTimestamp: '2026-01-01T00:00:00Z'", two), waitingFor(one)},
			"full", "wait for the deletion of pod ml/x on a", "",
		},
		{
			"the node with the fewest pods", []string{a, runningOn("a", "x", one), runningOn("a", "z", one), gpuNode("b", "", ""), runningOn("b", "big", two), waitingFor(two)},
			"full", "end pod ml/big on b", "",
		},
		{
			"no pod of its own controller",
			[]string{a, runningOn("a", "x"+ofJob, two), gpuNode("b", "", ""), runningOn("b", "p", one), runningOn("b", "q", one), storedPod("w"+ofJob, two, "phase: Pending")},
			"full", "end pods ml/p, ml/q on b", "",
		},
		{
			"the lowest priority among equals",
			[]string{a, runningOn("a", "big", two+"; priority: 9"), gpuNode("b", "", ""), runningOn("b", "p", one+"; priority: 9"), runningOn("b", "q", one), waitingFor(one)},
			"full", "end pod ml/q on b", "",
		},
		{"pods of one namespace", []string{a, runningOn("a", "x", one), waitingFor(one)}, "", "", "the dump has only the pods of ml"},
		{"an uncordon costs no pod", []string{fullA, gpuNode("b", "unschedulable: true", ""), waitingFor(one)}, "cordoned full", "uncordon b", ""},
		{
			"cordoned and full", []string{gpuNode("a", "unschedulable: true", ""), runningOn("a", "x", two), waitingFor(one)},
			"cordoned full", "uncordon a; end pod ml/x on a", "",
		},
		{"a tolerated cordon", []string{gpuNode("a", "unschedulable: true", ""), waitingFor(one + "; tolerations: [{operator: Exists}]")}, "", "", ""},
		{
			"a rollout's cordon stays", []string{strings.Replace(gpuNode("a", "unschedulable: true", ""), "labels:", "annotations: {gpufleet.dev/delivery: x}, labels:", 1), waitingFor(one)},
			"cordoned", "wait until the change of a is over", "",
		},
		{"not ready", []string{gpuNode("a", "", "conditions: [{type: Ready, status: Unknown}]"), waitingFor(one)}, "not-ready", "get a Ready", ""},
		{"a node that is leaving", []string{gpuNode("a", "taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]", ""), waitingFor(one)}, "taint", "", ""},
		{
			"a startup taint", []string{gpuNode("a", "taints: [{key: node.cilium.io/agent-not-ready, effect: NoExecute}]", ""), waitingFor(one)},
			"taint", "wait until a loses the taint node.cilium.io/agent-not-ready", "",
		},
		{
			"an unhealthy GPU", []string{gpuNode("a", "", "allocatable: {cpu: 8, nvidia.com/gpu: 1}, capacity: {nvidia.com/gpu: 2}"), waitingFor(two)},
			"unhealthy", "get a to advertise all its nvidia.com/gpu again", "",
		},
		{
			"pod slots", []string{gpuNode("a", "", "allocatable: {cpu: 8, pods: 1, nvidia.com/gpu: 2}"), runningOn("a", "x", ""), waitingFor(one)},
			"full", "end pod ml/x on a", "",
		},
		{"a DaemonSet's pod comes back", []string{a, runningOn("a", "d"+ofDaemon, "cpu: 4"), waitingFor("cpu: 5, " + one)}, "full full", "", ""},
		{
			"omitted pods count", []string{strings.Replace(a, "labels:", `annotations: {gpufleet.dev/omitted-requests: '{"cpu":"4"}'}, labels:`, 1), waitingFor("cpu: 5, " + one)},
			"full full", "", "",
		},
		{
			"an older snapshot omits them in silence",
			[]string{fullA, "{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: ml, name: d}, status: {numberReady: 1}}", waitingFor(one)},
			"full", "end pod ml/x on a", "pods of DaemonSets",
		},
		{"and a DaemonSet's tolerations", []string{gpuNode("a", "taints: [{key: k, effect: NoSchedule}]", ""), storedPod("w"+ofDaemon, one, "phase: Pending")}, "", "", ""},
		{"anti-affinity", []string{a, runningOn("a", "x, labels: {team: x}", ""), waitingFor(one + "; " + avoidsTeam)}, "anti-affinity", "end pod ml/x on a", ""},
		{"a gate", []string{fullA, waitingFor(one + "; schedulingGates: [{name: g}]")}, "gate full", "remove the scheduling gate g; end pod ml/x on a", ""},
		{"another scheduler", []string{a, waitingFor(one + "; schedulerName: mine")}, "other-scheduler", "", "whether the scheduler mine runs"},
		{
			"host ports", []string{a, strings.Replace(waitingFor(one), "name: c,", "name: c, ports: [{containerPort: 1, hostPort: 1}],", 1)},
			"", "", "not evaluated: its host ports",
		},
		{"room is kept for a nominated pod", []string{a, storedPod("x", two, "phase: Pending, nominatedNodeName: a"), waitingFor(one)}, "full full", "", ""},
		{"but not from a higher one", []string{a, storedPod("x", two, "phase: Pending, nominatedNodeName: a"), waitingFor(one + "; priority: 9")}, "", "", ""},
		{"its own nomination", []string{fullA, storedPod("w", one, "phase: Pending, nominatedNodeName: a")}, "full nominated", "end pod ml/x on a", ""},
		{
			"a volume", []string{fullA, gpuNode("b", "", ""), volumes, waitingFor(one + "; volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]")},
			"full volume", "end pod ml/x on a", "",
		},
		{
			"a missing volume claim", []string{a, volumes, waitingFor(one + "; volumes: [{name: v, persistentVolumeClaim: {claimName: gone}}]")},
			"volume", "create PersistentVolumeClaim ml/gone", "",
		},
		{"a NodePool can grow", []string{poolOfFourGPUs(""), a, waitingFor("nvidia.com/gpu: 4")}, "no-node autoscaler", "wait until NodePool gpu adds a node", ""},
		{"but not past its limit", []string{poolOfFourGPUs("limits: {nvidia.com/gpu: 4}, "), launched, runningOn("a", "x", one), waitingFor("nvidia.com/gpu: 4")}, "full autoscaler", "end pod ml/x on a", ""},
		{
			"Kueue's quota, and a taint that its flavor tolerates", []string{kueue(2), gpuNode("a", "taints: [{key: k, effect: NoSchedule}]", ""), queued},
			"queue", "raise the nominalQuota of nvidia.com/gpu on flavor f in ClusterQueue cq to 3", "",
		},
		{"Kueue's gate is not for us to remove", []string{kueue(0), a, queued}, "queue", "wait until Kueue admits it", "the status of its Workload"},
		{"no node", []string{a, waitingFor("nvidia.com/gpu: 3")}, "no-node", "", ""},
		{"a stored pod is past its quota", []string{a, quotaOf("requests.nvidia.com/gpu: 1", "used: {requests.nvidia.com/gpu: 1}"), waitingFor(one)}, "", "", ""},

		{"free devices", []string{dra, migClaim("x", small(3), "d0", "d1", "d2"), runningOn("dra", "x", using("x")), waitingFor("nvidia.com/small: 1")}, "", "", ""},
		{
			"an unallocated claim", []string{dra, migClaim("x", small(3), "d0", "d1", "d2"), runningOn("dra", "x", using("x")), migClaim("w", small(2)), waitingFor(using("w"))},
			"full claim", "end pod ml/x on dra", "",
		},
		{
			"a shared claim is free after its last pod",
			[]string{dra, migClaim("x", small(3), "d0", "d1", "d2"), runningOn("dra", "x", using("x")), runningOn("dra", "z", using("x")), waitingFor("nvidia.com/small: 2")},
			"full", "end pods ml/x, ml/z on dra", "",
		},
		{
			"two free devices, on two GPUs",
			[]string{
				dra, migClaim("x", small(2), "d0", "d2"), runningOn("dra", "x", using("x")),
				migClaim("w", small(2)+", constraints: [{matchAttribute: gpu.nvidia.com/parentUUID}]"), waitingFor(using("w")),
			},
			"full claim", "end pod ml/x on dra", "",
		},
		{
			"a tainted device", []string{strings.Replace(dra, "name: d0,", "name: d0, taints: [{key: xid, effect: NoSchedule}],", 1), waitingFor("nvidia.com/small: 4")},
			"unhealthy", "get dra to advertise all its nvidia.com/small again", "",
		},
		{"without claims, requests prove a shortage", []string{dra, runningOn("dra", "x", "nvidia.com/small: 3"), waitingFor("nvidia.com/small: 2")}, "full", "end pod ml/x on dra", ""},
		{"and no more", []string{dra, runningOn("dra", "x", using("x")), waitingFor("nvidia.com/small: 4")}, "", "", "which DRA devices are taken"},
		{
			"a claim on a full node", []string{dra, named("empty"), migClaim("w", small(1), "d0"), runningOn("dra", "x", "cpu: 8"), waitingFor(using("w"))},
			"full claim", "end pod ml/x on dra", "",
		},
		{"a missing claim", []string{dra, migClaim("x", small(1)), waitingFor(using("w"))}, "claim", "create ResourceClaim ml/w", ""},
		{"claims are not listed", []string{dra, waitingFor(using("w"))}, "", "", "whether its ResourceClaim w exists"},
		{
			"the quota of a claim", []string{dra, template, quotaOf("small.deviceclass.resource.k8s.io/devices: 2", "used: {small.deviceclass.resource.k8s.io/devices: 2}"), waitingFor(byTemplate)},
			"quota", "raise small.deviceclass.resource.k8s.io/devices in ResourceQuota ml/q to 3", "",
		},
		{
			"a quota without a status", []string{dra, migClaim("x", small(2)), quotaOf("small.deviceclass.resource.k8s.io/devices: 2", ""), waitingFor("nvidia.com/small: 2")},
			"quota", "raise small.deviceclass.resource.k8s.io/devices in ResourceQuota ml/q to 4", "",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			now := nowOf(t, c.objects...)
			var causes, steps []string
			for _, reason := range now.Reasons {
				causes = append(causes, string(reason.Cause))
			}
			for _, step := range now.Remedy {
				steps = append(steps, step.Message)
			}
			if strings.Join(causes, " ") != c.causes || strings.Join(steps, "; ") != c.remedy || !strings.Contains(strings.Join(now.Unknown, "\n"), c.unknown) {
				t.Errorf("got %s; want the causes %q, the remedy %q and the unknown %q", asJSON(now), c.causes, c.remedy, c.unknown)
			}
		})
	}
}

func TestTheRemedyEndsTheFewestPods(t *testing.T) {
	type amounts [3]int
	limits := func(a amounts) string {
		return fmt.Sprintf("cpu: %d, memory: %d, nvidia.com/gpu: %d", a[0], a[1], a[2])
	}
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 3))
		want := amounts{1 + r.IntN(25), 1 + r.IntN(25), 1 + r.IntN(5)}
		objects := []string{waitingFor(limits(want))}
		fewest := 99
		for _, node := range []string{"a", "b", "c"} {
			pods := make([]amounts, 9)
			total := amounts{0, 0, 1}
			for i := range pods {
				pods[i] = amounts{r.IntN(10), r.IntN(10), r.IntN(3)}
				objects = append(objects, runningOn(node, fmt.Sprint(node, i), limits(pods[i])))
				total = amounts{total[0] + pods[i][0], total[1] + pods[i][1], total[2] + pods[i][2]}
			}
			objects = append(objects, gpuNode(node, "", "allocatable: {"+limits(total)+"}"))
			for ended := range uint(1 << len(pods)) {
				free := amounts{0, 0, 1}
				for i, pod := range pods {
					if ended&(1<<i) != 0 {
						free = amounts{free[0] + pod[0], free[1] + pod[1], free[2] + pod[2]}
					}
				}
				if free[0] >= want[0] && free[1] >= want[1] && free[2] >= want[2] {
					fewest = min(fewest, bits.OnesCount(ended))
				}
			}
		}
		if now := nowOf(t, objects...); len(now.Remedy) != 1 || len(now.Remedy[0].Pods) != fewest {
			t.Errorf("seed %d: %d pods are enough, and it says %s", seed, fewest, asJSON(now))
		}
	}
}

func TestProspects(t *testing.T) {
	a := predict(t, list(
		gpuNode("cordoned", "unschedulable: true", ""), gpuNode("free", "", ""), gpuNode("full", "", ""), runningOn("full", "x", "nvidia.com/gpu: 2"),
		gpuNode("tainted", "taints: [{key: k, effect: NoSchedule}]", ""), gpuNode("tiny", "", "allocatable: {cpu: 1, nvidia.com/gpu: 2}"),
		storedPod("any", "cpu: 2, nvidia.com/gpu: 1", "phase: Pending"),
		storedPod("gated", "cpu: 2, nvidia.com/gpu: 1; schedulingGates: [{name: g}]", "phase: Pending"),
		storedPod("pinned", "nvidia.com/gpu: 1; nodeSelector: {kubernetes.io/hostname: full}", "phase: Pending"),
	))
	present := fit.NewPresent(a)
	want := map[string]string{"any": "[cordoned free full] [free] true", "gated": "[cordoned free full] [free] false", "pinned": "[full] [] false"}
	for _, pod := range a.Site.Cluster.Pods[1:] {
		p := present.Prospect(pod)
		if got := fmt.Sprint(p.Nodes, p.Open, p.Starts()); got != want[pod.Name] {
			t.Errorf("%s: got %s, want %s", pod.Name, got, want[pod.Name])
		}
	}
}

// BenchmarkWaiting asks about 3,000 Pending pods of 300 shapes, on 5,000 full nodes with 35,000 pods.
func BenchmarkWaiting(b *testing.B) {
	var objects []string
	for i := range 5000 {
		objects = append(objects, gpuNode(fmt.Sprint("n", i), "", "allocatable: {cpu: 64, pods: 110, nvidia.com/gpu: 7}"))
	}
	a := predict(b, list(append(objects, runningOn("n0", "x", "cpu: 8, nvidia.com/gpu: 1"))...))
	model := a.Site.Cluster.Pods[0]
	var pods, pending []*corev1.Pod
	for i := range 35_000 {
		pod := *model
		pod.Name = fmt.Sprint("r", i)
		pod.Spec.NodeName = fmt.Sprint("n", i/7)
		pods = append(pods, &pod)
	}
	for i := range 3000 {
		pending = append(pending, &corev1.Pod{Spec: *podSpec(b, asks(fmt.Sprintf("cpu: %dm, nvidia.com/gpu: %d", 100*(i%300), 1+i%3)))})
	}
	a.Site.Cluster.Pods = slices.Concat(pods, pending)
	for name, ask := range map[string]func(*fit.Present, *corev1.Pod) bool{
		"prospects": func(p *fit.Present, pod *corev1.Pod) bool { return !p.Prospect(pod).Starts() },
		"remedies":  func(p *fit.Present, pod *corev1.Pod) bool { return len(p.OfPod(pod, fit.Verdict{}).Remedy) == 1 },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				present := fit.NewPresent(a)
				for _, pod := range pending {
					if !ask(present, pod) {
						b.Fatal("a pod has room, or no remedy")
					}
				}
			}
		})
	}
}

func TestAQuotaRefusesOnlyWhatIsYetToBeCreated(t *testing.T) {
	const template = "{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {namespace: ml, name: t}, spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: small}}]}}}}"
	const byTemplate = "cpu: 1; resourceClaims: [{name: c, resourceClaimTemplateName: t}]"
	cluster := []string{
		gpuNode("a", "", ""), named("dra"), resourceSlice("dra"), class("small", "nvidia.com/small", "@type == 'mig'"), template,
		quotaOf("requests.nvidia.com/gpu: 1, small.deviceclass.resource.k8s.io/devices: 0", ""),
	}
	for pod, fits := range map[string]bool{
		waitingFor("nvidia.com/gpu: 2"):          true,
		runningOn("a", "w", "nvidia.com/gpu: 2"): true,
		waitingFor(byTemplate):                   false,
		storedPod("w", byTemplate, "phase: Pending, resourceClaimStatuses: [{name: c, resourceClaimName: w-c}]"): true,
	} {
		a := predict(t, list(append(slices.Clip(cluster), pod)...))
		c := fit.New(a)
		for _, r := range slices.Concat(c.EvaluatePods(a.Site.Cluster.Pods), c.EvaluateAll(a.Site.Cluster.Pending)) {
			if r.Fits != fits {
				t.Errorf("%s: got %s, want fits: %t", pod, summarize(r.Verdict), fits)
			}
		}
	}
}

func TestASelectorIsNotBlamedForTheNodeOfAClaim(t *testing.T) {
	now := nowOf(t, named("dra"), resourceSlice("dra"), class("small", "nvidia.com/small", "@type == 'mig'"), gpuNode("a", "", ""),
		migClaim("w", small(1), "d0"), waitingFor("nvidia.com/gpu: 1, "+using("w")))
	if got := asJSON(now.Reasons); !strings.Contains(got, "among those that its claims and volumes allow") || strings.Contains(got, "affinity") {
		t.Errorf("got %s", got)
	}
}

func TestMoreQuotaIsNoRemedyOnFullNodes(t *testing.T) {
	job := object("batch/v1", "Job", "labels: {kueue.x-k8s.io/queue-name: lq}", "suspend: true, template: "+podTemplate("", aGPU, ""))
	full := []string{kueue(2), job, gpuNode("a", "taints: [{key: k, effect: NoSchedule}]", ""), runningOn("a", "x", "nvidia.com/gpu: 2")}
	for want, objects := range map[fit.Action][]string{fit.Wait: full, fit.Admit: append(slices.Clip(full), gpuNode("b", "", ""))} {
		a := predict(t, list(objects...))
		results := fit.New(a).EvaluateAll(a.Site.Cluster.Workloads)
		fit.NewPresent(a).Explain(a.Site.Cluster.Workloads, results, true)
		now := results[0].Now
		isFull := slices.ContainsFunc(now.Reasons, func(o fit.Obstacle) bool { return o.Cause == fit.Full })
		if len(now.Remedy) != 1 || now.Remedy[0].Action != want || isFull != (want == fit.Wait) {
			t.Errorf("got %s, want the action %s", asJSON(now), want)
		}
	}
}
