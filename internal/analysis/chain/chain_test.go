package chain_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const hookFailure = "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: " +
	"error running hook #0: exit status 1, stdout: , stderr: Auto-detected mode as 'legacy'\nnvidia-container-cli: initialization error: "

var off = map[string]any{"enabled": false}

// A number in a name is the issue of NVIDIA/gpu-operator whose pods were in such states.
var scenes = []struct {
	name   string
	set    func(s *scene)
	values string
	// want are texts of the only finding about the nodes' state. There is none if want is empty.
	want []string
	// silent are texts that it must not have.
	silent []string
}{{
	name: "a crashing toolkit, and not the pods that wait for it",
	set: func(s *scene) {
		s.pod("toolkit", "nvidia-container-toolkit-ctr", crashing())
		s.pod("validator", "toolkit-validation", crashing())
		s.wait("plugin", "mig")
	},
	want:   []string{"error broken-link", "is the container toolkit", "CrashLoopBackOff, 9 restarts, last exit code 1", "kubectl logs -n gpu toolkit-n1 -c nvidia-container-toolkit-ctr --previous"},
	silent: []string{"validator-n1", "plugin-n1", "mig-n1"},
}, {
	name:   "proposed values may be the fix",
	set:    func(s *scene) { s.pod("toolkit", "nvidia-container-toolkit-ctr", crashing()) },
	values: "toolkit: {enabled: true}\ndriver: {enabled: true}",
	want:   []string{"warning broken-link"},
}, {
	name: "every state of one crash loop is one finding",
	set: func(s *scene) {
		s.pod("driver", "nvidia-driver-ctr", after(running(), 5, 1, "Error", ""))
		s.addNode("n2")
		s.pod("driver", "nvidia-driver-ctr", corev1.ContainerStatus{RestartCount: 7, State: crashing().LastTerminationState})
		s.addNode("n3")
		s.pod("driver", "nvidia-driver-ctr", after(held("CrashLoopBackOff", ""), 1, 1, "Error", ""))
		s.addNode("n4")
		s.advertise("NVIDIA-L4", "1")
	},
	want: []string{"error broken-link", "on 3 nodes: n1, n2", "kubectl logs -n gpu driver-n2 -c nvidia-driver-ctr\n"},
}, {
	name: "one crash proves nothing",
	set: func(s *scene) {
		s.pod("plugin", "nvidia-device-plugin", after(held("CrashLoopBackOff", ""), 1, 1, "Error", ""))
	},
	want: []string{"warning broken-link", "is the device plugin"},
}, {
	name: "a driver that builds after a reboot is not an error, whatever fails behind it",
	set: func(s *scene) {
		s.pod("driver", "nvidia-driver-ctr", after(running(), 6, 255, "Unknown", ""))
		s.pod("validator", "toolkit-validation", crashing())
	},
	want: []string{"warning broken-link", "not ready is the driver", "if it lasts, run kubectl logs -n gpu driver-n1 -c nvidia-driver-ctr\n"},
}, {
	name: "nor during its upgrade",
	set: func(s *scene) {
		s.label("nvidia.com/gpu-driver-upgrade-state=pod-restart-required")
		s.pod("driver", "nvidia-driver-ctr", running())
		s.pod("validator", "toolkit-validation", crashing())
	},
}, {
	name: "a driver that fails is why the others stay paused",
	set: func(s *scene) {
		s.label("nvidia.com/gpu.deploy.device-plugin=paused-for-driver-upgrade")
		s.pod("driver", "k8s-driver-manager", crashing())
		s.remove("toolkit", "validator", "plugin")
	},
	want: []string{"error broken-link", "driver-n1 -c k8s-driver-manager --previous"},
}, {
	name: "a failed MIG run names its pod",
	set: func(s *scene) {
		s.label("nvidia.com/mig.config.state=failed")
		s.pod("mig", "", running())
	},
	want: []string{"error node-stuck", "kubectl logs -n gpu mig-n1 -c nvidia-mig-manager"},
}, {
	name: "1212: no driver image",
	set: func(s *scene) {
		s.pod("driver", "nvidia-driver-ctr", held("ImagePullBackOff", "Back-off pulling image"))
		s.wait("toolkit", "validator", "plugin")
	},
	want: []string{"error broken-link", "the image example.com/driver-driver:1 cannot be pulled", "kubectl describe pod -n gpu driver-n1", "driver.version"},
}, {
	name:   "560: the image of an init container",
	set:    func(s *scene) { s.pod("toolkit", "driver-validation", held("ImagePullBackOff", "")) },
	want:   []string{"error broken-link", "is the container toolkit: the image example.com/toolkit cannot"},
	silent: []string{"driver.version"},
}, {
	name: "OpenShift's build container fails while the driver waits for it",
	set: func(s *scene) {
		s.remove("driver")
		p := s.pod("openshift", "openshift-driver-toolkit-ctr", crashing())
		p.Status.ContainerStatuses[0] = corev1.ContainerStatus{Name: "nvidia-driver-ctr", State: running().State}
	},
	want: []string{"error broken-link", "is the driver", "-c openshift-driver-toolkit-ctr --previous"},
}, {
	name: "898: a container that never ran has events and no log",
	set: func(s *scene) {
		s.pod("validator", "toolkit-validation", after(held("CrashLoopBackOff", ""), 9, 128, "StartError", hookFailure+"nvml error: driver/library version mismatch: unknown"))
		s.wait("plugin")
	},
	want:   []string{"error broken-link", "have different versions", "version mismatch: unknown", "kubectl describe pod -n gpu validator-n1"},
	silent: []string{"kubectl logs", "containerd task"},
}, {
	name: "1364: a cause that no table has",
	set: func(s *scene) {
		s.pod("validator", "toolkit-validation", after(held("RunContainerError", hookFailure+"load library failed: libnvidia-container-go.so.1"), 4, 128, "StartError", ""))
	},
	want: []string{"error broken-link", "libnvidia-container-go.so.1", "and kubectl logs -n gpu toolkit-n1"},
}, {
	name: "730: no runtime for nvidia",
	set: func(s *scene) {
		s.pod("validator", "driver-validation", held("PodInitializing", "")).Spec.RuntimeClassName = new("nvidia")
		s.pod("plugin", "toolkit-validation", held("PodInitializing", ""))
	},
	want:   []string{"warning broken-link", "kubectl describe pod -n gpu validator-n1", `no runtime for "nvidia"`, "toolkit-n1"},
	silent: []string{"plugin-n1"},
}, {
	name: "a host without a driver",
	set: func(s *scene) {
		s.policy["driver"] = off
		s.remove("driver")
		s.wait("toolkit", "validator", "plugin")
	},
	want: []string{"warning broken-link", "is the driver: no pod installs it", "toolkit-n1 -c driver-validation"},
}, {
	name: "1043: NVSwitch with a host driver",
	set: func(s *scene) {
		s.policy["driver"] = off
		s.remove("driver")
		s.advertise("NVIDIA-H100-80GB-HBM3", "8")
		s.pod("validator", "cuda-validation", crashing())
		s.pod("cuda", "cuda-validation", crashing())
	},
	want:   []string{"warning broken-link", "Fabric Manager", "cuda-n1 -c cuda-validation"},
	silent: []string{"validator-n1"},
}, {
	name: "1848: the driver's container runs Fabric Manager itself",
	set: func(s *scene) {
		s.advertise("NVIDIA-H100-80GB-HBM3", "8")
		s.pod("validator", "cuda-validation", after(running(), 41, 1, "Error", ""))
		s.pod("cuda", "cuda-validation", crashing())
	},
	want:   []string{"warning broken-link", "CUDA test fails", "cuda-n1"},
	silent: []string{"Fabric"},
}, {
	name: "a test's pod that a Ready validator left behind",
	set: func(s *scene) {
		s.advertise("NVIDIA-L4", "1")
		s.pod("cuda", "cuda-validation", crashing())
	},
}, {
	name: "the validator's last check only waits for the plugin",
	set: func(s *scene) {
		s.pod("validator", "plugin-validation", crashing())
		s.pod("plugin", "config-manager", after(held("CrashLoopBackOff", ""), 9, 137, "OOMKilled", ""))
	},
	want:   []string{"error broken-link", "config-manager runs out of memory"},
	silent: []string{"validator-n1"},
}, {
	name:   "a Ready plugin that advertises nothing",
	set:    func(s *scene) { s.pod("validator", "plugin-validation", crashing()) },
	want:   []string{"warning drift", "kubectl logs -n gpu plugin-n1 -c nvidia-device-plugin"},
	silent: []string{"validator-n1"},
}, {
	name: "the MPS daemon comes before the plugin, and a starting MIG manager hides neither",
	set: func(s *scene) {
		s.pod("mig", "nvidia-mig-manager", held("ContainerCreating", ""))
		s.pod("mps", "mps-control-daemon-ctr", crashing())
		s.pod("plugin", "nvidia-device-plugin", crashing())
	},
	want: []string{"error broken-link", "is the MPS control daemon"},
}, {
	name: "401: feature discovery fails, so nothing shows the GPU",
	set: func(s *scene) {
		clear(s.node().Labels)
		s.remove("driver", "toolkit", "validator", "plugin")
		s.pod("nfd", "nfd-worker", crashing())
	},
	want: []string{"warning broken-link", "nfd-n1 -c nfd-worker --previous"},
}, {
	name: "no deploy labels",
	set: func(s *scene) {
		delete(s.node().Labels, "nvidia.com/gpu.deploy.driver")
		s.remove("driver", "toolkit", "validator", "plugin")
	},
	want: []string{"warning broken-link", "is the GPU Operator: it has not set", "operator-n1 -c gpu-operator"},
}, {
	name: "no deploy labels, since the operator crashes",
	set: func(s *scene) {
		delete(s.node().Labels, "nvidia.com/gpu.deploy.driver")
		s.remove("driver", "toolkit", "validator", "plugin")
		s.pod("operator", "gpu-operator", crashing())
	},
	want: []string{"error broken-link", "operator-n1 -c gpu-operator --previous"},
}, {
	name: "a label keeps the validator away",
	set: func(s *scene) {
		s.label("nvidia.com/gpu.deploy.operator-validator=false")
		s.remove("validator")
		s.wait("plugin")
	},
	want: []string{"kubectl label node n1 nvidia.com/gpu.deploy.operator-validator=true"},
}, {
	name: "a DaemonSet without its pod",
	set: func(s *scene) {
		s.daemonSet("nvidia-gpu-driver-ubuntu24.04-7f9c", s.pod("driver", "", running()))
		s.remove("driver")
		s.wait("toolkit", "validator", "plugin")
	},
	want: []string{"warning broken-link", "is the driver: it has no pod", "kubectl describe daemonset -n gpu nvidia-gpu-driver-ubuntu24.04-7f9c"},
}, {
	name: "a dump with only the pod that fails",
	set: func(s *scene) {
		s.pods = nil
		s.pod("plugin", "nvidia-device-plugin", crashing())
	},
	want: []string{"error broken-link", "is the device plugin"},
}, {
	name: "a pod that is bound to no node",
	set: func(s *scene) {
		p := s.pod("toolkit", "", running())
		p.Spec.NodeName = ""
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: "In", Values: []string{"n1"}}}}},
		}}}
		p.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable", Message: "1 Too many pods."},
		}}
	},
	want: []string{"cannot be scheduled", "Too many pods", "kubectl describe pod -n gpu toolkit-n1"},
}, {
	name: "an evicted pod",
	set: func(s *scene) {
		s.pod("driver", "", running()).Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "The node was low on resource: ephemeral-storage."}
	},
	want: []string{"warning broken-link", "Evicted", "ephemeral-storage"},
}, {
	name: "a pod that has been replaced",
	set: func(s *scene) {
		s.advertise("NVIDIA-L4", "1")
		old := s.pod("plugin", "nvidia-device-plugin", crashing())
		old.Name = "old"
		old.CreationTimestamp = metav1.Unix(1, 0)
		s.pod("plugin", "", running()).CreationTimestamp = metav1.Unix(2, 0)
	},
}, {
	name: "a standalone plugin, in a cluster that shows no GPU",
	set: func(s *scene) {
		s.policy = nil
		s.pods = nil
		clear(s.node().Labels)
		s.pod("standalone", "nvidia-device-plugin-ctr", crashing())
	},
	want: []string{"warning broken-link", "standalone-n1 -c nvidia-device-plugin-ctr"},
}, {
	name: "a standalone plugin on a node without GPUs, beside one that has them",
	set: func(s *scene) {
		s.policy = nil
		s.pods = nil
		clear(s.node().Labels)
		s.pod("standalone", "nvidia-device-plugin-ctr", crashing())
		s.addNode("n2")
		s.advertise("NVIDIA-L4", "1")
	},
}, {
	name: "the DRA plugin waits for the driver",
	set: func(s *scene) {
		s.policy = nil
		s.pods = nil
		s.wait("dra")
		s.others = append(s.others, map[string]any{"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": map[string]any{"name": "s"}})
	},
	want: []string{"is the driver", "dra-n1 -c init-container"},
}, {
	name:   "a dump without pods",
	set:    func(s *scene) { s.pods = nil },
	want:   []string{"warning drift", "kubectl get pods,daemonsets -A"},
	silent: []string{"log"},
}, {
	name: "pods without statuses prove no other pod absent",
	set: func(s *scene) {
		s.pods = nil
		s.pod("plugin", "", running()).Status = corev1.PodStatus{Phase: corev1.PodPending}
	},
	want: []string{"warning drift", "a new snapshot"},
}, {
	name: "a dump's text is neither run nor leaked",
	set: func(s *scene) {
		s.pod("driver", "nvidia-driver-ctr", after(crashing(), 9, 1, "Error", "cannot reach https://bot:hunter2x@mirror.example.org/")).Name = "a; reboot"
	},
	want:   []string{"kubectl logs -n gpu POD -c", "mirror.example.org"},
	silent: []string{"hunter2x"},
}}

func TestTheFirstBrokenLinkIsNamed(t *testing.T) {
	for _, c := range scenes {
		t.Run(c.name, func(t *testing.T) {
			s := newScene()
			c.set(s)
			var found []string
			for _, f := range s.check(t, c.values) {
				if slices.Contains([]string{"broken-link", "drift", "node-stuck"}, f.Rule) {
					text := fmt.Sprintf("%s %s: %s\n%s\n", f.Severity, f.Rule, f.Message, f.Fix)
					for _, note := range f.Related {
						text += note.Message + "\n"
					}
					found = append(found, text)
				}
			}
			t.Log(strings.Join(found, "\n"))
			if len(found) != min(len(c.want), 1) {
				t.Fatalf("got %d findings", len(found))
			}
			for _, text := range c.want {
				if !strings.Contains(found[0], text) {
					t.Errorf("the finding lacks %q", text)
				}
			}
			for _, text := range c.silent {
				if strings.Contains(found[0], text) {
					t.Errorf("the finding has %q", text)
				}
			}
		})
	}
}
