package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

const everyKindOfClass = `
    mig: {nodes: [node-mig], model: gh200-144gb, gpus: 2, mig: [{devices: [0], slices: {1g.18gb: 7}}]}
    shared: {nodes: [node-shared], model: gh200-144gb, gpus: 2, sharing: {strategy: time-slicing, replicas: 4}}
    dra:
      nodes: [node-dra]
      model: gh200-144gb
      gpus: 2
      advertiser: dra
      mig: [{devices: [0], slices: {3g.72gb: 2}}]
      taints: [{key: example.org/team, value: vision, effect: NoSchedule}]
  classes:
    whole: {model: gh200-144gb, pools: [mig], resource: nvidia.com/gpu}
    small: {model: gh200-144gb, mig: 1g.18gb, resource: nvidia.com/mig-1g.18gb}
    replica: {model: gh200-144gb, sharing: time-slicing, resource: nvidia.com/gpu.shared}
    named: {model: gh200-144gb, pools: [dra], resource: nvidia.com/gh200}
    claimed: {model: gh200-144gb, mig: 3g.72gb}`

func TestAccept(t *testing.T) {
	t.Parallel()
	plane := testbed.Start(t)
	t.Run("every kind of class", func(t *testing.T) {
		a := newAcceptRig(t, plane, everyKindOfClass, testbed.Node{Name: "node-mig"}, testbed.Node{Name: "node-shared"},
			testbed.Node{Name: "node-dra", Labels: map[string]string{corev1.LabelArchStable: "arm64"}})
		a.run(t, "passes, one Job at a time, and leaves nothing", acceptsEveryClass)
		a.run(t, "tests no class whose devices are taken", skipsBusyClasses)
		a.run(t, "confines its group to its own namespaces", confinesAcceptors)
	})
	t.Run("one node", func(t *testing.T) {
		a := newAcceptRig(t, plane, "{plain: {nodes: [node-a], model: gh200-144gb, gpus: 2}}", testbed.Node{Name: "node-a"})
		acceptFaults(t, a)
		acceptCleanup(t, a)
		acceptChecks(t, a)
	})
}

func acceptsEveryClass(t *testing.T, a *acceptRig) {
	armImage := "registry.example.org/sample@sha256:" + strings.Repeat("a", 64)
	run := a.accept("--image", "arm64="+armImage)
	var mu sync.Mutex
	var pods []corev1.PodSpec
	run.fate = func(w write) proxy.Fault {
		var job batchv1.Job
		if w.Resource != "jobs" || w.Verb != "create" || json.Unmarshal(w.Body, &job) != nil {
			return proxy.Pass
		}
		running, err := a.Client.CoreV1().Pods(w.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase!=Succeeded"})
		if err != nil || len(running.Items) > 0 {
			t.Errorf("%s starts beside %d pods: %v", job.Name, len(running.Items), err)
		}
		mu.Lock()
		defer mu.Unlock()
		pods = append(pods, job.Spec.Template.Spec)
		return proxy.Pass
	}
	run.start().expect(0, "5 passed, 0 failed, 0 not tested", "node-dra").expectLeft()
	mu.Lock()
	defer mu.Unlock()
	for _, pod := range pods {
		if arm := pod.NodeSelector[corev1.LabelArchStable] == "arm64"; *pod.RuntimeClassName != "nvidia" || arm != (pod.Containers[0].Image == armImage) {
			t.Errorf("a Job has %+v", pod)
		}
	}
	for _, w := range run.proxy.Writes() {
		if w.Verb == "delete" && !bytes.Contains(w.Body, []byte(`"preconditions":{"uid":"`)) {
			t.Errorf("%v goes by name alone", w)
		}
	}

	record := a.verify(evidence.Valid, a.fleet)
	expectResults(t, record, "dra/claimed passed", "dra/named passed", "mig/small passed", "mig/whole passed", "shared/replica passed")
	system, err := a.Client.CoreV1().Namespaces().Get(t.Context(), "kube-system", metav1.GetOptions{})
	check(t, err)
	v := record.Versions
	if len(pods) != 5 || record.ClusterUID != string(system.UID) || v.Operator != "v26.7.0" || v.DRA != "0.4.1" || v.Kubernetes != record.Results[0].Kubelet ||
		strings.Contains(fmt.Sprint(record), "node-") {
		t.Errorf("after %d Jobs the record is %+v", len(pods), record)
	}

	a.verify(evidence.OtherConfiguration, a.fleet, "--set", "gpu.pools.shared.sharing.replicas=8")
	text, err := os.ReadFile(a.evidence)
	check(t, err)
	check(t, os.WriteFile(a.evidence, bytes.Replace(text, []byte(`"payload":"ey`), []byte(`"payload":"ez`), 1), 0o600))
	a.verify(evidence.Tampered, a.fleet)
}

func skipsBusyClasses(t *testing.T, a *acceptRig) {
	const tolerant = "tolerations: [{operator: Exists}], "
	a.occupy("whole", usesGPU)
	a.occupy("named", tolerant+"containers: [{name: c, image: i, resources: {limits: {nvidia.com/gh200: 1}}}]")
	a.occupy("small", "containers: [{name: c, image: i, resources: {limits: {nvidia.com/mig-1g.18gb: 6}}}]")
	for _, name := range []string{"whole", "named", "small"} {
		a.AwaitRunning("ml", name)
	}
	// The replicas are free when the cluster is read, and taken before their Job starts.
	run := a.accept()
	run.fate = func(w write) proxy.Fault {
		if w.Verb == "create" && w.Resource == "namespaces" {
			pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "node-shared", Containers: []corev1.Container{{
				Name: "c", Image: "i", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu.shared": resource.MustParse("1")}},
			}}}}
			for i := range 8 {
				pod.Name = fmt.Sprint("replica-", i)
				if _, err := a.Client.CoreV1().Pods("ml").Create(t.Context(), pod, metav1.CreateOptions{}); err != nil {
					t.Error(err)
				}
			}
		}
		return proxy.Pass
	}
	run.start().expect(1, "--allow-untested").expectLeft()
	expectResults(t, a.verify(evidence.Incomplete, a.fleet), "dra/claimed passed", "dra/named not-tested no device is free", "mig/small passed",
		"mig/whole not-tested no device is free", "shared/replica not-tested no device is free")
	a.verify(evidence.Valid, a.fleet, "--allow-untested")
	if jobs := slices.DeleteFunc(run.proxy.Writes(), func(r proxy.Request) bool { return r.Verb != "create" || r.Resource != "jobs" }); len(jobs) != 3 {
		t.Errorf("the Jobs were %v, want none for what was known to be busy", jobs)
	}
	a.expectRunning("whole")
	a.expectRunning("named")
}
