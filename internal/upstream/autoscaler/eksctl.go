package autoscaler

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// This file follows pkg/apis/eksctl.io/v1alpha5 and pkg/cfn/builder of eksctl-io/eksctl.

const (
	labelEksctlGroup = "alpha.eksctl.io/nodegroup-name"
	labelEKSGroup    = "eks.amazonaws.com/nodegroup"
)

func eksctlGroups(o site.CustomObject) []*site.NodeTemplate {
	var templates []*site.NodeTemplate
	for _, g := range o.Tree.Get("managedNodeGroups").Items() {
		templates = append(templates, eksctlGroup(o, g, site.AWSManaged))
	}
	for _, g := range o.Tree.Get("nodeGroups").Items() {
		templates = append(templates, eksctlGroup(o, g, site.AWS))
	}
	return slices.DeleteFunc(templates, func(t *site.NodeTemplate) bool { return t.Name == "" })
}

// eksctlScripts are the keys of a group with which users set a node up.
var eksctlScripts = []string{"preBootstrapCommands", "overrideBootstrapCommand", "kubeletExtraConfig", "bottlerocket"}

var eksctlImages = map[string]string{"": "al2023", "amazonlinux2023": "al2023", "amazonlinux2": "al2"}

func eksctlGroup(o site.CustomObject, g *values.Value, provider site.Provider) *site.NodeTemplate {
	t := newTemplate(site.ClusterAutoscaler, o)
	t.Provider = provider
	t.Kind = kindNodeGroup
	t.Name = g.Get("name").Text()
	t.Pos = g.Pos()
	setLabels(t, g.Get("labels"))
	setLabel(t, labelEksctlGroup, g.Get("name"))
	setLabel(t, "alpha.eksctl.io/cluster-name", o.Tree.At("metadata.name"))
	if provider == site.AWSManaged {
		setLabel(t, labelEKSGroup, g.Get("name"))
	}
	t.Taints = eksctlTaints(t, g.Get("taints"))

	family, isKnown := known(g.Get("amiFamily"))
	family = cmp.Or(eksctlImages[strings.ToLower(family)], strings.ToLower(family))
	if ami := g.Get("ami").Text(); !isKnown || ami != "" && !strings.HasPrefix(ami, "auto") {
		family = ""
	}
	hasScript := slices.ContainsFunc(eksctlScripts, func(key string) bool { return setsUp(g.Get(key)) })
	setAWSImage(t, family, hasScript || g.Get("launchTemplate").IsSet())
	noteDivision(t, g.Get("bottlerocket"))

	t.Min, t.Max = eksctlBounds(g, provider)
	if t.Min.Known && t.Max.Known && t.Min.Value == t.Max.Value {
		t.Autoscaled = site.No
	} else if g.At("iam.withAddonPolicies.autoScaler").Text() == "true" || slices.ContainsFunc(g.Get("tags").Keys(), isAutoscalersTag) {
		t.Autoscaled = site.Yes
	}
	t.Shapes = eksctlShapes(g)
	believeEksctl(t, g)
	return t
}

func isAutoscalersTag(key string) bool { return strings.HasPrefix(key, "k8s.io/cluster-autoscaler/") }

// eksctlTaints reads a list, or a self-managed group's map of key to value:effect.
func eksctlTaints(t *site.NodeTemplate, taints *values.Value) []corev1.Taint {
	if taints.Kind() != values.Map {
		return readTaints(t, taints)
	}
	var texts []string
	for _, f := range taints.Fields() {
		separator := "="
		if !strings.Contains(f.Value.Text(), ":") {
			separator = ":"
		}
		texts = append(texts, f.Key+separator+f.Value.Text())
	}
	return knownTaints(t, cloud.ParseTaints(texts))
}

