package autoscaler

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// This file follows cloudprovider/clusterapi of the cluster autoscaler 1.36.1, which OpenShift also uses.

const (
	capacityPrefix = "capacity.cluster-autoscaler.kubernetes.io/"
	sizeSuffix     = "/cluster-api-autoscaler-node-group-"

	// OpenShift's older annotations for the capacity.
	annotationGPUs      = groupOpenShift + "/GPU"
	annotationCPUs      = groupOpenShift + "/vCPU"
	annotationMemoryMiB = groupOpenShift + "/memoryMb"

	// These annotations of a Node name its Machine, its MachineSet or MachinePool, and its cluster.
	annotationMachine = groupOpenShift + "/machine"
	annotationOwner   = groupClusterAPI + "/owner-name"
	annotationCluster = groupClusterAPI + "/cluster-name"
)

// machines returns the template of a MachineDeployment, a MachinePool or a MachineSet.
func (r *reader) machines(o site.CustomObject) *site.NodeTemplate {
	t := newTemplate(site.ClusterAutoscaler, o)
	template := o.Tree.At("spec.template")
	annotations := o.Tree.Get("metadata", "annotations")
	t.HostPlugin = site.No
	t.Taints = readTaints(t, template.At("spec.taints"))
	infrastructure := template.At("spec.providerSpec.value")
	if o.Kind == openShiftMachineSet {
		t.Provider = site.OpenShift
		setLabels(t, template.At("spec.metadata.labels"))
	} else {
		t.Provider = site.ClusterAPI
		for _, f := range template.At("metadata.labels").Fields() {
			if reachesNode(f.Key) {
				setLabel(t, f.Key, f.Value)
			}
		}
		infrastructure = r.infrastructure(o, template.At("spec.infrastructureRef"))
	}
	t.Shapes = []*site.Shape{machineShape(infrastructure, annotations)}
	r.addBounds(t, o)
	believeAnnotations(t, annotations)
	if t.Provider == site.ClusterAPI {
		r.addBootstrap(t, template.At("spec.bootstrap.configRef"))
	}
	return t
}

// reachesNode reports whether Cluster API copies a Machine's label to its Node.
func reachesNode(key string) bool {
	domain := "." + domainOf(key)
	return domain == ".node-role.kubernetes.io" || strings.HasSuffix(domain, ".node-restriction.kubernetes.io") || strings.HasSuffix(domain, ".node.cluster.x-k8s.io")
}

func (r *reader) infrastructure(o site.CustomObject, ref *values.Value) *values.Value {
	for _, kind := range infrastructureKinds {
		if kind.Kind == ref.Get("kind").Text() {
			return r.find(kind, o.Namespace(), ref.Get("name").Text())
		}
	}
	return nil
}

// instanceTypePaths are where the providers of Cluster API, and then those of OpenShift, have the instance type.
var instanceTypePaths = []string{
	"spec.template.spec.instanceType", "spec.template.spec.vmSize", "spec.awsLaunchTemplate.instanceType", "spec.template.vmSize",
	"instanceType", "vmSize", "machineType",
}

func machineShape(infrastructure, annotations *values.Value) *site.Shape {
	var instanceType string
	for _, path := range instanceTypePaths {
		text, _ := known(infrastructure.At(path))
		instanceType = cmp.Or(instanceType, text)
	}
	if infrastructure.At("spec.mixedInstancesPolicy.overrides").IsSet() {
		instanceType = ""
	}
	m := cloud.MachineOf(instanceType)
	// Where the instance type does not decide it, the machine is taken to be as it is described.
	described := readCount("", cmp.Or(annotations.Get(capacityPrefix+"gpu-count"), annotations.Get(annotationGPUs), infrastructure.Get("status", "capacity", gpu.Resource)))
	resource := cmp.Or(annotations.Get(capacityPrefix+"gpu-type").Text(), gpu.Resource)
	if m.HasGPUs == site.Unknown && described.Known {
		switch {
		case described.Value > 0 && resource == gpu.Resource:
			m.HasGPUs = site.Yes
			m.GPUs = described.Value
		case described.Value > 0 && site.IsPluginResource(resource):
			m.HasGPUs = site.Yes
		case described.Value == 0 && instanceType != "":
			m.HasGPUs = site.No
		}
	}
	s := shapeOf(instanceType, m)
	if described.Known && described.Value > 0 {
		delete(s.Expected, gpu.Resource)
		if !annotations.Get(capacityPrefix+"dra-driver").IsSet() || annotations.Get(capacityPrefix+"gpu-type").IsSet() {
			s.Expected[resource] = site.Given(int64(described.Value), "the GPU count that describes the machine", described.Pos)
		}
	}
	s.CPUs = cmp.Or(s.CPUs, readAmount("", cmp.Or(annotations.Get(capacityPrefix+"cpu"), annotations.Get(annotationCPUs))).Value)
	s.MemoryMiB = cmp.Or(s.MemoryMiB, readAmount("", annotations.Get(capacityPrefix+"memory")).Value>>20, readAmount("", annotations.Get(annotationMemoryMiB)).Value)
	return s
}

