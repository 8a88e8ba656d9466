package nvidia

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

type migFile struct {
	Version string               `json:"version"`
	Layouts map[string]MIGConfig `json:"mig-configs"`
}

// A MIGConfig is one named MIG config in the MIG manager's file.
type MIGConfig []migEntry

type migEntry struct {
	Filter  filter         `json:"device-filter,omitempty"`
	Devices *devices       `json:"devices"`
	Enabled mode           `json:"mig-enabled"`
	Slices  map[string]int `json:"mig-devices,omitzero"`
}

// mode is mig-enabled, which must be there, and is false if it is null.
type mode struct{ given, on bool }

func (m *mode) UnmarshalJSON(data []byte) error {
	m.given = true
	return json.Unmarshal(data, &m.on)
}

func (m mode) MarshalJSON() ([]byte, error) { return json.Marshal(m.on) }

// filter is one PCI ID or a list of them.
type filter []string

func (f *filter) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*f = slices.DeleteFunc([]string{one}, func(id string) bool { return id == "" })
		return nil
	}
	return json.Unmarshal(data, (*[]string)(f))
}

// devices is "all" or a list of GPU indices.
type devices struct {
	all     bool
	indices []int
}

func (d *devices) UnmarshalJSON(data []byte) error {
	if d.all = string(data) == `"all"`; d.all {
		return nil
	}
	return json.Unmarshal(data, &d.indices)
}

func (d *devices) MarshalJSON() ([]byte, error) {
	if d.all {
		return json.Marshal("all")
	}
	return json.Marshal(d.indices)
}

// SelectMIGConfig parses the MIG manager's file and returns the MIG config named key. One invalid entry
// makes the whole file invalid. An empty key selects the file's only MIG config.
func SelectMIGConfig(text, key string) (MIGConfig, error) {
	var file migFile
	if err := yaml.UnmarshalStrict([]byte(text), &file); err != nil {
		return nil, err
	}
	if file.Version != "v1" {
		return nil, fmt.Errorf("unknown version %q", file.Version)
	}
	for name, config := range file.Layouts {
		if err := config.validate(); err != nil {
			return nil, fmt.Errorf("MIG config %s: %w", name, err)
		}
		if key == "" && len(file.Layouts) == 1 {
			key = name
		}
	}
	config, ok := file.Layouts[key]
	if !ok {
		return nil, fmt.Errorf("no MIG config %q", key)
	}
	return config, nil
}

func (l MIGConfig) validate() error {
	if len(l) == 0 {
		return errors.New("no entries")
	}
	for _, entry := range l {
		if err := entry.validate(); err != nil {
			return err
		}
	}
	return nil
}

var profileName = regexp.MustCompile(`^(\d+c\.)?\d+g\.\d+gb([+-][a-z.,]+)?$`)

func (e migEntry) validate() error {
	switch {
	case e.Devices == nil || !e.Enabled.given:
		return errors.New("devices and mig-enabled are required")
	case e.Enabled.on && e.Slices == nil:
		return errors.New("mig-enabled needs mig-devices")
	case !e.Enabled.on && len(e.Slices) > 0:
		return errors.New("mig-devices needs mig-enabled")
	case len(e.Slices) > 0 && len(e.wanted()) == 0:
		return errors.New("all counts are zero")
	}
	for name, count := range e.Slices {
		if count < 0 || !profileName.MatchString(name) {
			return fmt.Errorf("invalid mig-devices %s: %d", name, count)
		}
	}
	return nil
}

var computePrefix = regexp.MustCompile(`^(\d+)c\.((\d+)g\..*)`)

// driverName drops a compute prefix that fills the GPU instance, as the driver does.
func driverName(name string) string {
	if parts := computePrefix.FindStringSubmatch(name); parts != nil && parts[1] == parts[3] {
		return parts[2]
	}
	return name
}

func (e migEntry) wanted() map[string]int {
	wanted := map[string]int{}
	for name, count := range e.Slices {
		if count != 0 {
			wanted[driverName(name)] += count
		}
	}
	return wanted
}

// namesOnly reports whether the model has every profile that the entry names, whatever its count.
func (e migEntry) namesOnly(m *Model) bool {
	for name := range e.Slices {
		if _, has := m.profile(driverName(name)); !has {
			return false
		}
	}
	return true
}

// selects takes every simulated board to have the subsystem that a filter names.
func (e migEntry) selects(m *Model, index int) bool {
	filtered := len(e.Filter) > 0 && !slices.ContainsFunc(e.Filter, func(text string) bool {
		device, subsystem, _ := strings.Cut(text, ":")
		id, _ := strconv.ParseUint(device, 0, 32)
		_, err := strconv.ParseUint(subsystem, 0, 32)
		return fmt.Sprintf("0x%X", id) == m.deviceFilter() && (device == text || err == nil)
	})
	return !filtered && (e.Devices.all || slices.Contains(e.Devices.indices, index))
}