func eksctlBounds(g *values.Value, provider site.Provider) (least, most site.Fact[int]) {
	const defaultNodes = 2
	first := func(keys ...string) site.Fact[int] {
		for _, key := range keys {
			if g.Get(key).IsSet() {
				return readCount(key, g.Get(key))
			}
		}
		return site.Given(defaultNodes, "eksctl's default size", g.Pos())
	}
	least = first("minSize", "desiredCapacity")
	most = first("maxSize", "desiredCapacity", "minSize")
	if provider == site.AWSManaged && most.Known && !g.Get("maxSize").IsSet() {
		most.Value = max(most.Value, 1)
	}
	return least, most
}

func eksctlShapes(g *values.Value) []*site.Shape {
	var shapes []*site.Shape
	for _, given := range []*values.Value{g.Get("instanceTypes"), g.At("instancesDistribution.instanceTypes"), g.Get("instanceType")} {
		items := given.Items()
		if given.IsScalar() {
			items = []*values.Value{given}
		}
		for _, item := range items {
			instanceType, _ := known(item)
			shapes = append(shapes, shapeOf(instanceType, cloud.MachineOf(instanceType)))
		}
		if len(shapes) > 0 {
			return shapes
		}
	}
	if g.Get("instanceSelector").IsSet() || g.Get("launchTemplate").IsSet() {
		return []*site.Shape{shapeOf("", cloud.Machine{})}
	}
	const defaultType = "m5.large"
	return []*site.Shape{shapeOf(defaultType, cloud.MachineOf(defaultType))}
}

// believeEksctl adds what the cluster autoscaler is told. It asks EKS for a managed group's labels and taints.
// propagateASGTags writes a taint's tag without its effect, and such a tag is ignored.
func believeEksctl(t *site.NodeTemplate, g *values.Value) {
	tags := g.Get("tags")
	propagates, isKnown := known(g.Get("propagateASGTags"))
	if t.AnyLabel || !isKnown || isOther(tags, values.Map) {
		return
	}
	t.Believed = &site.Belief{Labels: map[string]string{}}
	if t.Provider == site.AWSManaged || strings.EqualFold(propagates, "true") {
		maps.Copy(t.Believed.Labels, t.Labels)
		for _, r := range t.Requirements {
			t.Believed.Labels[r.Key] = cmp.Or(g.Get("labels", r.Key).Text(), "${name}")
		}
	}
	if t.Provider == site.AWSManaged {
		t.Believed.Taints = t.Taints
	}
	for _, f := range tags.Fields() {
		if strings.HasPrefix(f.Key, cloud.AWSTemplateTag) && isPlaceholder(f.Key) {
			t.Believed = nil
			return
		}
		believeTag(t, f.Key, f.Value)
	}
}

func recordEksctl(config *values.Value) *values.Value {
	kept := config.Pick("autoModeConfig.enabled", "karpenter.version")
	for _, list := range []string{"managedNodeGroups", "nodeGroups"} {
		if config.Get(list).Kind() != values.List {
			continue
		}
		var groups []*values.Value
		for _, g := range config.Get(list).Items() {
			groups = append(groups, recordEksctlGroup(g))
		}
		kept = kept.With([]string{list}, values.NewList(config.Locate(list), groups...))
	}
	return kept
}

func recordEksctlGroup(g *values.Value) *values.Value {
	kept := values.Merge(values.NewMap(g.Pos()), g.Pick("name", "labels", "taints", "amiFamily", "ami", "minSize", "maxSize", "desiredCapacity",
		"instanceType", "instanceTypes", "instancesDistribution.instanceTypes", "instanceSelector", "launchTemplate", "propagateASGTags",
		"iam.withAddonPolicies.autoScaler"))
	for _, key := range eksctlScripts {
		kept = kept.With([]string{key}, recordScript(g.Get(key)))
	}
	for _, f := range g.Get("tags").Fields() {
		if isAutoscalersTag(f.Key) {
			kept = kept.With([]string{"tags", f.Key}, f.Value)
		}
	}
	return kept
}
