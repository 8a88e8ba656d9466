package gpu

import "strings"

// Resource is the device plugin's name for a whole GPU.
const Resource = "nvidia.com/gpu"

// MIGResource returns the device plugin's name for a slice under the mixed strategy.
func MIGResource(profile string) string { return "nvidia.com/mig-" + dotted(profile) }

// SharedResource returns the name that a resource takes when its shares are renamed.
func SharedResource(name string) string { return name + ".shared" }

// dotted spells a profile for resource names and label values, which allow no plus sign.
func dotted(profile string) string { return strings.ReplaceAll(profile, "+", ".") }
