package site

import "fmt"

// PlatformGPUs is how a platform partitions and shares every GPU of a node, by settings of its
// own. Its device plugin advertises the result as nvidia.com/gpu. The zero value is whole GPUs.
type PlatformGPUs struct {
	// Profile is the MIG profile of which each GPU has as many devices as fit, or "".
	Profile string          `json:"mig"`
	Sharing SharingStrategy `json:"sharing"`
	// Replicas is 0 without Sharing.
	Replicas int `json:"replicas"`
}

// MaxReplicas keeps device counts far from overflowing. The device plugin itself has no limit for time-slicing.
const MaxReplicas = 10000

func (p PlatformGPUs) String() string {
	text := "whole GPUs"
	if p.Profile != "" {
		text = p.Profile + " MIG devices"
	}
	if p.Sharing != "" {
		text += fmt.Sprintf(" in %d %s replicas", p.Replicas, p.Sharing)
	}
	return text
}
