package fleet

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Class is a kind of device that users can request, with the pools that provide it.
type Class struct {
	Name string
	ClassSpec
	// At is where the class is declared, or the pool that it is derived from.
	At diag.Pos
	// Offers is empty if no pool provides the class. Such a class is not offered to users.
	Offers []Offer
}

// An Offer is one pool's devices of a class.
type Offer struct {
	Pool   *Pool
	Device Device
}

// ResourceName returns the extended resource of the class, or "" if only a ResourceClaim can request it.
func (k *Class) ResourceName() string {
	name := k.Resource
	for _, o := range k.Offers {
		name = cmp.Or(name, o.Device.PluginName)
	}
	return name
}

// ThroughDRA reports whether any DRA pool provides the class.
func (k *Class) ThroughDRA() bool {
	return slices.ContainsFunc(k.Offers, func(o Offer) bool { return o.Pool.Advertiser == site.DRA })
}

// Describes reports whether a pool's device has the class's model, MIG profile and
// sharing. It ignores the class's list of pools.
func (k *Class) Describes(p *Pool, d Device) bool {
	return slices.Contains(k.Model, p.Model) && k.MIG == d.Profile && k.Sharing == d.Sharing
}

// Matches reports whether a pool's device belongs to the class.
func (k *Class) Matches(p *Pool, d Device) bool {
	return k.Describes(p, d) && (k.Pools == nil || slices.Contains(k.Pools, p.Name))
}

// Class returns the class of that name, or nil.
func (c *Cluster) Class(name string) *Class {
	for _, k := range c.Classes {
		if k.Name == name {
			return k
		}
	}
	return nil
}

// ClassesWithSameResource returns the other offered classes that have the resource name of k.
func (c *Cluster) ClassesWithSameResource(k *Class) []*Class {
	return slices.DeleteFunc(slices.Clone(c.Classes), func(other *Class) bool {
		return other == k || len(other.Offers) == 0 || k.ResourceName() == "" || other.ResourceName() != k.ResourceName()
	})
}

func (c *Cluster) resolveClasses() {
	for _, f := range c.Spec.Tree().Get("classes").Fields() {
		k := &Class{Name: f.Key, ClassSpec: c.Spec.Classes[f.Key], At: f.Pos}
		if !c.Decoded("gpu.classes." + f.Key) {
			continue
		}
		before := len(c.Problems)
		c.validateClass(k)
		if len(c.Problems) == before {
			c.Classes = append(c.Classes, k)
		}
	}
	if len(c.Spec.Classes) == 0 {
		c.deriveClasses()
	}
	for _, k := range c.Classes {
		for _, p := range c.Pools {
			for _, d := range p.Devices {
				if k.Matches(p, d) {
					k.Offers = append(k.Offers, Offer{Pool: p, Device: d})
				}
			}
		}
	}
}

func (c *Cluster) validateClass(k *Class) {
	// A quota's key is the name with a suffix, and must still be a DNS subdomain.
	c.validateName(k.At, "the class name", k.Name, func(name string) []string {
		return slices.Concat(validation.IsDNS1123Subdomain(name), deviceQuotaKeyProblems(name))
	})
	if slices.Contains(site.ChartDeviceClasses(), k.Name) {
		c.problem(k.At, "the DRA driver's chart has a DeviceClass %s of its own", k.Name)
	}
	if len(k.Model) == 0 {
		c.model(k.At, "class "+k.Name, "")
	}
	offered := k.MIG == ""
	var first *gpu.Model
	for _, id := range k.Model {
		model := c.model(k.Pos("model"), "class "+k.Name, id)
		offered = offered || model == nil || hasProfile(model, k.MIG)
		first = cmp.Or(first, model)
	}
	if !offered && first != nil {
		profiles := cmp.Or(strings.Join(first.ProfileNames(), ", "), "none")
		c.problem(k.Pos("mig"), "class %s has the MIG profile %q, and model %s has %s", k.Name, k.MIG, first.ID, profiles)
	}
	oneOf(c, k.Pos("sharing"), "a class's sharing", k.Sharing, site.TimeSlicing, site.MPS)
	for _, name := range k.Pools {
		if _, found := c.Spec.Pools[name]; !found {
			c.problem(k.Pos("pools"), "class %s names the pool %q, which is not under gpu.pools", k.Name, name)
		}
	}
	if k.Resource != "" {
		c.validateName(k.Pos("resource"), "the resource name", k.Resource, extendedResourceProblems)
	}
}

func deviceQuotaKeyProblems(class string) []string {
	return validation.IsQualifiedName(site.DeviceQuotaKey(class))
}

func hasProfile(model *gpu.Model, name string) bool {
	_, found := model.Profile(name)
	return found
}

// extendedResourceProblems applies the API server's rule for the name of an extended resource.
func extendedResourceProblems(name string) []string {
	if !strings.Contains(name, "/") || strings.Contains(name, "kubernetes.io/") || strings.HasPrefix(name, "requests.") {
		return []string{"it needs a domain other than kubernetes.io, as in nvidia.com/h100"}
	}
	return validation.IsQualifiedName("requests." + name)
}

// deriveClasses makes a class for each kind of device in the pools. DRA devices get a class per GPU
// model. Device plugin devices do not, since the plugin uses the same resource name for all models.
func (c *Cluster) deriveClasses() {
	for _, p := range c.Pools {
		for _, d := range p.Devices {
			name := derivedName(p, d)
			k := c.Class(name)
			if k == nil {
				resource := cmp.Or(d.PluginName, "nvidia.com/"+name)
				k = &Class{Name: name, At: p.Pos(), ClassSpec: ClassSpec{MIG: d.Profile, Sharing: d.Sharing, Resource: resource}}
				c.Classes = append(c.Classes, k)
			}
			k.Pools = append(k.Pools, p.Name)
			if !slices.Contains(k.Model, p.Model) {
				k.Model = append(k.Model, p.Model)
			}
		}
	}
}

func derivedName(p *Pool, d Device) string {
	name := "gpu"
	if p.Advertiser == site.DRA {
		name = p.Model
	}
	if d.Profile != "" {
		name = strings.TrimPrefix(name+"-"+strings.TrimPrefix(gpu.MIGResource(d.Profile), "nvidia.com/"), "gpu-")
	}
	switch {
	case d.Sharing == "":
		return name
	case p.Advertiser == site.External || p.Sharing.Renames():
		return name + "-" + string(d.Sharing)
	}
	return name + "-" + string(d.Sharing) + "-unrenamed"
}
