package nvidia

import (
	"errors"
	"fmt"
	"strings"
)

const (
	prefix   = "nvidia.com/"
	wholeGPU = prefix + "gpu"
)

// An Offer is what a device plugin registers with its kubelet.
type Offer struct {
	Resources map[string]int
	// Sharing is "time-slicing" or "mps" if any resource is shared.
	Sharing string
	// OnlySingle lists the resources of which a container may request only one.
	OnlySingle map[string]bool
}

// Offer returns what the plugin would register on h, or why it refuses to start.
func (c PluginConfig) Offer(h Host) (Offer, error) {
	if err := c.validateForPlugin(); err != nil {
		return Offer{}, err
	}
	devices, err := c.devices(h)
	if err != nil {
		return Offer{}, err
	}
	offer := Offer{Resources: map[string]int{}, OnlySingle: map[string]bool{}}
	for name, count := range devices {
		replicas := c.replicas(name)
		if replicas > 1 {
			if c.sharing.Rename {
				name += ".shared"
			}
			offer.Sharing, offer.OnlySingle[name] = c.strategy, c.onlySingle()
		}
		offer.Resources[name] = count * replicas
	}
	if c.strategy == "mps" && c.migStrategy == "single" && h.migGPUs() > 0 {
		return Offer{}, errors.New("MPS cannot share MIG devices")
	}
	return offer, nil
}

func (c PluginConfig) onlySingle() bool {
	if c.sharing.OnlySingle != nil {
		return *c.sharing.OnlySingle
	}
	return c.strategy == "mps"
}

func (c PluginConfig) validateForPlugin() error {
	switch {
	case c.strategy == "mps" && c.migStrategy == "mixed":
		return errors.New("MPS does not work with the mixed MIG strategy")
	case c.strategy == "mps" && c.mpsRoot == "":
		return errors.New("MPS needs an MPS root")
	}
	for _, choice := range c.choices {
		if err := choice.validate(); err != nil {
			return err
		}
	}
	return nil
}

// devices counts h's devices by resource name, before sharing.
func (c PluginConfig) devices(h Host) (map[string]int, error) {
	whole := len(h.GPUs) - h.migGPUs()
	devices := map[string]int{}
	switch {
	case c.migStrategy == "none" || h.migGPUs() == 0:
		whole = len(h.GPUs)
	case c.migStrategy == "mixed":
		for profile, count := range h.migDevices() {
			devices[migResource(profile)] = count
		}
	case !h.uniform():
		return nil, fmt.Errorf("the single MIG strategy cannot serve %s", h.Geometry())
	default:
		for _, count := range h.migDevices() {
			devices[wholeGPU] = count
		}
	}
	if whole > 0 {
		devices[wholeGPU] = whole
	}
	return devices, nil
}

func migResource(profile string) string {
	return prefix + "mig-" + strings.ReplaceAll(profile, "+", ".")
}

// ServesMPS reports whether the control daemon has GPUs to share on h, or why it exits.
func (c PluginConfig) ServesMPS(h Host) (bool, error) {
	if c.strategy != "mps" || h.Model == nil {
		return false, nil
	}
	limit := 48
	if h.Model.major*10+h.Model.minor < 75 {
		limit = 16
	}
	if replicas := c.replicas(wholeGPU); replicas > limit {
		return false, fmt.Errorf("%s takes %d MPS clients, not %d", h.Model.Product, limit, replicas)
	}
	return c.replicas(wholeGPU) > 1, nil
}
