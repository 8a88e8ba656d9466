package allocation

import (
	"fmt"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// An Obstacle is a reason why one of NVIDIA's components fails on a node, or
// does less than it was told to.
type Obstacle struct {
	Cause Cause
	// Detail says what is wrong in a clause that is the same for every node with this cause.
	Detail string
	Notes  []diag.Note
}

// Cause is a kind of Obstacle.
type Cause uint8

// What stops the MIG manager.
const (
	MIGConfigMissing Cause = iota
	GeometryDoesNotFit
	// GPUUnlisted leaves a GPU as it is, and EntryUnmatched names a GPU that does not exist. The
	// MIG manager reports "success" for both.
	GPUUnlisted
	EntryUnmatched
	// ModesConflict is a GPU that one entry puts into MIG mode and another takes out of it.
	ModesConflict
	// NeverMatches is a MIG config that is applied as meant, and then applied again at each start of the MIG manager.
	NeverMatches
	// GeometryUnchecked is a geometry for a GPU whose profiles are not known.
	GeometryUnchecked
	// PlatformOverridden is a MIG config for GPUs that the platform has partitioned otherwise.
	PlatformOverridden
	// MIGConfigNotApplied is a MIG config label on a node where no MIG manager runs.
	MIGConfigNotApplied
)

// What stops the device plugin, or leaves devices unusable.
const (
	ConfigKeyMissing Cause = iota + MIGConfigNotApplied + 1
	BadFlag
	NotUniform
	ComputeInstance
	MPSWithoutDaemon
	MPSWithMixed
	MPSOnMIGDevices
	MPSWithoutRoot
	TooManyReplicas
	// MIGDevicesHidden and GPUEmpty leave the plugin running.
	MIGDevicesHidden
	GPUEmpty
	SharingUnmatched
	// MPSUnknown and SuffixDropped come from a release that is too old, and leave it running.
	MPSUnknown
	SuffixDropped
)

// What stops the DRA kubelet plugin.
const (
	DRAComputeInstance Cause = iota + SuffixDropped + 1
	DRAGraphicsProfiles
)

func (n *Node) addObstacle(cause Cause, notes []diag.Note, format string, args ...any) {
	n.Obstacles = append(n.Obstacles, Obstacle{Cause: cause, Detail: fmt.Sprintf(format, args...), Notes: notes})
}

func notes(list ...diag.Note) []diag.Note { return list }
