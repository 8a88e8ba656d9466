package fit_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/testbed"
)

var busyPods = flag.Int("pods", 10, "how many pods are submitted to each busy cluster")

// TestTheSchedulerAgreesOnWhoWaits submits pods to a crowded cluster of simulated GPU nodes, under a real
// API server and scheduler. Each must wait if and only if fit says so, and must get a node after fit's remedy.
func TestTheSchedulerAgreesOnWhoWaits(t *testing.T) {
	plane := testbed.Start(t)
	counts := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*clusters; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := newBusyCluster(t, plane.Bed(t), seed)
			for i := range *busyPods {
				if i%2 == 0 {
					c.mishap()
				}
				c.follow(c.newPod(c.pick(c.open, c.open, c.limited)), counts)
				c.quiesce()
			}
		})
	}
	t.Log(counts)
	if !t.Failed() && counts["bound after the remedy"] < counts["pods"]/5 {
		t.Error("too few pods waited to test much")
	}
}

// follow takes a pod from its creation, through its gate, to a node.
func (c *busyCluster) follow(pod *corev1.Pod, counts map[string]int) {
	counts["pods"]++
	if !c.admit(pod, counts) {
		return
	}
	claimless := c.awaitClaim(pod)
	gated, _ := c.ask(c.live, pod)
	if !gated.Fits && !schedulable(gated.Verdict) && len(gated.Now.Remedy) == 0 {
		counts["can never run"]++
	}
	if slices.ContainsFunc(gated.Warnings, func(w string) bool { return strings.Contains(w, "may stay Pending") }) {
		c.remove(pod.Namespace, pod.Name) // It depends on the order in which the scheduler takes the nodes.
		return
	}
	reasons := gated.Now.Reasons
	if len(reasons) == 0 || reasons[0].Cause != fit.Gated {
		c.t.Fatalf("the gate is not the first reason: %s", asJSON(gated))
	}
	_, err := c.bed.Client.CoreV1().Pods(pod.Namespace).Patch(c.t.Context(), pod.Name, types.MergePatchType, []byte(`{"spec":{"schedulingGates":null}}`), metav1.PatchOptions{})
	must(c.t, err)
	if len(reasons) == 1 {
		c.awaitNode(pod, gated)
		counts["bound at once"]++
		return
	}
	if node := c.awaitAttempt(pod, claimless); node != "" {
		c.t.Fatalf("it was said to wait, and is bound to %s: %s\n%s", node, asJSON(gated), asJSON(pod))
	}
	waiting := c.askEveryInput(pod)
	counts["left Pending"]++
	if len(waiting.Now.Reasons) == 0 {
		c.t.Fatalf("it is Pending, and has no reason: %s\n%s", asJSON(waiting), asJSON(pod))
	}
	for _, reason := range waiting.Now.Reasons {
		counts["cause "+string(reason.Cause)]++
	}
	if len(waiting.Now.Remedy) == 0 {
		if waiting.Fits {
			counts["fits, and has no remedy"]++
			c.t.Logf("no remedy: %s", asJSON(waiting))
		}
		c.remove(pod.Namespace, pod.Name)
		return
	}
	c.carryOut(waiting.Now.Remedy)
	c.awaitNode(pod, waiting)
	counts["bound after the remedy"]++
	for _, step := range waiting.Now.Remedy {
		counts["step "+string(step.Action)]++
	}
}

