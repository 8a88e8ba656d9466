package testbed

import (
	"fmt"
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// loadPods starts each unfinished pod on its recorded node. A pod that had a controller is then adopted by a real one:
// a StatefulSet if it had one, and otherwise a ReplicaSet. The scheduler may place its replacements on any node.
func (b *Bed) loadPods(pods []*corev1.Pod) {
	b.t.Helper()
	owned := map[types.UID][]*corev1.Pod{}
	for _, pod := range pods {
		switch owner := metav1.GetControllerOf(pod); {
		case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		case len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil:
			b.t.Fatalf("pod %s/%s has claims, which only the scheduler can allocate: create it after loading", pod.Namespace, pod.Name)
		case owner == nil:
			b.createPod(pod, nil)
		case owner.Kind != "DaemonSet":
			owned[owner.UID] = append(owned[owner.UID], pod)
		}
	}
	for _, siblings := range owned {
		b.loadController(siblings)
	}
}

func (b *Bed) createPod(pod *corev1.Pod, extraLabels map[string]string) {
	b.t.Helper()
	b.createNamespace(pod.Namespace)
	pod = pod.DeepCopy()
	pod.OwnerReferences, pod.Labels = nil, withLabels(pod.Labels, extraLabels)
	_, err := b.Client.CoreV1().Pods(pod.Namespace).Create(b.t.Context(), pod, metav1.CreateOptions{})
	b.must(err)
}

func withLabels(labels, extra map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, labels)
	maps.Copy(all, extra)
	return all
}

func (b *Bed) loadController(pods []*corev1.Pod) {
	b.t.Helper()
	ctx, first, owner := b.t.Context(), pods[0], metav1.GetControllerOf(pods[0])
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"testbed.gpufleet.dev/owner": string(owner.UID)}}
	for _, pod := range pods {
		b.createPod(pod, selector.MatchLabels)
	}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: withLabels(first.Labels, selector.MatchLabels), Annotations: first.Annotations},
		Spec:       *first.Spec.DeepCopy(),
	}
	template.Spec.NodeName, template.Spec.RestartPolicy = "", corev1.RestartPolicyAlways
	meta, replicas := metav1.ObjectMeta{Name: owner.Name}, new(int32(len(pods)))

	var err error
	if owner.Kind == "StatefulSet" {
		_, err = b.Client.AppsV1().StatefulSets(first.Namespace).Create(ctx, &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
			Replicas: replicas, Selector: selector, Template: template, PodManagementPolicy: appsv1.ParallelPodManagement,
			Ordinals: &appsv1.StatefulSetOrdinals{Start: lowestOrdinal(owner.Name, pods)},
			// A rolling update would replace the adopted pods, which carry no revision.
			UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		}}, metav1.CreateOptions{})
	} else {
		_, err = b.Client.AppsV1().ReplicaSets(first.Namespace).Create(ctx, &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{
			Replicas: replicas, Selector: selector, Template: template,
		}}, metav1.CreateOptions{})
	}
	b.must(err)
	for _, pod := range pods {
		b.Eventually(func() error {
			if metav1.GetControllerOf(b.Pod(pod.Namespace, pod.Name)) == nil {
				return fmt.Errorf("%s has not adopted pod %s", owner.Name, pod.Name)
			}
			return nil
		})
	}
}

func lowestOrdinal(set string, pods []*corev1.Pod) int32 {
	lowest := int64(-1)
	for _, pod := range pods {
		ordinal, err := strconv.ParseInt(pod.Name[min(len(set)+1, len(pod.Name)):], 10, 32)
		if err == nil && (lowest < 0 || ordinal < lowest) {
			lowest = ordinal
		}
	}
	return int32(max(lowest, 0))
}

// Pod reads a pod from the API server.
func (b *Bed) Pod(namespace, name string) *corev1.Pod {
	b.t.Helper()
	pod, err := b.Client.CoreV1().Pods(namespace).Get(b.t.Context(), name, metav1.GetOptions{})
	b.must(err)
	return pod
}

// AwaitRunning waits until a pod of this name runs and is not being deleted.
func (b *Bed) AwaitRunning(namespace, name string) (pod *corev1.Pod) {
	b.t.Helper()
	b.Eventually(func() (err error) {
		pod, err = b.Client.CoreV1().Pods(namespace).Get(b.t.Context(), name, metav1.GetOptions{})
		if err == nil && (pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil) {
			return fmt.Errorf("pod %s/%s is %s: %+v", namespace, name, pod.Status.Phase, pod.Status.Conditions)
		}
		return err
	})
	return pod
}
