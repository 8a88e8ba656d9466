package snapshot

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// TypeK8s is the type of the measurements of the control plane and of its cloud.
const TypeK8s = "K8s"

// Measurements are the facts that a snapshot records besides its objects. If a type or a subtype is repeated, the first counts.
type Measurements []Measurement

// A Measurement groups the subtypes of one type, such as TypeK8s or TypeHost.
type Measurement struct {
	Type     string    `json:"type"`
	Subtypes []Subtype `json:"subtypes"`
}

// A Subtype contains the measurements from one source.
type Subtype struct {
	Name string `json:"subtype"`
	Data Data   `json:"data,omitempty"`
	// Context is information for human readers. No constraint can refer to it.
	Context Data   `json:"context,omitempty"`
	Items   []Item `json:"items,omitempty"`
}

// An Item is one entry of a Subtype that describes several things of the same kind, such as nodes.
type Item struct {
	Context Data `json:"context,omitempty"`
	Data    Data `json:"data,omitempty"`
	// Pos is where a file other than a snapshot describes the thing.
	Pos diag.Pos `json:"-"`
}

// Data contains measured values by key.
type Data map[string]Scalar

// A Scalar is one measured value. It keeps its spelling, so 24.10 does not become 24.1.
type Scalar struct {
	Text string
	// Bare is set if Text is written without quotes, as a number or a boolean is.
	Bare bool
}

// Text returns a Scalar that is a string.
func Text(s string) Scalar { return Scalar{Text: s} }

// Integer returns a Scalar that is a number.
func Integer(n int) Scalar { return Scalar{Text: strconv.Itoa(n), Bare: true} }

// MarshalJSON writes the scalar as it was read.
func (s Scalar) MarshalJSON() ([]byte, error) {
	if s.Bare {
		return []byte(s.Text), nil
	}
	return json.Marshal(s.Text)
}

// UnmarshalJSON reads an object of scalars. It skips the keys whose value is null.
func (d *Data) UnmarshalJSON(data []byte) error {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil || raw == nil {
		return err
	}
	*d = Data{}
	for _, key := range slices.Sorted(maps.Keys(raw)) {
		switch value := raw[key]; value[0] {
		case 'n': // null
		case '{', '[':
			return fmt.Errorf("the measurement %q must be a string, a number or a boolean", key)
		case '"':
			var s string
			if err := json.Unmarshal(value, &s); err != nil {
				return err
			}
			(*d)[key] = Text(s)
		default:
			(*d)[key] = Scalar{Text: string(value), Bare: true}
		}
	}
	return nil
}

// Server returns the measurement K8s.server.version.
func Server(version string) Measurements {
	return K8s(Subtype{Name: "server", Data: Data{"version": Text(version)}})
}

// K8s returns Measurements that contain only s, as a subtype of TypeK8s.
func K8s(s Subtype) Measurements { return Measurements{{Type: TypeK8s, Subtypes: []Subtype{s}}} }

// Subtype returns the subtype of that type and name.
func (m Measurements) Subtype(measurementType, name string) (Subtype, bool) {
	if i := m.index(measurementType); i >= 0 {
		if j := m[i].index(name); j >= 0 {
			return m[i].Subtypes[j], true
		}
	}
	return Subtype{}, false
}

// With returns m merged with more, and changes neither. A subtype in more replaces the whole subtype of the
// same name, so that no stale measurement survives. Host measurements are replaced node by node.
func (m Measurements) With(more Measurements) Measurements {
	merged := slices.Clone(m)
	for n, added := range more {
		if more.index(added.Type) != n {
			continue
		}
		if i := merged.index(added.Type); i >= 0 {
			merged[i] = merged[i].with(added)
		} else {
			merged = append(merged, added)
		}
	}
	return merged
}

func (m Measurement) with(more Measurement) Measurement {
	m.Subtypes = slices.Clone(m.Subtypes)
	for n, added := range more.Subtypes {
		if more.index(added.Name) != n {
			continue
		}
		if i := m.index(added.Name); i >= 0 {
			if m.Type == TypeHost {
				added.Items = withNodes(m.Subtypes[i].Items, added.Items)
			}
			m.Subtypes[i] = added
		} else {
			m.Subtypes = append(m.Subtypes, added)
		}
	}
	return m
}

func (m Measurements) index(measurementType string) int {
	return slices.IndexFunc(m, func(e Measurement) bool { return e.Type == measurementType })
}

func (m Measurement) index(subtype string) int {
	return slices.IndexFunc(m.Subtypes, func(s Subtype) bool { return s.Name == subtype })
}
