package accept

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func tree(text string) *values.Value { return must(values.ParseYAML(diag.Pos{}, []byte(text))) }

func fleetOf(gpu string) *fleet.Cluster { return must(fleet.New("lab", tree("gpu: {"+gpu+"}"))) }

func dumpOf(objects ...string) *manifest.Input {
	in := &manifest.Input{}
	if err := in.Add(tree("{kind: List, items: [" + strings.Join(objects, ",") + "]}")); err != nil {
		panic(err)
	}
	return in
}

func siteOf(objects ...string) *site.Site {
	_, s := dumpOf(objects...).Sites("lab")
	return s
}

// node is in the pool p, with two GPUs of the plugin's.
func node(name, arch, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {gpufleet.dev/pool: p, kubernetes.io/arch: %s}}, spec: {%s},
		status: {allocatable: {nvidia.com/gpu: 2}, nodeInfo: {containerRuntimeVersion: "cri-o://1.34"}}}`, name, arch, spec)
}

func pod(name, node, phase string, gpus int) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: ml}, status: {phase: %s},
		spec: {nodeName: "%s", containers: [{name: c, resources: {requests: {nvidia.com/gpu: %d}}}]}}`, name, phase, node, gpus)
}

func policy(spec string) string {
	return "{apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: cluster-policy}, status: {namespace: gpu-operator}, spec: {" + spec + "}}"
}

const plainPool = "pools: {p: {nodes: [a], model: l40, gpus: 2, taints: [{key: team, value: ml, effect: NoSchedule}]}}"

func probesOf(gpu string, s *site.Site) []Probe {
	return must(Probes(fleetOf(gpu), s, Options{Deadline: time.Minute}))
}

func TestObstacles(t *testing.T) {
	const closed = "every node is cordoned"
	for _, c := range []struct {
		want    string
		objects []string
	}{
		{"no nodes", []string{pod("x", "", "Pending", 1)}},
		{closed, []string{node("a", "amd64", "unschedulable: true")}},
		{closed, []string{node("a", "amd64", "taints: [{key: team, value: web, effect: NoSchedule}]")}},
		{"", []string{node("a", "amd64", "taints: [{key: team, value: ml, effect: NoSchedule}, {key: nvidia.com/gpu, value: present, effect: NoSchedule}]")}},
		{"advertises the class", []string{strings.Replace(node("a", "amd64", ""), "nvidia.com/gpu", "nvidia.com/mig-1g.5gb", 1)}},
		{"no device is free", []string{node("a", "amd64", ""), pod("x", "a", "Running", 1), pod("z", "a", "Pending", 1)}},
		{"no device is free", []string{node("a", "amd64", ""), node("b", "amd64", "unschedulable: true"), pod("x", "a", "Running", 2)}},
		{"", []string{node("a", "amd64", ""), node("b", "amd64", ""), pod("x", "a", "Running", 2)}},
		{"", []string{node("a", "amd64", ""), pod("x", "a", "Running", 1), pod("w", "a", "Succeeded", 1), pod("z", "", "Pending", 1)}},
	} {
		s := siteOf(c.objects...)
		if got := probesOf(plainPool, s)[0].Obstacle(s); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%q, want %q, on %v", got, c.want, c.objects)
		}
	}
}

