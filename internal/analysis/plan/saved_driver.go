package plan

import (
	"errors"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/rollout"
)

// A savedDriver is what a saved plan knows of a node's driver, beside its Target.
type savedDriver struct {
	// Awaited is set if the driver that the node is drained for was not yet installed.
	// FromTemplate is then rollout.Observed.DriverTemplate before the install.
	Awaited      bool   `json:"awaitedDriver,omitempty"`
	FromTemplate string `json:"fromTemplate,omitempty"`
}

func savedDriverOf(n NodePlan) savedDriver {
	leavesBusy := n.Target.Hold == rollout.HoldDrop && n.Target.Turn == rollout.TurnDrained && n.seen.Installing != rollout.DriverKept
	if n.seen.Installing != rollout.DriverReload && !leavesBusy || n.Target.Turn == rollout.NoTurn {
		return savedDriver{}
	}
	return savedDriver{Awaited: true, FromTemplate: n.seen.DriverTemplate()}
}

func (n savedNode) validateDriver() error {
	switch {
	case !slices.Contains([]rollout.HoldMode{rollout.HoldAsIs, rollout.HoldKeep, rollout.HoldDrop}, n.Hold):
		return fmt.Errorf("has the unknown hold %q", n.Hold)
	case !slices.Contains([]rollout.TurnMode{rollout.NoTurn, rollout.TurnIfFree, rollout.TurnDrained}, n.Turn):
		return fmt.Errorf("has the unknown turn %q", n.Turn)
	case n.Turn != rollout.NoTurn && n.Hold == rollout.HoldAsIs:
		return errors.New("has a turn and no hold")
	}
	return nil
}

// driverChangeSince says how the driver that the node's turn would bring differs from the planned one, or returns "".
func (n savedNode) driverChangeSince(seen rollout.Observed) string {
	change := seen.DriverChange()
	if n.Turn == rollout.NoTurn || change == rollout.DriverKept {
		return ""
	}
	loads := seen.DriverLoads()
	if n.Loads != "" && loads != "" && loads != n.Loads || n.Loads == "" && !n.Awaited && n.Turn == rollout.TurnIfFree && change == rollout.DriverReload {
		return "another driver has been installed"
	}
	return ""
}

// checkSavedDriver refuses to start the node while the cluster lacks the driver that the plan showed.
func (p *planner) checkSavedDriver(n savedNode, seen rollout.Observed) {
	if n.Turn == rollout.NoTurn {
		return
	}
	installed := p.installedDriver()
	switch {
	case n.Driver != "" && installed != "" && installed != n.Driver:
		p.refuse(CheckInstalled, fmt.Sprintf("the plan is for the driver %s, and %s is installed", n.Driver, installed), fixInstallDriver+", or "+fixReplan, n.Node)
	case n.Awaited && n.FromTemplate != "" && seen.DriverTemplate() == n.FromTemplate:
		p.refuse(CheckInstalled, "the plan's driver is not installed", fixInstallDriver, n.Node)
	}
}
