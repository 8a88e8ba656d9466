package autoscaler

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// shapeOf returns the Shape of an instance type, which is "" if it is unknown. An autoscaler expects one
// nvidia.com/gpu for each GPU.
func shapeOf(instanceType string, m cloud.Machine) *site.Shape {
	s := &site.Shape{
		InstanceType: instanceType, Labels: map[string]string{}, HasGPUs: m.HasGPUs, CPUs: m.CPUs, MemoryMiB: m.MemoryMiB,
		Expected: map[string]site.Fact[int64]{},
	}
	setIfKnown(s.Labels, corev1.LabelInstanceTypeStable, instanceType)
	setIfKnown(s.Labels, corev1.LabelArchStable, m.Arch)
	if m.HasGPUs == site.No {
		return s
	}
	s.Hardware.Model, s.Hardware.Product = gpu.ByProduct(m.Product)
	s.Hardware.GeometryKnown = true
	if m.GPUs > 0 && m.GPUs <= site.MaxGPUs {
		s.Hardware.GPUs = m.GPUs
	}
	if m.VGPU && m.GPUs == 0 && strings.Contains(instanceType, ".") {
		s.Hardware.GPUs = 1 // The node shows its part of a GPU as one, and EC2 counts none.
		return s
	}
	s.Expected[gpu.Resource] = site.Fact[int64]{Value: int64(s.Hardware.GPUs), Known: s.Hardware.GPUs > 0, Path: "the GPUs of the instance type"}
	return s
}

func setIfKnown(labels map[string]string, key, value string) {
	if value != "" && value != "0" {
		labels[key] = value
	}
}

// candidates returns the shapes that a NodePool's provider has, before its requirements narrow them. Besides
// the known instance types with GPUs, there are those that it names, or else two that stand for all the others.
// vague are the labels whose allowed values a placeholder hides.
func candidates(t *site.NodeTemplate, vague []string) []*site.Shape {
	var c catalogue
	switch t.Provider {
	case site.AWS:
		c = awsCatalogue(groupAWS + "/instance-")
	case site.EKSAutoMode:
		c = awsCatalogue(groupAutoMode + "/instance-")
	case site.Azure:
		c = azureCatalogue()
	}
	choosers := slices.Concat(c.typeLabels, c.familyLabels)
	_, isChosen := listedValues(t, choosers...)
	isHidden := slices.ContainsFunc(vague, func(key string) bool { return slices.Contains(choosers, key) })
	if c.shape == nil || isHidden && !isChosen {
		return []*site.Shape{shapeOf("", cloud.Machine{})}
	}
	types := c.types
	var others []*site.Shape
	if named, isList := listedValues(t, c.typeLabels...); isList {
		types = named
	} else {
		others = c.others(t)
	}
	var shapes []*site.Shape
	for _, instanceType := range types {
		shapes = append(shapes, c.shape(instanceType))
	}
	return append(shapes, others...)
}

// listedValues returns the sorted values of the first of the labels that a template limits to a list.
func listedValues(t *site.NodeTemplate, keys ...string) (values []string, isList bool) {
	for _, key := range keys {
		if set, _ := allowed(key, t.Labels, t.Requirements); !set.open {
			return slices.Compact(slices.Sorted(slices.Values(set.values))), true
		}
	}
	return nil, false
}

// A catalogue is the instance types of one of Karpenter's providers.
type catalogue struct {
	// types are those that are known to have NVIDIA GPUs, and typeLabels are the labels that name a type.
	types, typeLabels []string
	// familyLabels are the others by which a NodePool chooses its GPUs.
	familyLabels []string
	shape        func(instanceType string) *site.Shape
	others       func(*site.NodeTemplate) []*site.Shape
}

// awsLabels is the prefix of the labels in pkg/providers/instancetype/types.go of aws/karpenter-provider-aws. EKS Auto
// Mode has the same ones under its own domain.
type awsLabels string

func (p awsLabels) key(name string) string { return string(p) + name }

func awsCatalogue(p awsLabels) catalogue {
	return catalogue{
		types: cloud.AWSTypes(), shape: p.shape, others: p.others,
		typeLabels: []string{corev1.LabelInstanceTypeStable}, familyLabels: []string{p.key("family"), p.key("gpu-name"), p.key("category")},
	}
}

var awsFamilyName = regexp.MustCompile(`^([a-z]+)(?:-[0-9]+tb)?([0-9]+)`)