func TestAClaimThatOnlyMonitorsTakesNoDevice(t *testing.T) {
	for adminAccess, want := range map[bool]string{false: "no device is free", true: ""} {
		s := siteOf(node("a", "amd64", ""),
			`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: s}, spec: {driver: gpu.nvidia.com, nodeName: a, pool: {name: a},
				devices: [{name: gpu-0, attributes: {type: {string: gpu}}}]}}`,
			fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: c},
				status: {allocation: {devices: {results: [{driver: gpu.nvidia.com, pool: a, device: gpu-0, adminAccess: %t}]}}}}`, adminAccess))
		if got := probesOf("pools: {p: {nodes: [a], model: l40, gpus: 1, advertiser: dra}}", s)[0].Obstacle(s); got != want {
			t.Errorf("with adminAccess %t: %q, want %q", adminAccess, got, want)
		}
	}
}

func TestEachArchitectureGetsItsImage(t *testing.T) {
	own := "registry.example.org:5000/sample:v1@sha256:" + strings.Repeat("b", 64)
	s, c := siteOf(node("a", "s390x", ""), node("b", "amd64", "")), fleetOf(plainPool)
	if _, err := Probes(c, s, Options{}); !strings.Contains(fmt.Sprint(err), "--image s390x=") {
		t.Errorf("without an image: %v", err)
	}
	probes := must(Probes(c, s, Options{Images: must(ParseImages([]string{"s390x=" + own}))}))
	if len(probes) != 2 || probes[0].Image != DefaultImage || probes[1].Image != own {
		t.Errorf("the probes are %+v", probes)
	}
	for _, args := range [][]string{{"sample:v1"}, {""}, {own + "0"}, {"x86_64=" + own}, {"=" + own}, {own, own}} {
		if _, err := ParseImages(args); err == nil {
			t.Errorf("%q was taken", args)
		}
	}
}

func TestRuntimeClassIsTheOperatorsOwn(t *testing.T) {
	for spec, want := range map[string]string{
		"": "nvidia", "operator: {runtimeClass: nvidia-container-runtime}": "nvidia-container-runtime",
		"cdi: {nriPluginEnabled: true}": "", "cdi: {enabled: false}": "",
	} {
		if got := RuntimeClass(siteOf(node("a", "amd64", ""), policy(spec))); got != want {
			t.Errorf("with {%s} on CRI-O it is %q, want %q", spec, got, want)
		}
	}
}

// The tests on a cluster check the Pod Security Standard "restricted" through admission. This test checks the rest.
func TestTheJobIsBounded(t *testing.T) {
	s := siteOf(node("a", "amd64", ""))
	job, template := probesOf(plainPool, s)[0].Job("j", "low")
	spec, container := job.Spec.Template.Spec, job.Spec.Template.Spec.Containers[0]
	limits := container.Resources.Limits
	if template != nil || *job.Spec.BackoffLimit != 0 || *job.Spec.ActiveDeadlineSeconds != 60 || spec.RestartPolicy != corev1.RestartPolicyNever ||
		*spec.AutomountServiceAccountToken || spec.Volumes != nil || spec.NodeName+spec.SchedulerName != "" || spec.PriorityClassName != "low" ||
		limits.Cpu().IsZero() || limits.Memory().IsZero() || limits.Name("nvidia.com/gpu", "").Value() != 1 || container.Env != nil {
		t.Errorf("the Job is %s", must(yaml.Marshal(job)))
	}
	job, template = probesOf("components: {gpu-operator-ocp: {}}, pools: {p: {nodes: [a], model: l40, gpus: 2, advertiser: dra}}, classes: {k: {model: l40}}", s)[0].Job("j", "low")
	if spec = job.Spec.Template.Spec; template.Spec.Spec.Devices.Requests[0].Exactly.DeviceClassName != "k" ||
		spec.Containers[0].Env[0].Value != "void" || spec.SecurityContext.RunAsUser != nil {
		t.Errorf("by a claim on OpenShift, the Job is %s", must(yaml.Marshal(job)))
	}
}

func TestHowAJobEnds(t *testing.T) {
	const (
		device   = "resources: {limits: {nvidia.com/gpu: 1}}"
		bound    = "spec: {nodeName: a, nodeSelector: {gpufleet.dev/pool: p}, containers: [{name: cuda-sample, image: 'mirror/sample@sha256:1', " + device + "}]}, "
		exited   = "status: {phase: Succeeded, containerStatuses: [{name: cuda-sample, state: {terminated: {exitCode: 0}}}]}"
		deleted  = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}, "
		unplaced = "status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: '1 Insufficient %s'}]}"
	)
	for _, c := range []struct {
		job, pod string
		late     bool
		want     string
	}{
		{"", "", false, "open"},
		{"", bound + "status: {phase: Running}", false, "open"},
		{"", fmt.Sprintf(unplaced, "nvidia.com/gpu"), false, "open"},
		{"", bound + exited, false, "passed"},
		{"", bound + exited, true, "passed"},
		{"", strings.Replace(bound, ":1", ":2", 1) + exited, false, "failed admission gave its pod another image"},
		{"", strings.Replace(bound, device, device+", command: [/bin/true]", 1) + exited, false, "failed admission gave its pod another command"},
		{"", strings.Replace(bound, "pool: p", "pool: q", 1) + exited, false, "failed admission gave its pod other nodes"},
		{"", strings.Replace(bound, "/gpu:", "/gpu.shared:", 1) + exited, false, "failed admission gave its pod another request"},
		{"", bound + strings.Replace(exited, "Succeeded", "Failed, reason: DeadlineExceeded", 1), false, "failed its pod failed"},
		{"", deleted + bound + exited, false, "open"},
		{"CompletionsReached", deleted + bound + exited, false, "not-tested somebody else removed its pod"},
		{"PodFailurePolicy", "", false, "not-tested its pod was preempted"},
		{"", bound + "status: {phase: Failed, reason: UnexpectedAdmissionError}", false, "failed the kubelet refused"},
		{"", bound + "status: {containerStatuses: [{name: cuda-sample, state: {waiting: {reason: ImagePullBackOff}}}]}", false, "failed the image could not be pulled"},
		{"DeadlineExceeded", "", false, "failed after 1m0s, its Job had created no pod"},
		{"", bound + "status: {phase: Pending}", true, "failed after 1m0s, its container had not started"},
		{"", bound + "status: {phase: Running}", true, "failed after 1m0s, the sample had not ended"},
		{"", fmt.Sprintf(unplaced, "nvidia.com/gpu"), true, "failed after 1m0s, the scheduler had not placed its pod"},
		{"", fmt.Sprintf(unplaced, "cpu"), true, "not-tested no node has both"},
	} {
		job := &batchv1.Job{}
		if c.job != "" {
			job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue, Reason: c.job}}
		}
		var p *corev1.Pod
		if c.pod != "" {
			if err := tree("{" + c.pod + "}").Into(&p); err != nil {
				t.Fatal(err)
			}
		}
		attempt, got := Attempt{Probe: Probe{Pool: "p", Resource: "nvidia.com/gpu", Image: "sample@sha256:1", Deadline: time.Minute}}, "open"
		if end := attempt.Observe(job, p, c.late); end != nil {
			got = said(*end)
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v is %q", c, got)
		}
	}
}

func said(o evidence.Observation) string {
	return strings.TrimSpace(fmt.Sprint(o.Status, " ", o.Reason))
}

func TestAProbeFindsTheNodesOfATemplateWithoutThePoolsLabel(t *testing.T) {
	s := siteOf(strings.Replace(node("a", "amd64", ""), "gpufleet.dev/pool: p", "karpenter.sh/nodepool: gpu", 1))
	probe := probesOf("pools: {p: {selector: {karpenter.sh/nodepool: gpu}, model: l40, gpus: [2, 4], rollout: replace}}", s)[0]
	selector := fmt.Sprint(probe.podSpec("").NodeSelector)
	if obstacle := probe.Obstacle(s); obstacle != "" || selector != "map[karpenter.sh/nodepool:gpu kubernetes.io/arch:amd64]" {
		t.Errorf("the probe has the obstacle %q and selects %s", obstacle, selector)
	}
}
