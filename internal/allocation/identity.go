package allocation

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

const (
	labelGPUFamily  = "nvidia.com/gpu.family"
	pciLabelPrefix  = "feature.node.kubernetes.io/pci-"
	talosExtensions = "extensions.talos.dev/"
)

// NamesGPUOrDriver reports whether Identity, Instance or TalosDriver reads a label that is not NVIDIA's own.
// Nodes that differ in such a label are not identical.
func NamesGPUOrDriver(key string) bool {
	if strings.HasPrefix(key, pciLabelPrefix) {
		return strings.Contains(key, "10de_")
	}
	return cloud.NamesGPU(key) || talosModules(key) != ""
}

// An Identity says which GPU a node has, as far as a driver is concerned.
type Identity struct {
	// Architecture is nil if nothing names the GPU.
	Architecture *gpu.Architecture
	// Product is the name that the node, its pool or its cloud gives the GPU. It may be empty.
	Product string
	// Model is set if Product is only the first board of a pool's model, and the nodes may have another.
	Model string
	Why   diag.Note
}

// Identity names the node's GPU by the most trusted evidence. A wrong driver never loads, so the node
// may lack the labels of GPU Feature Discovery.
func (n *Node) Identity() Identity {
	for _, source := range []func() Identity{n.reportedIdentity, n.declaredIdentity, n.pciIdentity, n.cloudIdentity} {
		if id := source(); id.Architecture != nil {
			return id
		}
	}
	return Identity{}
}

func (n *Node) reportedIdentity() Identity {
	id := Identity{Product: n.Hardware.Reported}
	// The compute capability comes first, since older releases of GPU Feature Discovery call Ada ampere.
	byCompute := gpu.ArchitectureOfCompute(n.Labels[site.LabelComputeMajor] + "." + cmp.Or(n.Labels[site.LabelComputeMinor], n.onlyMinor()))
	byFamily := gpu.ArchitectureOfFamily(n.Labels[labelGPUFamily])
	id.Architecture = cmp.Or(byCompute, byFamily).Named(id.Product)
	if id.Architecture == nil && id.Product != "" {
		model, _ := gpu.ByProduct(id.Product)
		id.Architecture = architectureOf(model, id.Product)
	}
	switch {
	case n.Labels[site.LabelGPUProduct] != "":
		id.Why = n.LabelNote(site.LabelGPUProduct)
	case id.Product != "":
		id.Why = diag.Notef(n.Pos(), "its ResourceSlice has productName %s", id.Product)
	case byCompute != nil:
		id.Why = n.LabelNote(site.LabelComputeMajor)
	default:
		id.Why = n.LabelNote(labelGPUFamily)
	}
	return id
}

// onlyMinor stands in for a missing minor version of the compute capability, unless two architectures share the major one.
func (n *Node) onlyMinor() string {
	if major := n.Labels[site.LabelComputeMajor]; major == "7" || major == "8" {
		return ""
	}
	return "0"
}

func (n *Node) declaredIdentity() Identity {
	if n.Pool == nil || n.Pool.Model == nil {
		return Identity{}
	}
	model := n.Pool.Model
	product := cmp.Or(n.Pool.Product.Name, model.ID)
	id := Identity{
		Architecture: architectureOf(model, product), Product: product,
		Why: diag.Notef(n.Pool.Pos, "pool %s has model %s", n.Pool.Name, model.ID),
	}
	if len(model.Products) > 1 && product == model.Products[0].Name {
		id.Model = model.ID
	}
	return id
}

// architectureOf returns the architecture of a product, whose model is nil if it is not in the catalogue.
func architectureOf(model *gpu.Model, product string) *gpu.Architecture {
	if model != nil {
		if a := gpu.ArchitectureOfCompute(model.ComputeCapability); a != nil {
			return a.Named(product)
		}
	}
	return gpu.ArchitectureOfName(product)
}

// pciDevice matches the label that Node Feature Discovery writes for a GPU if its deviceLabelFields has device.
var pciDevice = regexp.MustCompile(`/pci-(?:030[02]_)?10de_([0-9a-f]{4})(?:_[0-9a-f]{4})*\.present$`)

// pciIdentity names nothing on a node with several architectures, since one may be a display adapter that needs no driver.
func (n *Node) pciIdentity() Identity {
	var id Identity
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		m := pciDevice.FindStringSubmatch(key)
		if m == nil || n.Labels[key] != "true" {
			continue
		}
		a := gpu.ArchitectureOfDevice(m[1])
		if a == nil {
			continue
		}
		if id.Architecture != nil && a != id.Architecture {
			return Identity{}
		}
		id = Identity{Architecture: a, Why: n.LabelNote(key)}
	}
	return id
}

func (n *Node) cloudIdentity() Identity {
	instance, why := n.Instance()
	return Identity{Architecture: gpu.ArchitectureOfName(instance.GPU), Product: instance.GPU, Why: why}
}

// Instance returns the GPUs that the node's cloud gives it, and the evidence. Both are zero if no label shows them.
func (n *Node) Instance() (cloud.Instance, diag.Note) {
	providerID := ""
	if n.Seen != nil {
		providerID = n.Seen.Spec.ProviderID
	}
	instance, label := cloud.InstanceOf(n.Labels, providerID)
	if label == "" {
		return cloud.Instance{}, diag.Note{}
	}
	return instance, n.LabelNote(label)
}

// talosModules returns the type of kernel modules of the Talos system extension that a label names, or "".
// The names may end in -lts or -production.
func talosModules(key string) string {
	switch {
	case strings.HasPrefix(key, talosExtensions+"nvidia-open-gpu-kernel-modules"):
		return site.ModulesOpen
	case strings.HasPrefix(key, talosExtensions+"nonfree-kmod-nvidia"):
		return site.ModulesProprietary
	}
	return ""
}

// TalosDriver returns the driver that a Talos system extension installs. It is unknown unless the node has exactly one.
func (n *Node) TalosDriver() (version, modules site.Fact[string]) {
	var keys []string
	for key := range n.Labels {
		if talosModules(key) != "" {
			keys = append(keys, key)
		}
	}
	if len(keys) != 1 {
		return version, modules
	}
	key := keys[0]
	pos := n.LabelNote(key).Pos
	return site.Given(n.Labels[key], "label "+key, pos), site.Given(talosModules(key), "the modules of "+key, pos)
}
