package nvidia

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"
)

// A PluginConfig is the configuration of the device plugin, GPU feature discovery or the MPS
// control daemon. They read the same file, and each has its own environment.
type PluginConfig struct {
	migStrategy string
	mpsRoot     string
	choices     []choice
	strategy    string // none, time-slicing or mps
	sharing     sharing
}

// A choice is a setting that only the plugin validates.
type choice struct {
	value   string
	allowed []string
}

type pluginFile struct {
	Version string `json:"version"`
	Flags   struct {
		MIGStrategy string `json:"migStrategy"`
		MPSRoot     string `json:"mpsRoot"`
		Discovery   string `json:"deviceDiscoveryStrategy"`
		Plugin      struct {
			IDStrategy string `json:"deviceIDStrategy"`
			Allocation string `json:"sharedDevicesAllocationPolicy"`
		} `json:"plugin"`
	} `json:"flags"`
	Sharing struct {
		TimeSlicing *sharing `json:"timeSlicing"`
		MPS         *sharing `json:"mps"`
	} `json:"sharing"`
}

type sharing struct {
	Rename     bool  `json:"renameByDefault"`
	OnlySingle *bool `json:"failRequestsGreaterThanOne"`
	Resources  []struct {
		Name     string `json:"name"`
		Replicas int    `json:"replicas"`
	} `json:"resources"`
}

// ReadPluginConfig parses a config file, which may be empty. Environment variables override it.
func ReadPluginConfig(text string, env map[string]string) (PluginConfig, error) {
	var file pluginFile
	if err := yaml.Unmarshal([]byte(text), &file); err != nil {
		return PluginConfig{}, err
	}
	if file.Version != "" && file.Version != "v1" {
		return PluginConfig{}, fmt.Errorf("unknown version %q", file.Version)
	}
	c := PluginConfig{
		migStrategy: cmp.Or(env["MIG_STRATEGY"], file.Flags.MIGStrategy, "none"),
		mpsRoot:     cmp.Or(env["MPS_ROOT"], file.Flags.MPSRoot),
		strategy:    "none",
		choices: []choice{
			{cmp.Or(env["DEVICE_DISCOVERY_STRATEGY"], file.Flags.Discovery, "auto"), []string{"auto", "nvml", "tegra"}},
			{cmp.Or(env["DEVICE_ID_STRATEGY"], file.Flags.Plugin.IDStrategy, "uuid"), []string{"uuid", "index"}},
			{cmp.Or(env["SHARED_DEVICES_ALLOCATION_POLICY"], file.Flags.Plugin.Allocation, "distributed"), []string{"distributed", "packed"}},
		},
	}
	switch {
	case file.Sharing.MPS != nil:
		c.strategy, c.sharing = "mps", *file.Sharing.MPS
	case file.Sharing.TimeSlicing != nil:
		c.strategy, c.sharing = "time-slicing", *file.Sharing.TimeSlicing
	}
	return c, errors.Join(file.Sharing.TimeSlicing.validate(), file.Sharing.MPS.validate(),
		choice{c.migStrategy, []string{"none", "single", "mixed"}}.validate())
}

func (c choice) validate() error {
	if !slices.Contains(c.allowed, c.value) {
		return fmt.Errorf("%q is none of %v", c.value, c.allowed)
	}
	return nil
}

func (s *sharing) validate() error {
	if s == nil {
		return nil
	}
	if len(s.Resources) == 0 {
		return errors.New("a sharing block has no resources")
	}
	for _, r := range s.Resources {
		name := strings.TrimPrefix(r.Name, prefix)
		if len(prefix+name) > 63 || len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("invalid resource name %q", r.Name)
		}
		if r.Replicas < 2 {
			return fmt.Errorf("%s needs at least 2 replicas", r.Name)
		}
	}
	return nil
}

// replicas is 1 for a resource that is not shared.
func (c PluginConfig) replicas(resource string) int {
	for _, r := range c.sharing.Resources {
		if prefix+strings.TrimPrefix(r.Name, prefix) == resource {
			return r.Replicas
		}
	}
	return 1
}
