package autoscaler

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func (r *reader) nodePool(o site.CustomObject) *site.NodeTemplate {
	t := newTemplate(site.Karpenter, o)
	template := o.Tree.At("spec.template")
	spec := template.Get("spec")
	requirements, vague, anyKey := readRequirements(spec.Get("requirements"))
	t.Requirements = requirements
	t.AnyLabel = anyKey || isOther(cmp.Or(spec, template), values.Map) || isOther(template.Get("metadata"), values.Map)
	setLabels(t, template.At("metadata.labels"))
	setLabel(t, LabelNodePool, o.Tree.At("metadata.name"))
	t.Taints = readTaints(t, spec.Get("taints"))
	t.StartupTaints = readTaints(t, spec.Get("startupTaints"))
	r.addNodeClass(t, spec.Get("nodeClassRef"))

	limits := o.Tree.At("spec.limits")
	t.Limits = readLimits(limits)
	t.Budgets = readBudgets(o.Tree.At("spec.disruption.budgets"))
	t.Autoscaled = site.Yes
	t.Min = site.Given(0, "the minimum of a NodePool", t.Pos)
	t.Max = readCount("limits.nodes", limits.Get("nodes"))
	if replicas := o.Tree.At("spec.replicas"); replicas.IsSet() {
		t.Autoscaled = site.No
		t.Min = readCount("replicas", replicas)
		t.Max = t.Min
	}
	for _, shape := range candidates(t, vague) {
		if !admits(t, shape) {
			continue
		}
		r.overlay(t, shape)
		if exceeds(shape, t.Limits) {
			t.OverLimits = append(t.OverLimits, shape)
		} else {
			t.Shapes = append(t.Shapes, shape)
		}
	}
	return t
}

func readLimits(limits *values.Value) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, f := range limits.Fields() {
		if q, ok := readQuantity(f.Value); ok {
			list[corev1.ResourceName(f.Key)] = q
		}
	}
	return list
}

func readBudgets(list *values.Value) []site.Budget {
	var budgets []site.Budget
	for _, item := range list.Items() {
		b := site.Budget{Nodes: item.Get("nodes").Text(), Schedule: item.Get("schedule").Text(), Duration: item.Get("duration").Text()}
		for _, reason := range item.Get("reasons").Items() {
			b.Reasons = append(b.Reasons, reason.Text())
		}
		budgets = append(budgets, b)
	}
	return budgets
}

// exceeds reports whether one machine alone is over a NodePool's limits.
func exceeds(shape *site.Shape, limits corev1.ResourceList) bool {
	for name, limit := range limits {
		has := shape.Expected[string(name)].Value
		switch name {
		case corev1.ResourceCPU:
			has = max(shape.CPUs, 1)
		case corev1.ResourceMemory:
			// Karpenter takes a part off for the hypervisor: 7.5% by default.
			has = max(shape.MemoryMiB<<20/10*9, 1)
		}
		if limit.CmpInt64(has) < 0 {
			return true
		}
	}
	return false
}

var nodeClasses = map[site.Provider]*site.CustomKind{site.AWS: ec2NodeClass, site.Azure: aksNodeClass, site.EKSAutoMode: autoModeNodeClass}

func (r *reader) addNodeClass(t *site.NodeTemplate, ref *values.Value) {
	t.Provider = r.providerOf(t, ref)
	class := r.find(nodeClasses[t.Provider], "", ref.Get("name").Text())
	switch {
	case t.Provider == site.EKSAutoMode:
		t.Image = imageBottlerocket
		t.HostPlugin = site.Yes
		t.Labels[groupAutoMode+"/compute-type"] = "auto"
	case class == nil:
		t.Complete = false
		t.MissingClass = r.missingClass(nodeClasses[t.Provider], ref.Get("name"))
	case t.Provider == site.AWS:
		setAWSImage(t, amiFamily(class.Get("spec")), setsUp(class.At("spec.userData")))
		noteDivision(t, class.At("spec.userData"))
	default:
		family, _ := known(class.At("spec.imageFamily"))
		t.Image = strings.ToLower(family)
	}
}

