package constraint

import (
	"fmt"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// evaluateEachHost is for a host reading that selects no node, and so is asked
// of every host that was read. It names the hosts that fail as the first does.
func (c comparison) evaluateEachHost(r Measured) error {
	hosts := r.Measurements.Hosts()
	if len(hosts) == 0 {
		return c.evaluate(r)
	}
	var first error
	var alike, others []string
	for _, host := range hosts {
		c.path.item = &selector{key: snapshot.KeyNode, value: host.Node}
		switch err := c.evaluate(Measured{Measurements: host.Measurements()}); {
		case err == nil:
		case first == nil || err.Error() == first.Error():
			first = err
			alike = append(alike, host.Node)
		default:
			others = append(others, host.Node)
		}
	}
	switch {
	case first == nil:
		return nil
	case len(others) == 0:
		return fmt.Errorf("%w on %s", first, diag.List(alike))
	}
	return fmt.Errorf("%w on %s; it also fails on %s", first, diag.List(alike), diag.List(others))
}