func (p awsLabels) shape(instanceType string) *site.Shape {
	m := cloud.MachineOf(instanceType)
	s := shapeOf(instanceType, m)
	family, size, _ := strings.Cut(instanceType, ".")
	p.addFamily(s, family)
	setIfKnown(s.Labels, p.key("size"), size)
	setIfKnown(s.Labels, p.key("cpu"), strconv.FormatInt(m.CPUs, 10))
	setIfKnown(s.Labels, p.key("memory"), strconv.FormatInt(m.MemoryMiB, 10))
	if m.HasGPUs == site.Yes {
		s.Labels[p.key("gpu-manufacturer")] = "nvidia"
		s.Labels[p.key("gpu-name")] = m.GPU
		s.Labels[p.key("gpu-count")] = strconv.Itoa(m.GPUs)
		setIfKnown(s.Labels, p.key("gpu-memory"), strconv.FormatInt(m.GPUMemoryMiB, 10))
		s.Requirements = append(s.Requirements, absent(p.key("accelerator-name")), absent(p.key("accelerator-manufacturer")), absent(p.key("accelerator-count")))
	}
	return s
}

func (p awsLabels) addFamily(s *site.Shape, family string) {
	s.Labels[p.key("family")] = family
	if m := awsFamilyName.FindStringSubmatch(family); m != nil {
		s.Labels[p.key("category")] = m[1]
		s.Labels[p.key("generation")] = m[2]
	}
	if s.HasGPUs == site.No && !strings.HasPrefix(family, "g") && !strings.HasPrefix(family, "dl") {
		s.Requirements = append(s.Requirements, absent(p.key("gpu-name")), absent(p.key("gpu-manufacturer")), absent(p.key("gpu-count")), absent(p.key("gpu-memory")))
	}
}

func (p awsLabels) others(t *site.NodeTemplate) []*site.Shape {
	types := cloud.AWSTypes()
	var families, names []string
	for _, instanceType := range types {
		family, _, _ := strings.Cut(instanceType, ".")
		instance, _ := cloud.AWSInstance(instanceType)
		families = append(families, family)
		names = append(names, instance.GPU)
	}
	if named, isList := listedValues(t, p.key("family")); isList {
		var shapes []*site.Shape
		for _, family := range named {
			if !slices.Contains(families, family) {
				s := shapeOf("", cloud.MachineOf(family+".any"))
				s.Requirements = append(s.Requirements, notIn(corev1.LabelInstanceTypeStable, types...))
				p.addFamily(s, family)
				shapes = append(shapes, s)
			}
		}
		return shapes
	}
	unknown := []corev1.NodeSelectorRequirement{
		notIn(corev1.LabelInstanceTypeStable, types...), notIn(p.key("family"), slices.Compact(families)...), notIn(p.key("gpu-name"), slices.Compact(names)...),
	}
	newer := corev1.NodeSelectorRequirement{Key: p.key("generation"), Operator: corev1.NodeSelectorOpGt, Values: []string{"5"}}
	return twoOthers(unknown, p.key("gpu-manufacturer"), in(p.key("category"), "g", "gr", "p"), newer)
}

// twoOthers returns a Shape for the instance types without NVIDIA GPUs, and one for those with them that are not known.
func twoOthers(unknown []corev1.NodeSelectorRequirement, manufacturer string, withGPUs ...corev1.NodeSelectorRequirement) []*site.Shape {
	without := shapeOf("", cloud.Machine{HasGPUs: site.No})
	without.Requirements = append(slices.Clone(unknown), notIn(manufacturer, "nvidia"))
	with := shapeOf("", cloud.Machine{})
	with.Requirements = slices.Concat(unknown, withGPUs)
	with.Labels[manufacturer] = "nvidia"
	return []*site.Shape{without, with}
}

const azureSKU = groupAzure + "/sku-"

func azureCatalogue() catalogue {
	types := cloud.AzureSizes()
	others := func(*site.NodeTemplate) []*site.Shape {
		unknown := []corev1.NodeSelectorRequirement{notIn(corev1.LabelInstanceTypeStable, types...), notIn(azureSKU+"name", types...)}
		return twoOthers(unknown, azureSKU+"gpu-manufacturer", in(azureSKU+"family", "N"))
	}
	return catalogue{
		types: types, shape: azureShape, others: others,
		typeLabels: []string{corev1.LabelInstanceTypeStable, azureSKU + "name"}, familyLabels: []string{azureSKU + "family", azureSKU + "gpu-name"},
	}
}

func azureShape(size string) *site.Shape {
	m := cloud.MachineOf(size)
	s := shapeOf(size, m)
	s.Labels[azureSKU+"name"] = size
	if m.HasGPUs != site.Yes {
		return s
	}
	s.Labels[azureSKU+"family"] = "N"
	s.Labels[azureSKU+"gpu-manufacturer"] = "nvidia"
	setIfKnown(s.Labels, azureSKU+"gpu-count", strconv.Itoa(m.GPUs))
	setIfKnown(s.Labels, azureSKU+"cpu", strconv.FormatInt(m.CPUs, 10))
	// The provider takes the GPU's name from the size's, which does not always have it.
	name := strings.ToUpper(m.GPU)
	if strings.Contains(size, "_"+name+"_") {
		s.Labels[azureSKU+"gpu-name"] = name
	} else {
		s.Requirements = append(s.Requirements, in(azureSKU+"gpu-name", name, m.GPU))
	}
	return s
}
