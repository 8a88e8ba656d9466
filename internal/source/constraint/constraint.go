// Package constraint judges a cluster's readings against what a fleet declares,
// such as K8s.server.version being ">= 1.34". Its language is that of NVIDIA AI
// Cluster Runtime.
package constraint

import (
	"errors"
	"fmt"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// ErrMissing marks a constraint that fails because its reading was not given.
var ErrMissing = errors.New("no measurement")

// Measured is what is known of a cluster.
type Measured struct {
	Measurements snapshot.Measurements
	// GPUNodes holds the labels of each GPU node by name. It is nil where no nodes were given.
	GPUNodes map[string]map[string]string
}

// A Constraint is a condition on one reading. Get one from Parse.
type Constraint struct {
	source   string
	evaluate func(Measured) error
}

// Parse returns the constraint that the reading at the path name satisfies the
// expression value. It refuses a path that no snapshot could hold.
func Parse(name, value string) (Constraint, error) {
	c, err := parse(name, value)
	if err != nil {
		return Constraint{}, fmt.Errorf("constraint %q: %w", name, err)
	}
	return c, nil
}

func parse(name, value string) (Constraint, error) {
	if name == gpuNodesLabel {
		l, err := parseLabelRule(value)
		return Constraint{source: fromCluster, evaluate: l.evaluate}, err
	}
	p, err := parsePath(name)
	if err != nil {
		return Constraint{}, err
	}
	known, err := lookUp(p)
	if err != nil {
		return Constraint{}, err
	}
	e, err := parseExpression(value)
	c := comparison{name, p, e}
	if p.measurementType == snapshot.TypeHost && p.item == nil {
		return Constraint{source: known.source, evaluate: c.evaluateEachHost}, err
	}
	return Constraint{source: known.source, evaluate: c.evaluate}, err
}

// Evaluate returns nil if the constraint holds, and otherwise says what was observed.
func (c Constraint) Evaluate(r Measured) error { return c.evaluate(r) }

// Source names what supplies the reading, as a phrase that can follow "give".
func (c Constraint) Source() string { return c.source }

type comparison struct {
	name string
	path path
	want expression
}

func (c comparison) evaluate(r Measured) error {
	observed, err := c.path.read(r.Measurements)
	if err != nil {
		return fmt.Errorf("%s must be %q, and there is %w", c.name, c.want.text, err)
	}
	switch holds, err := c.want.holds(observed); {
	case err != nil:
		return fmt.Errorf("%s must be %q, and %w", c.name, c.want.text, err)
	case !holds:
		return fmt.Errorf("%s must be %q, and is %q%s", c.name, c.want.text, observed, c.path.detail(r.Measurements))
	}
	return nil
}
