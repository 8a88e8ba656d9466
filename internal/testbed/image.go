package testbed

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"gpufleet.dev/gpufleet/internal/testbed/controlplane"
)

// An Image is a real program, which the kubelets run in the pods that name it.
type Image struct {
	Name string
	// Entrypoint is the path of a program on this machine.
	Entrypoint string
	// Roots maps each node to the folder that acts as its file system. On any other node
	// the program does not start, and the pod stays Running.
	Roots map[string]string
}

// Serve runs the image's pods until the test ends. The program is a plain process
// with the rights of its pod's service account. There are no mounts, so an argument
// that is the path of a hostPath mount is replaced by that path in the node's root.
func (b *Bed) Serve(image Image) {
	ctx, dir := b.t.Context(), b.t.TempDir()
	var running sync.WaitGroup
	b.t.Cleanup(running.Wait)
	running.Go(func() {
		for started := map[types.UID]bool{}; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			pods, err := b.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})
			if err != nil {
				continue
			}
			for _, pod := range pods.Items {
				if pod.Spec.Containers[0].Image == image.Name && image.Roots[pod.Spec.NodeName] != "" && !started[pod.UID] {
					started[pod.UID] = true
					running.Go(func() { b.endPod(ctx, &pod, b.runPod(ctx, image, &pod, filepath.Join(dir, string(pod.UID)))) })
				}
			}
		}
	})
}

// runPod runs the pod's program, and returns how it ended.
func (b *Bed) runPod(ctx context.Context, image Image, pod *corev1.Pod, kubeconfig string) *corev1.ContainerStateTerminated {
	token, err := b.Client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err == nil {
		config := rest.CopyConfig(b.Admin)
		config.BearerToken = token.Status.Token
		err = controlplane.WriteKubeconfig(kubeconfig, config)
	}
	var log []byte
	if err == nil {
		cmd := exec.CommandContext(ctx, image.Entrypoint, mountedArgs(pod, image.Roots[pod.Spec.NodeName])...)
		cmd.Env = []string{"KUBECONFIG=" + kubeconfig}
		log, err = cmd.CombinedOutput()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: int32(exit.ExitCode()), Message: string(log)}
	} else if err != nil {
		return &corev1.ContainerStateTerminated{Reason: "StartError", ExitCode: 128, Message: err.Error()}
	}
	return &corev1.ContainerStateTerminated{Reason: "Completed"}
}

func mountedArgs(pod *corev1.Pod, root string) []string {
	container := pod.Spec.Containers[0]
	args := slices.Clone(container.Args)
	for _, mount := range container.VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if i := slices.Index(args, mount.MountPath); i >= 0 && volume.Name == mount.Name && volume.HostPath != nil {
				args[i] = filepath.Join(root, volume.HostPath.Path)
			}
		}
	}
	return args
}

// endPod writes the pod's final status, unless the pod is already gone.
func (b *Bed) endPod(ctx context.Context, pod *corev1.Pod, end *corev1.ContainerStateTerminated) {
	pods, container := b.Client.CoreV1().Pods(pod.Namespace), pod.Spec.Containers[0]
	_ = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		latest, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if latest.Status.Phase = corev1.PodSucceeded; end.ExitCode != 0 {
			latest.Status.Phase = corev1.PodFailed
		}
		latest.Status.Conditions = nil
		latest.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: container.Name, Image: container.Image, State: corev1.ContainerState{Terminated: end}}}
		_, err = pods.UpdateStatus(ctx, latest, metav1.UpdateOptions{})
		return err
	})
}
