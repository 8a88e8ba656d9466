package kube_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const workloads = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: unrelated, namespace: gpu-operator}, data: {key: hunter2}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: ml, annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}}
spec:
  schedule: "0 0 30 2 *"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i, env: [{name: K, value: hunter2}]}]}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: ml, labels: {app: web}, annotations: {note: hunter2, gpufleet.dev/do-not-evict: "true"}}
spec: {nodeName: gpu, containers: [{name: c, image: i, args: [hunter2], env: [{name: K, value: hunter2}]}]}
`

func TestOnARealAPIServer(t *testing.T) {
	bed := testbed.New(t)
	bed.Apply(must(os.ReadFile("../../deploy/rbac.yaml")))
	bed.InstallOperator("gpu-operator", []byte(`devicePlugin: {config: {create: true, name: shares, data: {any: "version: v1"}}}`))
	bed.AddNode(testbed.Node{Name: "gpu", Model: "l40", GPUs: 2, Labels: map[string]string{"example.org/rack": "7"}})
	bed.Apply([]byte(workloads))
	bed.Settle()
	through := bed.Proxy()
	as := func(groups ...string) *kube.Cluster {
		return must(kube.Connect(kube.Options{Kubeconfig: bed.Kubeconfig(through.Config(bed.User("someone", groups...)))}))
	}
	ctx, operator := t.Context(), as("gpufleet:operators")

	t.Run("a reader sees every kind, and no credential", func(t *testing.T) {
		inventory := must(as("gpufleet:readers").Read(ctx))
		if len(inventory.Warnings) > 0 || len(inventory.Kinds) != 21+len(customKinds()) || inventory.Source != "testbed" || !strings.HasPrefix(inventory.Version, "v1.") {
			t.Errorf("read %v from %s %s, with the warnings %v", inventory.Kinds, inventory.Source, inventory.Version, inventory.Warnings)
		}
		text := string(must(json.Marshal(inventory.Objects)))
		for part, want := range map[string]bool{
			`"kind":"ClusterPolicy"`: true, `"kind":"CronJob"`: true, `"kind":"Namespace"`: true, `"any":"version: v1"`: true,
			"MIG_STRATEGY": true, "do-not-evict": true, "hunter2": false, "managedFields": false, `"name":"default"`: false,
		} {
			if strings.Contains(text, part) != want {
				t.Errorf("the inventory has %s: %t, want %t", part, !want, want)
			}
		}
	})
	t.Run("a forbidden kind is unknown, and one that is not served is empty", func(t *testing.T) {
		inventory := must(as().Read(ctx))
		if !slices.Equal(inventory.Kinds, customKinds()) || len(inventory.Warnings) != 20 || !strings.Contains(inventory.Warnings[0], "Node is unknown") {
			t.Errorf("read %v, with the warnings %q", inventory.Kinds, inventory.Warnings)
		}
	})
	t.Run("a reader cannot watch", func(t *testing.T) {
		if err := as("gpufleet:readers").Watch(ctx, func(string) bool { return true }, &names{}); !apierrors.IsForbidden(err) {
			t.Errorf("the watch ended with %v", err)
		}
	})
	t.Run("a write is conditional, and touches only what differs", func(t *testing.T) {
		from := must(operator.Observe(ctx, "gpu")).Node
		delete(from.Labels, "example.org/rack")
		to := from.DeepCopy()
		to.Labels["gpufleet.dev/pool"] = "a"
		namesake := from.DeepCopy()
		namesake.UID = "another"
		if _, err := operator.WriteNode(ctx, namesake, to); err == nil {
			t.Error("a write for another UID was accepted")
		}
		must(operator.WriteNode(ctx, from, to))
		if _, err := operator.WriteNode(ctx, from, to); !apierrors.IsConflict(err) {
			t.Errorf("a write from an old version ended with %v", err)
		}
		if labels := bed.Node("gpu").Labels; labels["gpufleet.dev/pool"] != "a" || labels["example.org/rack"] != "7" {
			t.Errorf("the labels are %v", labels)
		}
	})
	t.Run("an eviction is of one version of one pod, within its PodDisruptionBudget", func(t *testing.T) {
		pod := bed.AwaitRunning("ml", "web")
		mayWrite := func() error { return nil }
		old, namesake := pod.DeepCopy(), pod.DeepCopy()
		old.ResourceVersion, namesake.UID = "1", "another"
		for _, p := range []*corev1.Pod{old, namesake} {
			if err := operator.Evict(ctx, p, mayWrite); !apierrors.IsConflict(err) {
				t.Errorf("the eviction ended with %v", err)
			}
		}
		bed.Apply([]byte("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: keep, namespace: ml}, spec: {minAvailable: 1, selector: {}}}"))
		var blocked *kube.PDBError
		if err := operator.Evict(ctx, pod, mayWrite); !errors.As(err, &blocked) || !strings.Contains(err.Error(), "keep") {
			t.Errorf("the eviction ended with %v", err)
		}
	})
	t.Run("a list has every page, and a watch outlives a break", func(t *testing.T) {
		for i := range 510 {
			must(bed.Client.BatchV1().CronJobs("ml").Create(ctx, pausedCronJob(i), metav1.CreateOptions{}))
		}
		var pages atomic.Int32
		through.BeforeRead(func(r proxy.Request) proxy.Fault {
			if r.Resource == "cronjobs" && pages.Add(1) == 2 {
				return proxy.ServerError
			}
			return proxy.Pass
		})
		if got := strings.Count(string(must(json.Marshal(must(operator.Read(ctx)).Objects))), `"kind":"CronJob"`); got != 511 || pages.Load() != 3 {
			t.Errorf("read %d CronJobs in %d requests, want 511 in 3", got, pages.Load())
		}
		seen := &names{}
		if err := operator.Watch(t.Context(), func(node string) bool { return node == "gpu" }, seen); err != nil || !seen.has("web") {
			t.Fatalf("the watch began with %v", err)
		}
		through.DropWatches()
		if err := bed.Client.CoreV1().Pods("ml").Delete(ctx, "web", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		bed.Eventually(func() error { return map[bool]error{true: errors.New("the pod is still seen")}[seen.has("web")] })
	})
}

// customKinds are those that the test bed does not serve.
func customKinds() (names []string) {
	for _, k := range manifest.CustomKinds {
		if k.Resource != "" {
			names = append(names, k.Name())
		}
	}
	return names
}

func pausedCronJob(i int) *batchv1.CronJob {
	job := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("job-", i)}, Spec: batchv1.CronJobSpec{Schedule: "@daily", Suspend: new(true)}}
	job.Spec.JobTemplate.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "c", Image: "i"}}}
	return job
}

// names is a Sink that knows which objects exist.
type names struct{ sync.Map }

func (n *names) Put(o runtime.Object)    { n.Store(must(meta.Accessor(o)).GetName(), nil) }
func (n *names) Remove(o runtime.Object) { n.Delete(must(meta.Accessor(o)).GetName()) }

func (n *names) has(name string) bool {
	_, has := n.Load(name)
	return has
}