// addBounds takes them from a MachineAutoscaler, or from the annotations that its operator or a user writes.
func (r *reader) addBounds(t *site.NodeTemplate, o site.CustomObject) {
	for _, scaler := range r.objects[machineAutoscaler] {
		spec := scaler.Tree.Get("spec")
		if o.Kind == openShiftMachineSet && spec.At("scaleTargetRef.name").Text() == t.Name && sameNamespace(scaler.Namespace(), t.Namespace) {
			t.Autoscaled = site.Yes
			t.Min = readCount("minReplicas", spec.Get("minReplicas"))
			t.Max = readCount("maxReplicas", spec.Get("maxReplicas"))
			return
		}
	}
	size := o.Kind.Group + sizeSuffix
	if most := o.Tree.Get("metadata", "annotations", size+"max-size"); most.IsSet() {
		t.Autoscaled = site.Yes
		t.Min = readCount(size+"min-size", o.Tree.Get("metadata", "annotations", size+"min-size"))
		t.Max = readCount(size+"max-size", most)
		return
	}
	// A manifest may get its MachineAutoscaler or its annotations from elsewhere.
	if o.Live {
		t.Autoscaled = site.No
		t.Min = readCount("replicas", o.Tree.At("spec.replicas"))
		t.Max = t.Min
	}
}

func believeAnnotations(t *site.NodeTemplate, annotations *values.Value) {
	labels, labelsKnown := known(annotations.Get(capacityPrefix + "labels"))
	if !labelsKnown || t.AnyLabel || len(t.Requirements) > 0 {
		return
	}
	b := &site.Belief{Labels: maps.Clone(t.Labels), Taints: slices.Clone(t.Taints), DRADriver: annotations.Get(capacityPrefix + "dra-driver").Text()}
	for pair := range strings.SplitSeq(labels, ",") {
		if key, value, found := strings.Cut(pair, "="); found {
			b.Labels[key] = value
		}
	}
	for _, taint := range cloud.ParseTaints(strings.Split(annotations.Get(capacityPrefix+"taints").Text(), ",")) {
		if !isUnknownTaint(taint) {
			b.Taints = slices.DeleteFunc(b.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
			b.Taints = append(b.Taints, taint)
		}
	}
	t.Believed = b
}

// isGroup is false for a MachineSet that a MachineDeployment scales, and for the objects that a management cluster has for another cluster.
func (r *reader) isGroup(o site.CustomObject) bool {
	if o.Kind == machineSet && o.Tree.Get("metadata", "labels", groupClusterAPI+"/deployment-name").IsSet() {
		return false
	}
	cluster, _ := known(o.Tree.At("spec.clusterName"))
	if cluster == "" {
		return true
	}
	for _, n := range r.site.Nodes {
		if ours := n.Annotations[annotationCluster]; ours != "" {
			return ours == cluster
		}
	}
	return true
}

// machineGroups returns the names that the group of a node's Machine may have. A MachineSet's name is that of its
// Machines less a suffix, and a MachineDeployment's is that of its MachineSets less one.
func machineGroups(n *corev1.Node) []string {
	lessSuffix := func(name string) string { return name[:max(strings.LastIndexByte(name, '-'), 0)] }
	if owner := n.Annotations[annotationOwner]; owner != "" {
		return []string{owner, lessSuffix(owner)}
	}
	if _, machine, found := strings.Cut(n.Annotations[annotationMachine], "/"); found {
		return []string{lessSuffix(machine)}
	}
	return nil
}

func recordMachines(object *values.Value) *values.Value {
	kept := object.Pick("spec.replicas", "spec.clusterName", "spec.template.metadata.labels", "spec.template.spec.metadata.labels", "spec.template.spec.taints",
		"spec.template.spec.infrastructureRef.kind", "spec.template.spec.infrastructureRef.name",
		"spec.template.spec.bootstrap.configRef.kind", "spec.template.spec.bootstrap.configRef.name")
	provider := []string{"spec", "template", "spec", "providerSpec", "value"}
	kept = kept.With(provider, object.Get(provider...).Pick(instanceTypePaths...))
	for _, f := range object.Get("metadata", "annotations").Fields() {
		if strings.HasPrefix(f.Key, capacityPrefix) || strings.Contains(f.Key, sizeSuffix) || slices.Contains([]string{annotationGPUs, annotationCPUs, annotationMemoryMiB}, f.Key) {
			kept = kept.With([]string{"metadata", "annotations", f.Key}, f.Value)
		}
	}
	return kept
}

func recordInfrastructure(object *values.Value) *values.Value {
	return object.Pick(append([]string{"status.capacity", "spec.mixedInstancesPolicy.overrides"}, instanceTypePaths...)...)
}
