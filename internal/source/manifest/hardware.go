package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

func poolHardware(p *site.Pool) site.Hardware {
	return site.Hardware{Model: p.Model, Product: p.Product, GPUs: p.GPUs, GeometryKnown: !p.Model.SupportsMIG()}
}

// hardware reads a node's GPUs from the labels of feature discovery, or else
// from its ResourceSlices. Its pool, if any, fills in what they leave open.
func hardware(n *site.Node, pool *site.Pool, observed *site.Site) site.Hardware {
	name, gpus := draHardware(n)
	label := n.Labels[site.LabelGPUProduct]
	hw := site.Hardware{Reported: cmp.Or(name, label)}
	hw.Model, hw.Product = gpu.ByProduct(hw.Reported)
	if hw.Model == nil {
		hw.Product.Name = name
	}
	if pool != nil && hw.Model == nil {
		hw.Model = pool.Model
		hw.Product = pool.Product
	}
	count, _ := strconv.Atoi(n.Labels[site.LabelGPUCount])
	sliced := labelledMIGDevices(n)
	if _, profile, single := strings.Cut(strings.TrimSuffix(label, "-SHARED"), "-MIG-"); single {
		// Under the strategy single the count is of slices.
		sliced = gpu.Geometry{profileOf(profile): count}
		count = gpusUnderSingle(n, hw, sliced, observed)
	}
	hw.GPUs = cmp.Or(count, gpus)
	if hw.GPUs < 0 || hw.GPUs > site.MaxGPUs {
		hw.GPUs = 0
	}
	if hw.GPUs == 0 && pool != nil {
		hw.GPUs = pool.GPUs
	}
	hw.Geometry, hw.GeometryKnown = presentGeometry(n, hw, sliced)
	return hw
}

// draHardware returns the product and the number of GPUs that the node's slices show.
func draHardware(n *site.Node) (product string, gpus int) {
	uuids := map[string]bool{}
	for _, s := range n.Slices {
		for _, d := range s.Spec.Devices {
			product = cmp.Or(product, site.Attribute(d, "productName"))
			uuids[cmp.Or(site.Attribute(d, "parentUUID"), site.Attribute(d, "uuid"), d.Name)] = true
		}
	}
	return product, len(uuids)
}

// labelledMIGDevices counts the node's slices as feature discovery does under the strategy mixed.
func labelledMIGDevices(n *site.Node) gpu.Geometry {
	sliced := gpu.Geometry{}
	prefix := gpu.MIGResource("")
	for key, value := range n.Labels {
		if rest, ok := strings.CutPrefix(key, prefix); ok && strings.HasSuffix(rest, ".count") {
			if count, _ := strconv.Atoi(value); count > 0 {
				sliced[profileOf(strings.TrimSuffix(rest, ".count"))] = count
			}
		}
	}
	return sliced
}

// profileOf undoes the spelling of a profile in a label, where 1g.10gb+me is 1g.10gb.me.
func profileOf(text string) string { return strings.Replace(text, "gb.", "gb+", 1) }

// gpusUnderSingle divides the slices by the number that the node's layout gives a GPU.
func gpusUnderSingle(n *site.Node, hw site.Hardware, sliced gpu.Geometry, observed *site.Site) int {
	profile := slices.Collect(maps.Keys(sliced))[0]
	perGPU := 0
	if hw.Model != nil {
		p, _ := hw.Model.Profile(profile)
		perGPU = p.Max
	}
	if op := observed.Operator; op != nil && op.MIG.File != nil {
		if layout := op.MIG.File.Config(n.Labels[site.LabelMIGConfig]); layout != nil {
			for _, e := range layout.Entries {
				if e.Admits(hw.Product) && e.Geometry[profile] > 0 {
					perGPU = e.Geometry[profile]
				}
			}
		}
	}
	if perGPU == 0 || sliced[profile]%perGPU != 0 {
		return 0
	}
	return sliced[profile] / perGPU
}

// presentGeometry returns the geometry that all of the node's GPUs have today,
// where they are known to have the same one.
func presentGeometry(n *site.Node, hw site.Hardware, sliced gpu.Geometry) (gpu.Geometry, bool) {
	if hw.Model != nil && !hw.Model.SupportsMIG() || n.Labels[site.LabelMIGCapable] == "false" {
		return nil, true
	}
	label := n.Labels[site.LabelGPUProduct]
	allInMIGMode := n.Labels[site.LabelGPUReplicas] == "0" || strings.Contains(label, "-MIG-")
	published := site.DRADevices(n.Slices)
	anyMIGDevice := len(sliced) > 0 || len(published) > 1 || len(published) == 1 && published[""] == 0
	for name := range site.PluginResources(n.Node) {
		anyMIGDevice = anyMIGDevice || strings.HasPrefix(name, gpu.MIGResource(""))
	}
	if !allInMIGMode || hw.GPUs == 0 || len(sliced) == 0 {
		return nil, !allInMIGMode && !anyMIGDevice && hw.Reported != ""
	}
	cut := gpu.Geometry{}
	for profile, count := range sliced {
		if count == 0 || count%hw.GPUs != 0 {
			return nil, false
		}
		cut[profile] = count / hw.GPUs
	}
	return cut, true
}