// missingClass names a class that was not found, if the input has all of its kind, or the user gave others. Otherwise it returns "".
func (r *reader) missingClass(kind *site.CustomKind, ref *values.Value) string {
	name, _ := known(ref)
	mayBeIt := func(o site.CustomObject) bool { return isPlaceholder(o.Name()) }
	if kind == nil || name == "" || slices.ContainsFunc(r.objects[kind], mayBeIt) {
		return ""
	}
	if r.site.HasAll(kind.Name()) || slices.ContainsFunc(r.objects[kind], func(o site.CustomObject) bool { return !o.FromDirectory }) {
		return kind.Kind + " " + name
	}
	return ""
}

const imageBottlerocket = "bottlerocket"

// setAWSImage takes the family of one of EKS's own images, or "" for any other image.
func setAWSImage(t *site.NodeTemplate, family string, hasScript bool) {
	t.Image = family
	t.Complete = t.Complete && family != ""
	if hasScript {
		leaveUnread(t, "its user data")
	}
	// Bottlerocket's settings can turn its plugin off.
	if family != "" && (family != imageBottlerocket || !hasScript) {
		t.HostPlugin = site.TruthOf(family == imageBottlerocket)
	}
}

// noteDivision records that Bottlerocket's settings make its own plugin share or partition the GPUs.
func noteDivision(t *site.NodeTemplate, settings *values.Value) {
	if t.Image == imageBottlerocket && dividesGPUs(settings) {
		t.HostPlugin = site.Yes
		t.DividedBy = "Bottlerocket's kubelet-device-plugins.nvidia"
	}
}

// amiFamily returns the family of an EC2NodeClass that takes EKS's own images, or "". In v1beta1 it does so by selecting none.
func amiFamily(spec *values.Value) string {
	family := spec.Get("amiFamily").Text()
	if terms := spec.Get("amiSelectorTerms"); terms.IsSet() {
		family = ""
		for _, term := range terms.Items() {
			family, _, _ = strings.Cut(term.Get("alias").Text(), "@")
		}
	}
	family = strings.ToLower(family)
	if family == "custom" || isPlaceholder(family) {
		return ""
	}
	return family
}

func recordEC2NodeClass(class *values.Value) *values.Value {
	kept := class.Pick("spec.amiFamily").With([]string{"spec", "userData"}, recordScript(class.At("spec.userData")))
	terms := class.At("spec.amiSelectorTerms")
	if !terms.IsSet() {
		return kept
	}
	term := values.NewMap(terms.Pos(), values.F("name", values.NewString(terms.Pos(), secret.Removed)))
	for _, given := range terms.Items() {
		term = cmp.Or(given.Pick("alias"), term)
	}
	return kept.With([]string{"spec", "amiSelectorTerms"}, values.NewList(terms.Pos(), term))
}

// providerOf goes by the NodePool's reference to its class. In v1beta1 that may be a name alone, and a snapshot may lack it.
func (r *reader) providerOf(t *site.NodeTemplate, ref *values.Value) site.Provider {
	group, _ := known(cmp.Or(ref.Get("group"), ref.Get("apiVersion")))
	group, _, _ = strings.Cut(group, "/")
	for _, provider := range []site.Provider{site.AWS, site.Azure, site.EKSAutoMode} {
		kind := nodeClasses[provider]
		hasItsDomain := func(r corev1.NodeSelectorRequirement) bool { return domainOf(r.Key) == kind.Group }
		isImplied := ref.Get("kind").Text() == kind.Kind || r.find(kind, "", ref.Get("name").Text()) != nil || slices.ContainsFunc(t.Requirements, hasItsDomain)
		if group == kind.Group || group == "" && isImplied {
			return provider
		}
	}
	return site.OtherProvider
}
