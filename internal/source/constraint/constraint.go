// Package constraint evaluates the conditions that a fleet declares, such as K8s.server.version being
// ">= 1.34", against a cluster's measurements. The syntax is that of NVIDIA AI Cluster Runtime.
package constraint

import (
	"errors"
	"fmt"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// ErrMissing marks a constraint that fails because its measurement was not given.
var ErrMissing = errors.New("no measurement")

// Measured is the data about a cluster that constraints are evaluated against.
type Measured struct {
	Measurements snapshot.Measurements
	// GPUNodes maps each GPU node's name to its labels. It is nil if no nodes were given.
	GPUNodes map[string]map[string]string

	eksDriverOpen bool
}

// AddEKSNodes measures the GPU nodes of EKS that are in no managed node group.
func (m *Measured) AddEKSNodes(nodes cloud.EKSNodes) {
	m.Measurements, m.eksDriverOpen = nodes.Measure(m.Measurements)
}

// IsOpen reports whether the named measurement is of nodes that do not work yet, so that a constraint on it is neither met nor broken.
func (m Measured) IsOpen(name string) bool {
	return m.eksDriverOpen && name == cloud.EKSDriverConstraint
}

// A Constraint is a condition on one measurement. Get one from Parse.
type Constraint struct {
	source   string
	evaluate func(Measured) error
}

// Parse builds a constraint from a measurement's path (name) and the expression
// that it must satisfy (value). It rejects a path that no snapshot could contain.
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

// Evaluate returns nil if the constraint is satisfied, and otherwise an error that says what was observed.
func (c Constraint) Evaluate(m Measured) error { return c.evaluate(m) }

// Source says where to get the measurement, as a phrase that can follow "give".
func (c Constraint) Source() string { return c.source }

type comparison struct {
	name string
	path path
	want expression
}

func (c comparison) evaluate(m Measured) error {
	observed, err := c.path.read(m.Measurements)
	if err != nil {
		return fmt.Errorf("%s must be %q, and there is %w", c.name, c.want.text, err)
	}
	satisfied, err := c.want.matches(observed)
	if err != nil {
		return fmt.Errorf("%s must be %q, and %w", c.name, c.want.text, err)
	}
	if !satisfied {
		return fmt.Errorf("%s must be %q, and is %q%s", c.name, c.want.text, observed, c.path.detail(m.Measurements))
	}
	return nil
}
