package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

func poolHardware(p *site.Pool, gpus int) site.Hardware {
	hw := site.Hardware{Model: p.Model, Product: p.Product, GPUs: gpus, GeometryKnown: !p.Model.SupportsMIG(), Platform: p.Platform}
	if p.Platform != (site.PlatformGPUs{}) {
		hw.Geometry, hw.GeometryKnown = platformGeometry(hw)
	}
	return hw
}

// platformGeometry returns the geometry that the platform gives each GPU, and whether it is known.
func platformGeometry(hw site.Hardware) (gpu.Geometry, bool) {
	if hw.Platform.Profile == "" {
		return nil, true
	}
	return hw.Model.Filled(hw.Platform.Profile)
}

// platformGPUCount works the number of GPUs out from the capacity that the platform's plugin
// advertises. It returns 0 if that is unknown, or if another plugin may have written it.
func platformGPUCount(n *site.Node, hw site.Hardware, observed *site.Site) int {
	other := func(p *site.Plugin) bool { return p.Runner != site.ByPlatform && site.On(p.Enabled) == site.Yes }
	g, known := platformGeometry(hw)
	if !known || slices.ContainsFunc(observed.Plugins, other) {
		return 0
	}
	capacity, has := n.Status.Capacity[gpu.Resource]
	if !has {
		capacity = n.Status.Allocatable[gpu.Resource]
	}
	perGPU := max(g[hw.Platform.Profile], 1) * max(hw.Platform.Replicas, 1)
	if int(capacity.Value())%perGPU != 0 {
		return 0
	}
	return int(capacity.Value()) / perGPU
}

// hardware reads a node's GPUs from its GPU Feature Discovery labels, its ResourceSlices and
// its platform's labels. The node's pool, if any, fills in whatever is still unknown.
func hardware(n *site.Node, pool *site.Pool, observed *site.Site) site.Hardware {
	name, gpus := draHardware(n)
	label := n.Labels[site.LabelGPUProduct]
	platform, managed := cloud.GKEGPUs(n.Labels)
	hw := site.Hardware{Reported: cmp.Or(name, label, cloud.GKEProduct(n.Labels)), Platform: platform}
	hw.Model, hw.Product = gpu.ByProduct(hw.Reported)
	if hw.Model == nil {
		hw.Product.Name = name
	}
	if pool != nil && hw.Model == nil {
		hw.Model = pool.Model
		hw.Product = pool.Product
	}
	count, _ := strconv.Atoi(n.Labels[site.LabelGPUCount])
	migDevices := labelledMIGDevices(n)
	if _, profile, single := strings.Cut(strings.TrimSuffix(label, "-SHARED"), "-MIG-"); single {
		// Under the MIG strategy "single", the label counts MIG devices and not GPUs.
		migDevices = gpu.Geometry{gpu.ProfileOfLabel(profile): count}
		count = gpusUnderSingle(n, hw, migDevices, observed)
	}
	hw.GPUs = cmp.Or(count, gpus)
	if hw.GPUs == 0 && managed {
		hw.GPUs = platformGPUCount(n, hw, observed)
	}
	if hw.GPUs < 0 || hw.GPUs > site.MaxGPUs {
		hw.GPUs = 0
	}
	if hw.GPUs == 0 && pool != nil {
		hw.GPUs = cmp.Or(pool.GPUs.Only(), allocation.BuiltWith(n, pool))
	}
	hw.Geometry, hw.GeometryKnown = currentGeometry(n, hw, migDevices)
	if discovered := cmp.Or(name, label) != ""; managed && (platform.Profile != "" || !discovered) {
		hw.Geometry, hw.GeometryKnown = platformGeometry(hw)
	}
	hw.MIGDevices = migDevices
	if len(migDevices) == 0 {
		hw.MIGDevices = site.DRADevices(n.ResourceSlices)
		delete(hw.MIGDevices, "")
	}
	return hw
}

// draHardware returns the product and the number of GPUs that the node's ResourceSlices show.
func draHardware(n *site.Node) (product string, gpus int) {
	uuids := map[string]bool{}
	for _, s := range n.ResourceSlices {
		for _, d := range s.Spec.Devices {
			product = cmp.Or(product, site.Attribute(d, "productName"))
			uuids[cmp.Or(site.Attribute(d, "parentUUID"), site.Attribute(d, "uuid"), d.Name)] = true
		}
	}
	return product, len(uuids)
}

// labelledMIGDevices counts the node's MIG devices from the labels that GPU
// Feature Discovery writes under the strategy "mixed".
func labelledMIGDevices(n *site.Node) gpu.Geometry {
	migDevices := gpu.Geometry{}
	prefix := gpu.MIGResource("")
	for key, value := range n.Labels {
		if rest, ok := strings.CutPrefix(key, prefix); ok && strings.HasSuffix(rest, ".count") {
			if count, _ := strconv.Atoi(value); count > 0 {
				migDevices[gpu.ProfileOfLabel(strings.TrimSuffix(rest, ".count"))] = count
			}
		}
	}
	return migDevices
}

// gpusUnderSingle returns the number of GPUs: the node's MIG devices divided by
// the number that its MIG config gives each GPU. It returns 0 if that is unknown.
func gpusUnderSingle(n *site.Node, hw site.Hardware, migDevices gpu.Geometry, observed *site.Site) int {
	profile := slices.Collect(maps.Keys(migDevices))[0]
	perGPU := 0
	if hw.Model != nil {
		p, _ := hw.Model.Profile(profile)
		perGPU = p.Max
	}
	if op := observed.Operator; op != nil && op.MIG.File != nil {
		if config := op.MIG.File.Config(n.Labels[site.LabelMIGConfig]); config != nil {
			for _, e := range config.Entries {
				if e.Admits(hw.Product) && e.Geometry[profile] > 0 {
					perGPU = e.Geometry[profile]
				}
			}
		}
	}
	if perGPU == 0 || migDevices[profile]%perGPU != 0 {
		return 0
	}
	return migDevices[profile] / perGPU
}

// currentGeometry returns the geometry that all of the node's GPUs currently have,
// and whether they are known to have the same one.
func currentGeometry(n *site.Node, hw site.Hardware, migDevices gpu.Geometry) (gpu.Geometry, bool) {
	capable := n.Labels[site.LabelMIGCapable]
	if capable == "false" || capable != "true" && hw.Model != nil && !hw.Model.SupportsMIG() {
		return nil, true
	}
	label := n.Labels[site.LabelGPUProduct]
	allInMIGMode := n.Labels[site.LabelGPUReplicas] == "0" || strings.Contains(label, "-MIG-")
	published := site.DRADevices(n.ResourceSlices)
	anyMIGDevice := len(migDevices) > 0 || len(published) > 1 || len(published) == 1 && published[""] == 0
	for name := range site.PluginResources(n.Node) {
		anyMIGDevice = anyMIGDevice || strings.HasPrefix(name, gpu.MIGResource(""))
	}
	if !allInMIGMode || hw.GPUs == 0 || len(migDevices) == 0 {
		return nil, !allInMIGMode && !anyMIGDevice && (label != "" || len(published) > 0 && hw.Reported != "")
	}
	perGPU := gpu.Geometry{}
	for profile, count := range migDevices {
		if count == 0 || count%hw.GPUs != 0 {
			return nil, false
		}
		perGPU[profile] = count / hw.GPUs
	}
	return perGPU, true
}
