package kube_test

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

// podWithPDB has a PodDisruptionBudget of its own, which allows one eviction.
const podWithPDB = `
{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, namespace: ml, labels: {app: %[1]s}}, spec: {nodeName: gpu, containers: [{name: c, image: i}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %[1]s, namespace: ml}, spec: {minAvailable: 0, selector: {matchLabels: {app: %[1]s}}}}
`

func TestAnEvictionThatRacesAnUpdateWastesNoAllowedDisruption(t *testing.T) {
	bed := testbed.New(t)
	bed.Apply(must(os.ReadFile("../../deploy/rbac.yaml")))
	bed.AddNode(testbed.Node{Name: "gpu", Model: "l40", GPUs: 2})
	through := bed.Proxy()
	operator := must(kube.Connect(kube.Options{Kubeconfig: bed.Kubeconfig(through.Config(bed.User("someone", "gpufleet:operators")))}))
	ctx := t.Context()
	pods, pdbs := bed.Client.CoreV1().Pods("ml"), bed.Client.PolicyV1().PodDisruptionBudgets("ml")

	run := func(name string) *corev1.Pod {
		bed.Apply(fmt.Appendf(nil, podWithPDB, name))
		bed.Eventually(func() error {
			if status := must(pdbs.Get(ctx, name, metav1.GetOptions{})).Status; status.DisruptionsAllowed != 1 {
				return fmt.Errorf("the PodDisruptionBudget has %+v", status)
			}
			return nil
		})
		return bed.Pod("ml", name)
	}
	annotate := func(name, key, value string) {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, key, value)
		must(pods.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}))
	}
	expectSpared := func(t *testing.T, name string) {
		t.Helper()
		status := must(pdbs.Get(ctx, name, metav1.GetOptions{})).Status
		if deleted := bed.Pod("ml", name).DeletionTimestamp; deleted != nil || status.DisruptionsAllowed != 1 || len(status.DisruptedPods) > 0 {
			t.Errorf("the pod was deleted at %v, and its PodDisruptionBudget has %+v", deleted, status)
		}
	}
	mayWrite := func() error { return nil }

	t.Run("a pod that changes before every request is evicted", func(t *testing.T) {
		pod := run("busy")
		var updates atomic.Int32
		through.BeforeWrite(func(proxy.Request) proxy.Fault {
			annotate("busy", "example.org/step", fmt.Sprint(updates.Add(1)))
			return proxy.Pass
		})
		defer through.BeforeWrite(nil)
		if err := operator.Evict(ctx, pod, mayWrite); err != nil {
			t.Fatal(err)
		}
		if after, err := pods.Get(ctx, "busy", metav1.GetOptions{}); err == nil && after.DeletionTimestamp == nil {
			t.Error("the pod is still there")
		}
	})
	t.Run("a pod that has asked to be protected stays", func(t *testing.T) {
		pod := run("protected")
		annotate("protected", "gpufleet.dev/do-not-evict", "true")
		if err := operator.Evict(ctx, pod, mayWrite); !apierrors.IsConflict(err) {
			t.Errorf("the eviction ended with %v", err)
		}
		expectSpared(t, "protected")
	})
	t.Run("a namesake stays", func(t *testing.T) {
		pod := run("namesake")
		pod.UID = "another"
		if err := operator.Evict(ctx, pod, mayWrite); !apierrors.IsConflict(err) {
			t.Errorf("the eviction ended with %v", err)
		}
		expectSpared(t, "namesake")
	})
	t.Run("a run that may no longer write evicts nothing", func(t *testing.T) {
		errLapsed := errors.New("the Lease has lapsed")
		if err := operator.Evict(ctx, run("lapsed"), func() error { return errLapsed }); !errors.Is(err, errLapsed) {
			t.Errorf("the eviction ended with %v", err)
		}
		expectSpared(t, "lapsed")
	})
}
