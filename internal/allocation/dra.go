package allocation

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// draDevices predicts what the DRA driver publishes. driver is nil if only its ResourceSlices show it.
func (n *Node) draDevices(driver *site.DRADriver, classes *classMatcher) (devices []Device, predicted bool) {
	driver = cmp.Or(driver, &site.DRADriver{})
	release, _ := nvidia.For(site.DRAChart, driver.Version.Value)
	inventory, _ := n.inventory()
	predicted = n.geometryKnown() && site.On(release.Gate(driver.Gates, nvidia.GateDynamicMIG)) != site.Yes
	if !predicted {
		inventory = n.Advertised.DRA
	} else if !n.draAccepts(driver, release, inventory) {
		return nil, true
	}
	for _, profile := range slices.Sorted(maps.Keys(inventory)) {
		devices = append(devices, classes.classify(n.Hardware, profile, inventory[profile]))
	}
	return devices, predicted
}

// draAccepts reports whether the kubelet plugin gets past listing the node's devices.
func (n *Node) draAccepts(driver *site.DRADriver, release *nvidia.Release, inventory map[string]int) bool {
	profiles := slices.Sorted(maps.Keys(inventory))
	if i := slices.IndexFunc(profiles, gpu.IsComputeInstance); i >= 0 {
		n.addObstacle(DRAComputeInstance, n.migConfigNotes(), "the DRA driver exits on the compute instance %s, and publishes nothing", profiles[i])
		return false
	}
	model := n.Hardware.Model
	inMIGMode := inventory[""] < len(n.GPUs)
	hasGraphics := func(p gpu.Profile) bool { return strings.HasSuffix(p.Name, "+gfx") }
	if release.ExitsOnGraphicsProfiles && inMIGMode && model != nil && slices.ContainsFunc(model.Profiles, hasGraphics) {
		n.addObstacle(DRAGraphicsProfiles, append(notes(driver.Version.Note()), n.migConfigNotes()...),
			"the DRA driver %s exits on a partitioned %s, whose profiles with graphics it does not know", driver.Version.Value, model.ID)
		return false
	}
	return true
}
