package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

// installKueue applies Kueue's CRDs. Its controller does not run, so no version is converted.
func (r *rig) installKueue(shared string) {
	files, err := filepath.Glob(filepath.Join(shared, "upstream", "scheduling", "kueue", "*.yaml"))
	check(r.t, err)
	for _, file := range files {
		crd, err := os.ReadFile(file)
		check(r.t, err)
		r.Apply(crd)
		var object unstructured.Unstructured
		check(r.t, yaml.Unmarshal(crd, &object))
		resource, group, _ := strings.Cut(object.GetName(), ".")
		r.Eventually(func() error {
			served, err := r.Client.Discovery().ServerResourcesForGroupVersion(group + "/v1beta2")
			if err != nil || strings.Contains(served.String(), resource) {
				return err
			}
			return fmt.Errorf("%s are not served yet", resource)
		})
	}
}

func queueWith(gpus int) []byte {
	return fmt.Appendf(nil, `{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: research, annotations: {note: hunter2}}, spec: {
  namespaceSelector: {matchLabels: {team: research}},
  resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: big, resources: [{name: nvidia.com/gpu, nominalQuota: %d}]}]}]}}`, gpus)
}

const kueueObjects = `
apiVersion: v1
kind: Namespace
metadata: {name: default, labels: {team: research}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kueue-manager-config, namespace: kueue-system}
data:
  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    leaderElection: {resourceName: hunter2}
    resources: {excludeResourcePrefixes: [memory]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: big}
spec:
  nodeLabels: {example.com/pool: big}
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: batch, namespace: default}
spec: {clusterQueue: research}
`

func queuedJob(queue string, pods int, limits string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: default, labels: {kueue.x-k8s.io/queue-name: %s}}, spec: {suspend: true, parallelism: %d, template: {spec: %s}}}",
		queue, pods, asking(limits, "restartPolicy: Never"))
}

func TestKueuesQueuesOnTheAPIServer(t *testing.T) {
	shared := need.Shared(t)
	scenarios(t)("serve follows them from when their CRDs come", whole, 1, func(t *testing.T, r *rig) {
		r.AddNode(testbed.Node{
			Name: "big", Model: "l40", GPUs: 4, Labels: map[string]string{"example.com/pool": "big"},
			Taints: []corev1.Taint{{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}},
		})
		r.Settle()
		w := r.webhook()
		var watches, denies atomic.Bool
		w.proxy.BeforeRead(func(request proxy.Request) proxy.Fault {
			ofQueues := request.Resource == "clusterqueues"
			if ofQueues && request.Verb == "watch" {
				watches.Store(true)
			}
			if ofQueues && denies.Load() {
				return proxy.Deny
			}
			return proxy.Pass
		})
		w.open()
		w.comesTo(denied, podAsking("nvidia.com/gpu: 3", ""))
		one := queuedJob("batch", 1, "nvidia.com/gpu: 3, memory: 1Mi")
		two := queuedJob("batch", 2, "nvidia.com/gpu: 3")
		w.comesTo("admitted", podAsking("nvidia.com/gpu: 3", "tolerations: [{operator: Exists}]"))
		w.admits("default", two)

		r.installKueue(shared)
		r.Apply([]byte(kueueObjects))
		r.Apply(queueWith(4))
		w.comesTo(denied+": Job default/j can never run: ClusterQueue research has at most 4", two)
		w.admits("default", one)
		w.comesTo(denied+": Job default/j can never run: ClusterQueue research does not cover cpu", queuedJob("batch", 1, "nvidia.com/gpu: 3, cpu: 1"))
		w.comesTo("admitted Warning: gpufleet: Job default/j is not admitted as its queue stands: the namespace default has no LocalQueue next", queuedJob("next", 1, "nvidia.com/gpu: 3"))
		if log := w.output.String(); strings.Contains(log, "unknown") || strings.Contains(log, "forbidden") {
			t.Errorf("the shipped access is not enough:\n%s", log)
		}

		// A snapshot gives the live cluster's verdicts, and has nothing that is not read.
		dir := t.TempDir()
		jobs := filepath.Join(dir, "jobs.yaml")
		recorded := filepath.Join(dir, "snapshot.json")
		check(t, os.WriteFile(jobs, []byte("---\n"+one+"\n---\n"+strings.Replace(queuedJob("batch", 1, "cpu: 1"), "name: j", "name: k", 1)), 0o600))
		r.command("gpufleet:readers", "snapshot", "--out", recorded).start().expect(0)
		for _, cluster := range []string{"--live", recorded} {
			fit := r.command("gpufleet:readers", "fit", jobs, cluster)
			if cluster == recorded {
				fit.cmd.Args = fit.cmd.Args[:len(fit.cmd.Args)-2] // It takes no kubeconfig.
			}
			fit.start().expect(1, "Job default/j fits on 1 node\nJob default/k can never run", "does not cover cpu")
		}
		text, err := os.ReadFile(recorded)
		check(t, err)
		if strings.Contains(string(text), "hunter2") {
			t.Error("the snapshot has text that is not read")
		}

		r.Eventually(func() error {
			if !watches.Load() {
				return errors.New("serve does not watch the ClusterQueues")
			}
			return nil
		})
		r.Apply(queueWith(6))
		w.comesTo("admitted", two)

		three := queuedJob("batch", 3, "nvidia.com/gpu: 3")
		w.comesTo(denied, three)
		denies.Store(true)
		r.Apply(queueWith(5))
		w.comesTo("admitted", three)
		w.comesTo(denied, podAsking("nvidia.com/gpu: 3", ""))
	})
}
