package fleet

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// resolveModels reads the fleet's own models. One with a problem is still recorded, so that its pools are not blamed for it.
func (c *Cluster) resolveModels() {
	c.models = map[string]*gpu.Model{}
	byLabel := map[string]string{}
	for _, f := range c.Spec.Tree().Get("models").Fields() {
		spec := c.Spec.Models[f.Key]
		product := gpu.Product{Name: spec.Product}
		c.models[f.Key] = gpu.Whole(f.Key, spec.MemoryGB, spec.ComputeCapability, product)
		if !c.Decoded("gpu.models." + f.Key) {
			continue
		}
		c.validateModel(f.Pos, f.Key, spec)
		if other, twice := byLabel[product.Label()]; twice && product.Label() != "" {
			c.problem(spec.Pos("product"), "the models %s and %s have the same product, so nothing could tell their GPUs apart", other, f.Key)
		}
		byLabel[product.Label()] = f.Key
	}
}

var capabilitySyntax = regexp.MustCompile(`^[1-9][0-9]?\.[0-9]$`)

// validateModel accepts a model that the catalogue has too, since a later catalogue may have any GPU.
func (c *Cluster) validateModel(at diag.Pos, id string, spec ModelSpec) {
	c.validateName(at, "the model id", id, validation.IsDNS1123Label)
	known, _ := gpu.ByProduct(spec.Product)
	switch taken := gpu.ByID(id); {
	case gpu.BoardLabel(spec.Product) == "":
		c.problem(spec.Pos("product"), "model %s needs a product, as nvidia-smi -L prints it", id)
	case !(gpu.Product{Name: spec.Product}).Is(spec.Product):
		c.problem(spec.Pos("product"), "the product of model %s must be the name of the GPU alone, which is %s", id, gpu.BoardLabel(spec.Product))
	case taken != nil && taken != known:
		c.problem(at, "the catalogue has a model %s, which is another GPU than %q; choose another id", id, spec.Product)
	}
	if spec.MemoryGB < 0 || spec.MemoryGB > gpu.MaxMemoryGB {
		c.problem(spec.Pos("memoryGB"), "memoryGB of model %s must be from 1 to %d: it counts gigabytes, and nvidia.com/gpu.memory counts megabytes", id, gpu.MaxMemoryGB)
	}
	if spec.ComputeCapability != "" && !capabilitySyntax.MatchString(spec.ComputeCapability) {
		c.problem(spec.Pos("computeCapability"), `computeCapability of model %s must be major.minor, such as "8.6", and is %q`, id, spec.ComputeCapability)
	}
}

// model returns the fleet's own model of that id, or else the catalogue's. If neither has it, that is a problem.
func (c *Cluster) model(pos diag.Pos, owner, id string) *gpu.Model {
	if own := c.models[id]; own != nil {
		return own
	}
	if known := gpu.ByID(id); known != nil {
		return known
	}
	ids := slices.Concat(slices.Sorted(maps.Keys(c.models)), gpu.IDs())
	if id == "" {
		c.problem(pos, "%s needs a model, one of %s", owner, strings.Join(ids, ", "))
		return nil
	}
	if known, _ := gpu.ByProduct(id); known != nil {
		c.problem(pos, "%s has the unknown model %q; that product is of the model %s", owner, id, known.ID)
		c.advise("write model: " + known.ID)
		return nil
	}
	nearest, _ := diag.Nearest(id, ids)
	c.problem(pos, "%s has the unknown model %q; the nearest is %s", owner, id, nearest)
	c.advise("write model: " + nearest + ", or describe a GPU that the catalogue lacks under gpu.models")
	return nil
}

// isOwn reports whether the pool's model is one of the fleet's own.
func (c *Cluster) isOwn(p *Pool) bool { return c.models[p.Model] != nil }

// spelledAsLabel reports whether a product has the hyphens of nvidia.com/gpu.product, where the driver reports spaces.
func spelledAsLabel(product string) bool {
	return strings.Contains(product, "-") && !strings.Contains(product, " ")
}
