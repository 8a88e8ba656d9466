package nvidia

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A Symptom is a phrase in a container's status message whose cause is known.
type Symptom struct {
	Phrase string
	// Cause completes "probably because", and Fix gives the way out.
	Cause, Fix string
	// Vague is set if the phrase only says which program failed.
	Vague bool
}

// symptoms are tried in order. NVIDIA's programs write no termination message, so all
// of these come from the kubelet, the container runtime or the toolkit's hook.
var symptoms = []Symptom{
	{ // NVIDIA/k8s-device-plugin#1431, NVIDIA/gpu-operator#898
		Phrase: "driver/library version mismatch",
		Cause:  "the driver's libraries and its loaded kernel module have different versions",
		Fix:    "reboot the node if its driver was upgraded, and keep only one driver on it",
	},
	{ // NVIDIA/gpu-operator#511, #625
		Phrase: "load library failed: libnvidia-ml.so",
		Cause:  "the toolkit finds no driver libraries where it looks",
		Fix:    "make root in the toolkit's config.toml name the driver's root: / for a host driver, /run/nvidia/driver for the operator's",
	},
	{ // NVIDIA/gpu-operator#531
		Phrase: "unresolvable CDI devices",
		Cause:  "the node has no CDI spec with the device that the container asks for",
		Fix:    "compare the device with the output of nvidia-ctk cdi list on the node; the toolkit writes the operator's spec when it starts",
	},
	{ // The constraint NVIDIA_REQUIRE_CUDA of NVIDIA's CUDA images.
		Phrase: "unsatisfied condition: cuda>=",
		Cause:  "the image needs a newer CUDA than the node's driver supports",
		Fix:    "use an image with an older CUDA, or upgrade the driver",
	},
	{ // kubevirt/kubevirt#9617
		Phrase: "no cuda-capable device is detected",
		Cause:  "NVIDIA's runtime finds no GPU that the driver holds",
		Fix:    "run nvidia-smi on the node; if its GPUs are bound to vfio-pci, do not make nvidia the default runtime there",
	},
	{ // The prefix of every error of the toolkit's hook.
		Phrase: "nvidia-container-cli:",
		Cause:  "the toolkit cannot give the container its GPU",
		Fix:    "read the rest of the toolkit's message",
		Vague:  true,
	},
	{ // NVIDIA/gpu-operator#273, #418, #647, #1212
		Phrase: "code = NotFound desc = failed to pull",
		Cause:  "the registry has no such image",
		Fix:    "choose a version that the registry has",
	},
}

// SymptomIn returns the first known symptom in a status message, or the zero Symptom.
func SymptomIn(message string) Symptom {
	message = strings.ToLower(message) // NVML and the toolkit's hook spell the same error differently.
	for _, s := range symptoms {
		if strings.Contains(message, strings.ToLower(s.Phrase)) {
			return s
		}
	}
	return Symptom{}
}

// StartFailure returns the known symptom with which the runtime refused to start a container, or the zero Symptom.
// It ignores what a container wrote as it ended, and a failure that a later start has overcome.
func StartFailure(c corev1.ContainerStatus) Symptom { return SymptomIn(StartMessage(c)) }

// StartMessage returns the message in which StartFailure looks, or "".
func StartMessage(c corev1.ContainerStatus) string {
	if c.State.Running != nil {
		return ""
	}
	if w := c.State.Waiting; w != nil && (w.Reason == "CreateContainerError" || w.Reason == "RunContainerError") {
		return w.Message
	}
	ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	if ended != nil && (ended.Reason == "StartError" || ended.Reason == "ContainerCannotRun") {
		return ended.Message
	}
	return ""
}

// switchedProducts are words in the names of the GPUs that come eight to a board with NVSwitches.
var switchedProducts = []string{"A100-SXM", "A800-SXM", "H100-80GB-HBM3", "H800", "H20", "B200", "B300"}

// HasNVSwitch reports whether a node with that many GPUs of that product is likely to have NVSwitches, and so
// to need Fabric Manager. No label says so. Sources: NVIDIA/gpu-operator#286, #375 and #1043.
func HasNVSwitch(product string, gpus int) bool {
	product = strings.ReplaceAll(product, " ", "-")
	if gpus < 8 || strings.Contains(product, "NVL") || strings.Contains(product, "PCIe") {
		return false
	}
	for _, word := range switchedProducts {
		if strings.Contains(product, word) {
			return true
		}
	}
	return false
}
