package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

// jobSpecs differ in how they handle an eviction. The real Job controller decides which of them fail.
var jobSpecs = map[string]string{
	"default":           "",
	"no-retry":          "backoffLimit: 0",
	"one-retry":         "backoffLimit: 1",
	"one-retry-for-two": "backoffLimit: 1, parallelism: 2, completions: 2",
	"two-for-two":       "backoffLimit: 2, parallelism: 2, completions: 2",
	"ignores":           "backoffLimit: 0, podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}",
	"ignores-a-code":    "backoffLimit: 0, podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: In, values: [42]}}]}",
	"fails-on-eviction": "podFailurePolicy: {rules: [{action: FailJob, onPodConditions: [{type: DisruptionTarget}]}]}",
	"fails-on-any-code": "podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: NotIn, values: [42]}}]}",
	"index-no-retry":    "completionMode: Indexed, completions: 1, backoffLimitPerIndex: 0",
	"index-one-retry":   "completionMode: Indexed, completions: 1, backoffLimitPerIndex: 1",
}

func TestApplyLosesNoWork(t *testing.T) {
	scenario := scenarios(t)
	scenario("--force is asked for exactly the Jobs that an eviction fails", timeSliced, 1, func(t *testing.T, r *rig) {
		first := map[string][]corev1.Pod{}
		for name, spec := range jobSpecs {
			r.Apply(fmt.Appendf(nil, "{apiVersion: batch/v1, kind: Job, metadata: {name: %s, namespace: ml}, "+
				"spec: {template: {metadata: {labels: {app: %[1]s}}, spec: {restartPolicy: Never, %s}}, %s}}", name, usesNoGPU, spec))
		}
		for name, spec := range jobSpecs {
			first[name] = r.awaitPods(name, 1+strings.Count(spec, "parallelism"))
		}
		plan := r.command(readers, "plan", r.fleet, "-o=json").start().expect(0).output.String()
		r.careful().start().expect(1, "--force").expectNoWrites()

		r.careful("--force").start().expect(0)
		for name, pods := range first {
			asked := strings.Contains(plan, `"pod": "ml/`+pods[0].Name+`"`)
			if failed := r.awaitJobVerdict(name, pods); failed != asked {
				t.Errorf("Job %s failed: %t; --force was asked for: %t", name, failed, asked)
			}
		}
	})
	scenario("a generic ephemeral volume needs the flag of an emptyDir", timeSliced, 1, func(t *testing.T, r *rig) {
		r.runPod("scratch", "a", "", "volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {"+claimSpec+"}}}}], "+usesNoGPU)
		claims := r.Client.CoreV1().PersistentVolumeClaims("ml")
		r.Eventually(func() error {
			_, err := claims.Get(t.Context(), "scratch-v", metav1.GetOptions{})
			return err
		})
		r.careful().start().expect(1, "ephemeral volume", "--delete-emptydir-data").expectNoWrites()
		r.careful("--delete-emptydir-data").start().expect(0)
		r.Eventually(func() error {
			if _, err := claims.Get(t.Context(), "scratch-v", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return fmt.Errorf("the claim outlived its pod: %w", err)
			}
			return nil
		})
	})
	scenario("a pod that a local volume ties to its node is stranded", timeSliced, 2, func(_ *testing.T, r *rig) {
		r.Apply([]byte(localVolume))
		r.runStatefulSet("tied", 1, "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], "+usesGPU)
		r.careful("--nodes=a").start().expect(1, "ml/tied-0", "--allow-stranded").expectNoWrites()
		r.careful("--nodes=a", "--allow-stranded").start().expect(0)
		r.awaitUnschedulable("tied-0")
	})
	scenario("so are pods that use more than will remain", timeSliced, 2, func(_ *testing.T, r *rig) {
		r.runStatefulSet("full", 3, usesGPU)
		r.careful("--nodes=a").start().expect(1, "--allow-stranded").expectNoWrites()

		r.runStatefulSet("full", 2, usesGPU)
		r.careful("--nodes=a").start().expect(0)
		r.awaitPods("full", 2)
	})
	scenario("a pod that comes after the plan is not stranded either", timeSliced, 2, func(_ *testing.T, r *rig) {
		p := r.careful().until(after("cordon"))
		r.runStatefulSet("late", 1, usesGPU)
		p.expect(1, "ml/late-0", "--allow-stranded")
		r.expectRunning("late-0")
		r.expectAt(timeSliced, "a")
		r.expectAt(whole, "b")
	})
	scenario("nor is the last try of a Job that comes after the plan", timeSliced, 2, func(_ *testing.T, r *rig) {
		p := r.careful().until(after("cordon"))
		r.Apply([]byte("{apiVersion: batch/v1, kind: Job, metadata: {name: late, namespace: ml}, " +
			"spec: {backoffLimit: 0, template: {metadata: {labels: {app: late}}, spec: {restartPolicy: Never, " + usesNoGPU + "}}}}"))
		pod := r.awaitPods("late", 1)[0]
		p.expect(1, "would fail its Job")
		r.expectRunning(pod.Name)
		r.expectAt(whole, "b")
	})
	scenario("full nodes that come back with the same devices are not refused", pluginMIG, 2, func(_ *testing.T, r *rig) {
		r.runStatefulSet("half", 2, usesGPU)
		r.careful().start().expect(0)
		r.expectAt(pluginMIG, "a", "b")
		r.awaitPods("half", 2)
	})
	scenario("a workload that is created again midway counts once", pluginMIG, 3, func(t *testing.T, r *rig) {
		near := func(node string) string {
			return "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, " +
				"preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [" + node + "]}]}}]}}, " + usesGPU
		}
		r.runStatefulSet("one", 1, near("a"))
		r.runStatefulSet("two", 2, near("b"))
		r.careful("--nodes=c").start().expect(0)
		p := r.careful().until(after("cordon"))
		check(t, r.Client.AppsV1().StatefulSets("ml").Delete(t.Context(), "one", metav1.DeleteOptions{}))
		r.awaitPods("one", 0)
		r.runStatefulSet("one", 1, near("a"))
		p.expect(0)
		r.awaitPods("one", 1)
		r.awaitPods("two", 2)
	})
	scenario("a node with a dead GPU is skipped until its repair", timeSliced, 3, func(t *testing.T, r *rig) {
		r.Sim.SetFaults("b", sim.Faults{UnhealthyDevice: true})
		r.Settle()
		r.careful().start().expect(0, "lost a GPU", "2 nodes done")
		r.expectAt(timeSliced, "a", "c")
		if r.Node("b").Spec.Unschedulable {
			t.Error("b was cordoned")
		}
		r.Sim.SetFaults("b", sim.Faults{})
		r.Settle()
		r.finish(timeSliced)
	})
}

