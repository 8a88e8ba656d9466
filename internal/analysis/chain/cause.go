package chain

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A knownCause is one that public reports show to be frequent, and that a pod's status and its node are enough to recognise.
type knownCause struct {
	applies func(w walk, link nvidia.Link, p site.StackPod, s state) bool
	// likely completes "probably because". It is empty if the status cannot tell the cause from a slow start.
	likely string
	fix    string
	// see is a link whose log is also worth reading.
	see nvidia.Link
}

// knownCauses are tried in order, after the phrases of nvidia.SymptomIn. The sources are issues of NVIDIA/gpu-operator.
var knownCauses = []knownCause{
	{ // #418, #647, #1212, #1623
		applies: func(_ walk, link nvidia.Link, _ site.StackPod, s state) bool {
			return link == nvidia.DriverLink && s.container == "nvidia-driver-ctr" && s.unpulled != "" && !strings.Contains(s.unpulled, "@")
		},
		fix: "the tag ends with the node's OS, so if it is not found, choose a driver.version that is published for that OS, or install the driver on the host",
	},
	{ // #286, #375, #1043, #1146
		applies: func(w walk, link nvidia.Link, _ site.StackPod, s state) bool {
			_, hasDriverPod := w.pod(nvidia.DriverLink)
			hostDriver := !hasDriverPod && w.group.Driver.ByOperator != site.Yes
			hardware := w.group.Hardware
			return link == nvidia.CUDATestLink && s.exited && hostDriver && nvidia.HasNVSwitch(hardware.Reported, hardware.GPUs)
		},
		likely: "Fabric Manager, which NVSwitch boards need, does not run beside the host's driver",
		fix:    `if the log says "system not yet initialized", install Fabric Manager at the driver's exact version, and start nvidia-fabricmanager.service`,
	},
	{ // #668, and NVIDIA/k8s-device-plugin#767
		applies: func(w walk, link nvidia.Link, _ site.StackPod, s state) bool {
			usesGPUs := link == nvidia.CUDATestLink || link == nvidia.PluginLink && strings.HasPrefix(s.container, "nvidia-device-plugin")
			return usesGPUs && s.exited && !w.group.Serving() && w.group.Labels[site.LabelMIGCapable] == "true"
		},
		fix: "a GPU in MIG mode with no MIG devices fails in this way, which nvidia-smi on the node would show",
	},
	{ // #349, #413, #432, #549, #730
		applies: func(_ walk, _ nvidia.Link, p site.StackPod, s state) bool {
			first := len(p.Spec.InitContainers) == 0 || s.container == "" || s.container == p.Spec.InitContainers[0].Name
			return s.phase == unstarted && first && site.HasNVIDIARuntime(&p.Spec)
		},
		fix: `if the events say no runtime for "nvidia" is configured, the toolkit has not set up the runtime that the kubelet uses`,
		see: nvidia.ToolkitLink,
	},
	{ // #297, #579, #1364, #1518, #1982
		applies: func(_ walk, link nvidia.Link, _ site.StackPod, s state) bool {
			return s.phase == failing && s.unpulled == "" && link.Awaits(s.container) == nvidia.ToolkitLink
		},
		fix: "that container only runs nvidia-smi through the toolkit, so the fault is in the toolkit, the runtime's config or the driver",
		see: nvidia.ToolkitLink,
	},
}

// addKnownCause adds to b what is known about the state s of its pod.
func (w walk) addKnownCause(b *Break, p site.StackPod, s state) {
	cause := w.causeOf(b.Link, p, s)
	if cause.likely != "" {
		b.What += ", probably because " + cause.likely
	}
	if cause.fix != "" {
		b.Fix = cause.fix + "; " + b.Fix
	}
	if command := w.Log(w.node.Name, cause.see); command != "" {
		b.Fix += " and " + command
	}
}

func (w walk) causeOf(link nvidia.Link, p site.StackPod, s state) knownCause {
	symptom := nvidia.SymptomIn(s.message)
	if symptom.Phrase != "" && !symptom.Vague {
		return knownCause{likely: symptom.Cause, fix: symptom.Fix}
	}
	for _, cause := range knownCauses {
		if cause.applies(w, link, p, s) {
			return cause
		}
	}
	return knownCause{}
}