// admit creates the pod. Where a quota refuses it, fit must have said so of its manifest, and its remedy must help.
func (c *busyCluster) admit(pod *corev1.Pod, counts map[string]int) (created bool) {
	if pod.Namespace != c.limited {
		must(c.t, c.create(pod))
		return true
	}
	manifest := pod.DeepCopy()
	manifest.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	request := c.live
	request.Paths = []string{c.write([]byte(asJSON(manifest)))}
	report, err := load(c.t, request).FitNow(nil)
	must(c.t, err)
	result := report.Workloads[0]
	if !result.Fits {
		return c.create(pod) == nil
	}
	stopsPod := func(o fit.Obstacle) bool { return strings.Contains(o.Message, "it needs") }
	if result.Now != nil && slices.ContainsFunc(result.Now.Reasons, stopsPod) {
		if err := c.create(pod); !apierrors.IsForbidden(err) {
			c.t.Fatalf("a quota was said to refuse it, and the API server says %v: %s", err, asJSON(result))
		}
		counts["refused by a quota"]++
		c.carryOut(result.Now.Remedy)
	}
	c.bed.Eventually(func() error { return c.create(pod) }) // The API server reads quotas from a cache.
	return true
}

// awaitClaim waits until the claim of the pod's template is made, and reports whether a quota refuses it instead.
func (c *busyCluster) awaitClaim(pod *corev1.Pod) (refused bool) {
	if len(pod.Spec.ResourceClaims) == 0 || pod.Spec.ResourceClaims[0].ResourceClaimTemplateName == nil {
		return false
	}
	c.bed.Eventually(func() error {
		if len(c.bed.Pod(pod.Namespace, pod.Name).Status.ResourceClaimStatuses) > 0 {
			return nil
		}
		selector := "reason=FailedResourceClaimCreation,involvedObject.name=" + pod.Name
		events, err := c.bed.Client.CoreV1().Events(pod.Namespace).List(c.t.Context(), metav1.ListOptions{FieldSelector: selector})
		must(c.t, err)
		refused = slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, "exceeded quota") })
		if !refused {
			return errors.New("its claim is not made yet")
		}
		return nil
	})
	return refused
}

// awaitAttempt returns the pod's node, or "" once the scheduler has found none. That does not try a pod that lacks its claim.
func (c *busyCluster) awaitAttempt(pod *corev1.Pod, claimless bool) (node string) {
	c.bed.Eventually(func() error {
		stored := c.bed.Pod(pod.Namespace, pod.Name)
		node = stored.Spec.NodeName
		refused := slices.ContainsFunc(stored.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Reason == corev1.PodReasonUnschedulable || c.Reason == corev1.PodReasonSchedulerError
		})
		if node == "" && !refused && !claimless {
			return fmt.Errorf("the scheduler has not tried %s", asJSON(stored))
		}
		return nil
	})
	return node
}

func (c *busyCluster) awaitNode(pod *corev1.Pod, said fit.Result) {
	c.bed.Eventually(func() error {
		if stored := c.bed.Pod(pod.Namespace, pod.Name); stored.Spec.NodeName == "" {
			return fmt.Errorf("it has no node, after %s\n%s\n%s", asJSON(said), asJSON(stored.Spec), asJSON(stored.Status))
		}
		return nil
	})
}

func (c *busyCluster) ask(request engine.Request, pod *corev1.Pod) (fit.Result, *engine.Cluster) {
	cluster := load(c.t, request)
	report, err := cluster.FitNow([]string{pod.Namespace + "/" + pod.Name})
	must(c.t, err)
	return report.Workloads[0], cluster
}

// askEveryInput returns the answer from the live cluster, once a dump and a snapshot give the same.
func (c *busyCluster) askEveryInput(pod *corev1.Pod) (live fit.Result) {
	c.bed.Eventually(func() error {
		var cluster *engine.Cluster
		live, cluster = c.ask(c.live, pod)
		for name, path := range map[string]string{"dump": c.dump(), "snapshot": c.snapshot(cluster.Connection)} {
			other, _ := c.ask(engine.Request{Paths: []string{path}}, pod)
			other.Now.SchedulerMessage = live.Now.SchedulerMessage
			if !reflect.DeepEqual(other.Now, live.Now) {
				return fmt.Errorf("the %s gives %s, and the live cluster %s", name, asJSON(other.Now), asJSON(live.Now))
			}
		}
		return nil
	})
	return live
}

func asJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}
