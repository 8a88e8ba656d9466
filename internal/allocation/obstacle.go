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
	LayoutMissing Cause = iota
	GeometryDoesNotFit
	// CardUnlisted leaves a card as it is, and EntryUnmatched cuts none. Both end in "success".
	CardUnlisted
	EntryUnmatched
	// LayoutNotApplied is a label on a node where no MIG manager runs.
	LayoutNotApplied
)

// What stops the device plugin, or leaves devices unusable.
const (
	ConfigKeyMissing Cause = iota + LayoutNotApplied + 1
	BadFlag
	NotUniform
	ComputeInstance
	MPSWithoutDaemon
	MPSWithMixed
	MPSOnSlices
	MPSWithoutRoot
	TooManyShares
	// SlicesHidden and CardEmpty leave the plugin running.
	SlicesHidden
	CardEmpty
	SharingUnmatched
)

func (n *Node) obstruct(cause Cause, notes []diag.Note, format string, args ...any) {
	n.Obstacles = append(n.Obstacles, Obstacle{Cause: cause, Detail: fmt.Sprintf(format, args...), Notes: notes})
}

func notes(list ...diag.Note) []diag.Note { return list }
