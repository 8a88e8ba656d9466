package gpu

import "strings"

// Resource is the device plugin's name for a whole GPU.
const Resource = "nvidia.com/gpu"

// MIGResource returns the device plugin's resource name for a MIG device under the mixed strategy.
func MIGResource(profile string) string { return "nvidia.com/mig-" + dotted(profile) }

// SharedResource returns the name under which the device plugin advertises a resource's replicas if renameByDefault is set.
func SharedResource(name string) string { return name + ".shared" }

// dotted spells a profile for resource names and label values, which allow no plus sign.
func dotted(profile string) string { return strings.ReplaceAll(profile, "+", ".") }

// ProfileOfLabel undoes the spelling of a label, in which 1g.10gb+me is written 1g.10gb.me.
func ProfileOfLabel(text string) string { return strings.Replace(text, "gb.", "gb+", 1) }
