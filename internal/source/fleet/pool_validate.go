package fleet

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

func (c *Cluster) validateMembers(p *Pool) {
	c.validateName(p.Pos(), "the pool name", p.Name, func(name string) []string {
		if name == "" {
			return []string{"it is empty"}
		}
		return validation.IsValidLabelValue(name)
	})
	hasNodes := p.Tree().Get("nodes") != nil
	if hasNodes == (len(p.Selector) > 0) {
		c.problem(p.Pos(), "pool %s needs either nodes or a selector, and not both", p.Name)
	}
	for i, item := range p.Tree().Get("nodes").Items() {
		c.validateName(item.Pos(), "the node name", p.Nodes[i], validation.IsDNS1123Subdomain)
	}
	for _, key := range slices.Sorted(maps.Keys(p.Selector)) {
		c.validateName(p.Pos("selector", key), "the label", key, validation.IsQualifiedName)
		c.validateName(p.Pos("selector", key), "the label value", p.Selector[key], validation.IsValidLabelValue)
		if key != site.LabelPool && slices.Contains(site.OwnedLabels(), key) || key == site.LabelPool && p.Selector[key] != p.Name {
			c.problem(p.Pos("selector", key), "pool %s selects on %s, which gpufleet itself changes", p.Name, key)
		}
	}
	oneOf(c, p.Pos("rollout"), "rollout", p.Rollout, site.InPlace, site.Replace)
	p.Rollout = cmp.Or(p.Rollout, site.InPlace)
	if _, found := c.Spec.Hosts[p.Host]; p.Host != "" && !found {
		c.problem(p.Pos("host"), "pool %s names the host %q, which is not under gpu.hosts", p.Name, p.Host)
	}
}

func (c *Cluster) validateHardware(p *Pool) {
	p.Hardware = c.model(p.Pos("model"), "pool "+p.Name, p.Model)
	switch other, _ := gpu.ByProduct(p.Product); {
	case c.isOwn(p) && p.Product != "":
		c.problem(p.Pos("product"), "pool %s cannot have a product, since gpu.models.%s gives it", p.Name, p.Model)
	case p.Hardware != nil && other != nil && !other.Resembles(p.Hardware) && !takesPartitions(other, p.MIG):
		c.problem(p.Pos("product"), "the product %q is of the model %s, which cannot be partitioned as pool %s says", p.Product, other.ID, p.Name)
		c.advise("write model: " + other.ID + " and use its MIG profiles, or fix the product")
	}
	if !p.GPUs.Valid() {
		c.problem(p.Pos("gpus"), "pool %s needs gpus, the number of GPUs in each node, from 1 to %d", p.Name, site.MaxGPUs)
	}
}

func takesPartitions(model *gpu.Model, partitions []Partition) bool {
	return !slices.ContainsFunc(partitions, func(partition Partition) bool {
		_, err := model.Place(partition.Slices)
		return err != nil
	})
}

func (c *Cluster) validateAdvertiser(p *Pool) {
	oneOf(c, p.Pos("advertiser"), "advertiser", p.Advertiser, site.DevicePlugin, site.DRA, site.External)
	external := c.Profile.External()
	statable := external && cloud.PartitionsGPUs(c.Profile.Selection)
	if p.Advertiser == "" && external {
		p.Advertiser = site.External
	}
	p.Advertiser = cmp.Or(p.Advertiser, site.DevicePlugin)
	switch {
	case external && p.Advertiser != site.External:
		c.problem(p.Pos("advertiser"), "under the profile %s the platform advertises every GPU, so pool %s cannot have the advertiser %s", c.Profile.Selection, p.Name, p.Advertiser)
	case !external && p.Advertiser == site.External:
		c.problem(p.Pos("advertiser"), "pool %s has an external advertiser, and the profile %s declares none", p.Name, c.Profile.Selection)
	case external && !statable && len(p.MIG) > 0:
		c.problem(p.Pos("mig"), "the platform partitions the GPUs of pool %s, so it cannot have mig", p.Name)
	case p.Advertiser == site.DRA && p.Hardware != nil && !c.isOwn(p) && len(p.Products()) == 0:
		c.problem(p.Pos("model"), "a DeviceClass selects GPUs by product name, and none is known for model %s: give pool %s a product, as nvidia-smi -L prints it", p.Model, p.Name)
	case p.Advertiser == site.DRA && spelledAsLabel(c.Spec.Models[p.Model].Product):
		c.problem(c.Spec.Models[p.Model].Pos("product"), "the DeviceClass for pool %s selects GPUs by product name, and %q is spelled as the node label: write it with its spaces, as nvidia-smi -L prints it",
			p.Name, c.Spec.Models[p.Model].Product)
	}
	s := p.Sharing
	if s == nil {
		return
	}
	oneOf(c, s.Pos("strategy"), "sharing.strategy", cmp.Or(s.Strategy, "(none)"), site.TimeSlicing, site.MPS)
	if p.Advertiser != site.DevicePlugin && !statable {
		c.problem(s.Pos(), "only the device plugin can do sharing, and pool %s has the advertiser %s", p.Name, p.Advertiser)
	}
	if s.Replicas < 2 || s.Replicas > site.MaxReplicas {
		c.problem(s.Pos("replicas"), "sharing.replicas of pool %s must be from 2 to %d; leave sharing out to share nothing", p.Name, site.MaxReplicas)
	}
}

