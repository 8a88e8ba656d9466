package repo

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// words are parts of the names and the keys of NVIDIA's charts, objects and configs.
var words = strings.Fields(`gpu-operator gpu_operator gpuOperator nvidia-device-plugin nvidia_device_plugin k8s-device-plugin dra-driver dra_driver
	nvidia.com/v1 gpufleet.dev/ migManager migStrategy mig-configs mig: "mig" toolkit: devicePlugin timeSlicing gpuResourcesEnabledOverride nvidiaDriverRoot`)

// HasWords reports whether a text is about NVIDIA's components.
func HasWords(text string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

// IsAboutNVIDIA is HasWords for a tree.
func IsAboutNVIDIA(tree *values.Value) bool {
	text, _ := tree.MarshalJSON()
	return HasWords(string(text))
}