const (
	claimSpec   = "accessModes: [ReadWriteOnce], storageClassName: '', resources: {requests: {storage: 1Gi}}"
	localVolume = `
{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {
  accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, local: {path: /data},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a]}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: ml}, spec: {volumeName: disk, ` + claimSpec + `}}
`
)

// careful is like apply, but passes no flag that allows work to be lost.
func (r *rig) careful(flags ...string) *process {
	r.t.Helper()
	return r.command(operators, append([]string{"apply", r.fleet, "--yes"}, flags...)...)
}

func (r *rig) runStatefulSet(name string, replicas int, spec string) {
	r.t.Helper()
	r.Apply(fmt.Appendf(nil, "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %s, namespace: ml}, "+
		"spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {%[3]s}}}}", name, replicas, spec))
	r.awaitPods(name, replicas)
}

func (r *rig) podsOf(app string) []corev1.Pod {
	r.t.Helper()
	list, err := r.Client.CoreV1().Pods("ml").List(r.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	check(r.t, err)
	return list.Items
}

// awaitPods waits until the app has just so many pods, and all of them run.
func (r *rig) awaitPods(app string, count int) (pods []corev1.Pod) {
	r.t.Helper()
	r.Eventually(func() error {
		pods = r.podsOf(app)
		if len(pods) != count || slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.Status.Phase != corev1.PodRunning }) {
			return fmt.Errorf("%s does not have %d running pods", app, count)
		}
		return nil
	})
	return pods
}

func (r *rig) awaitUnschedulable(name string) {
	r.t.Helper()
	r.Settle()
	r.Eventually(func() error {
		pod, err := r.Client.CoreV1().Pods("ml").Get(r.t.Context(), name, metav1.GetOptions{})
		if err == nil && !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable }) {
			return fmt.Errorf("pod %s is %s on the node %q", name, pod.Status.Phase, pod.Spec.NodeName)
		}
		return err
	})
}

// awaitJobVerdict waits until the Job has failed, or has replaced all of its first pods.
func (r *rig) awaitJobVerdict(name string, first []corev1.Pod) (failed bool) {
	r.t.Helper()
	old := map[types.UID]bool{}
	for _, p := range first {
		old[p.UID] = true
	}
	r.Eventually(func() error {
		job, err := r.Client.BatchV1().Jobs("ml").Get(r.t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		failed = slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobFailed })
		replacements := slices.DeleteFunc(r.podsOf(name), func(p corev1.Pod) bool { return old[p.UID] })
		if !failed && len(replacements) < len(first) {
			return fmt.Errorf("the Job %s has neither failed nor replaced its pods", name)
		}
		return nil
	})
	return failed
}