func (c *Cluster) validateTaints(p *Pool) {
	for i, t := range p.Taints {
		c.validateName(t.Pos("key"), "the taint key", t.Key, validation.IsQualifiedName)
		c.validateName(t.Pos("value"), "the taint value", t.Value, validation.IsValidLabelValue)
		oneOf(c, t.Pos("effect"), "a taint's effect", corev1.TaintEffect(cmp.Or(t.Effect, "(none)")),
			corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
		if autoscaler.IsTransient(corev1.Taint{Key: t.Key}) {
			c.problem(t.Pos("key"), "the taint %s belongs to Kubernetes or an autoscaler", t.Key)
		}
		if slices.ContainsFunc(p.Taints[:i], func(other Taint) bool { return other.Key == t.Key && other.Effect == t.Effect }) {
			c.problem(t.Pos(), "pool %s has the taint %s:%s twice", p.Name, t.Key, t.Effect)
		}
	}
}

// assignGeometries matches each GPU with its entry under mig. Whether the geometry
// fits on the GPU is checked later, from the compiled MIG config.
func (c *Cluster) assignGeometries(p *Pool) {
	p.Partitions = make([]*Partition, p.GPUs.Most())
	if len(p.MIG) > 0 && c.isOwn(p) {
		c.problem(p.Pos("mig"), "pool %s has mig, and no MIG profiles are known for %s, which is a model under gpu.models", p.Name, p.Model)
		return
	}
	if len(p.MIG) > 0 && !p.Hardware.SupportsMIG() {
		c.problem(p.Pos("mig"), "pool %s has mig, and model %s cannot be partitioned by MIG", p.Name, p.Model)
		return
	}
	for i := range p.MIG {
		partition := &p.MIG[i]
		c.validatePartition(partition)
		for index := range p.Partitions {
			if partition.Devices != nil && !slices.Contains(partition.Devices, index) {
				continue
			}
			if p.Partitions[index] != nil {
				c.problem(partition.Pos("devices"), "pool %s partitions GPU %d twice", p.Name, index)
			}
			p.Partitions[index] = partition
		}
		for _, index := range partition.Devices {
			if index < 0 || index >= p.GPUs.Most() {
				c.problem(partition.Pos("devices"), "pool %s has no GPU %d: with gpus: %s its devices are 0 to %d", p.Name, index, p.GPUs, p.GPUs.Most()-1)
			}
		}
	}
}

func (c *Cluster) validatePartition(partition *Partition) {
	if partition.Tree().Get("devices").Kind() == values.Null {
		c.problem(partition.Pos("devices"), "devices is empty; give GPU indices such as [0], or all")
	}
	if len(partition.Slices) == 0 {
		c.problem(partition.Pos("slices"), "an entry of mig needs slices, such as {1g.10gb: 7}; a GPU that no entry lists stays whole")
	}
	for _, profile := range slices.Sorted(maps.Keys(partition.Slices)) {
		plain := gpu.PlainProfile(profile)
		switch {
		case !gpu.ValidProfileName(profile):
			c.problem(partition.Pos("slices", profile), "%q is not the name of a MIG profile, such as 1g.10gb", profile)
		case plain != profile:
			c.problem(partition.Pos("slices", profile), "%s is a whole instance, which the driver calls %s", profile, plain)
		case partition.Slices[profile] < 1:
			c.problem(partition.Pos("slices", profile), "the count of %s must be 1 or more", profile)
		}
	}
}
