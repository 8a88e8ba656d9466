package adopt

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// labelGPUMemory is the memory of one GPU, in MiB.
const labelGPUMemory = "nvidia.com/gpu.memory"

// describeModels makes a model for each product that the catalogue lacks, from what its nodes report.
func (d *draft) describeModels() {
	taken := names{}
	for _, id := range gpu.IDs() {
		taken[id] = true
	}
	for _, n := range d.nodes() {
		label := gpu.BoardLabel(n.Hardware.Reported)
		if n.Hardware.Model != nil || label == "" {
			continue
		}
		m := d.modelOf(n)
		if m == nil {
			m = gpu.Whole(taken.claim(modelID(label), validation.DNS1123LabelMaxLength), 0, "", gpu.Product{Name: label})
			d.models = append(d.models, m)
		}
		// Only a ResourceSlice has the name as the driver spells it.
		if name := n.Hardware.Product.Name; name != "" {
			m.Products[0].Name = name
		}
		if capability := capabilityOf(n); capability != "" {
			m.ComputeCapability = capability
		}
	}
	for _, m := range d.models {
		m.MemoryGB = d.memoryOf(m)
	}
}

// modelOf returns the model of the node's GPUs, or nil if nothing names them.
func (d *draft) modelOf(n *allocation.Node) *gpu.Model {
	if n.Hardware.Model != nil {
		return n.Hardware.Model
	}
	if i := slices.IndexFunc(d.models, func(m *gpu.Model) bool { return m.Products[0].Is(n.Hardware.Reported) }); i >= 0 {
		return d.models[i]
	}
	return nil
}

// modelID turns NVIDIA-GeForce-RTX-3060 into rtx-3060.
func modelID(label string) string {
	id := strings.ToLower(label)
	for _, brand := range []string{"nvidia-", "geforce-", "tesla-"} {
		id = strings.TrimPrefix(id, brand)
	}
	id = strings.NewReplacer(".", "-", "_", "-").Replace(id)
	return cmp.Or(words(id), "gpu")
}

func capabilityOf(n *allocation.Node) string {
	major, _ := strconv.Atoi(n.Labels[site.LabelComputeMajor])
	minor, err := strconv.Atoi(n.Labels[site.LabelComputeMinor])
	if err != nil || major < 1 || major > 99 || minor < 0 || minor > 9 {
		return ""
	}
	return fmt.Sprintf("%d.%d", major, minor)
}

// memoryOf returns the memory that the model's nodes report, or 0 if they disagree: one name can be sold in two sizes.
func (d *draft) memoryOf(m *gpu.Model) int {
	var sizes []int
	for _, n := range d.nodes() {
		mib, _ := strconv.Atoi(n.Labels[labelGPUMemory])
		gb := int(math.Round(float64(mib) / 1024))
		// Under the MIG strategy single, the label has the memory of a MIG device.
		if d.modelOf(n) == m && gb > 0 && gb <= gpu.MaxMemoryGB && len(n.Hardware.MIGDevices) == 0 && !slices.Contains(sizes, gb) {
			sizes = append(sizes, gb)
		}
	}
	if len(sizes) != 1 {
		return 0
	}
	return sizes[0]
}

func (d *draft) modelsTree() *values.Value {
	var models []values.Field
	for _, m := range d.models {
		if !slices.ContainsFunc(d.pools, func(p *pool) bool { return p.model == m }) {
			continue
		}
		var memory *values.Value
		if m.MemoryGB > 0 {
			memory = number(m.MemoryGB)
		}
		models = append(models, values.F(m.ID, mapOf(
			optional("product", m.Products[0].Name), values.F("memoryGB", memory), optional("computeCapability", m.ComputeCapability))))
	}
	return mapOf(models...)
}
