package constraint

import (
	"fmt"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// evaluateEachHost evaluates a host constraint whose path selects no node against every measured host. The
// error gives the first failure, the hosts that fail in the same way, and then any other hosts that fail.
func (c comparison) evaluateEachHost(m Measured) error {
	hosts := m.Measurements.Hosts()
	if len(hosts) == 0 {
		return c.evaluate(m)
	}
	var first error
	var alike, others []string
	for _, host := range hosts {
		c.path.item = &selector{key: snapshot.KeyNode, value: host.Node}
		err := c.evaluate(Measured{Measurements: host.Measurements()})
		if err == nil {
			continue
		}
		if first == nil || err.Error() == first.Error() {
			first = err
			alike = append(alike, host.Node)
		} else {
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
