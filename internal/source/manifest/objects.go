package manifest

import (
	"cmp"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// objects is one half of the input: either the objects that exist in the cluster, or the proposed ones.
type objects struct {
	nodes      []*site.Node
	texts      texts
	slices     []*resourcev1.ResourceSlice
	daemonSets []*daemonSet
	configMaps []*configMap
	classes    []site.DeviceClass
	// policies, drivers and gpuClusters are the operator's custom resources.
	policies, drivers, gpuClusters []*values.Value
	// subscribedIn is the namespace in which gpufleet's ACM Policies install the operator.
	subscribedIn string

	releases []*helm.Release
	// notOverridden says to take it that no unseen layer overrides a release's values.
	notOverridden bool
	// forControllers are the objects that a controller may act on or look for.
	forControllers []*values.Value
	migConfigs     []*site.MIGConfigFile
	pluginConfigs  []*site.PluginConfig

	custom    []site.CustomObject
	submitted []site.Workload
	quotas    []site.Quota
	located   []located
	// unread are the dumped objects that ask for GPUs, and whose pods are not known.
	unread []site.Workload

	unsetRepositories, refusals []diag.Note

	cluster site.Cluster
	// kinds are the kinds that were added, and served is whether any of the objects came from an API server.
	kinds  map[string]bool
	served bool
	// onlyNamed is set if configMaps has only the ConfigMaps that the cluster's GPU stack refers to.
	onlyNamed bool
	// mixed is set if the objects include the kube-system namespaces of two different clusters.
	mixed bool
}

func (o *objects) setUID(uid string) {
	o.mixed = o.mixed || uid != "" && o.cluster.UID != "" && uid != o.cluster.UID
	o.cluster.UID = cmp.Or(uid, o.cluster.UID)
}

func (o *objects) append(more *objects) {
	o.nodes = append(o.nodes, more.nodes...)
	o.slices = append(o.slices, more.slices...)
	o.daemonSets = append(o.daemonSets, more.daemonSets...)
	o.configMaps = append(o.configMaps, more.configMaps...)
	o.classes = append(o.classes, more.classes...)
	o.policies = append(o.policies, more.policies...)
	o.drivers = append(o.drivers, more.drivers...)
	o.gpuClusters = append(o.gpuClusters, more.gpuClusters...)
	o.releases = append(o.releases, more.releases...)
	o.forControllers = append(o.forControllers, more.forControllers...)
	o.migConfigs = append(o.migConfigs, more.migConfigs...)
	o.pluginConfigs = append(o.pluginConfigs, more.pluginConfigs...)
	o.custom = append(o.custom, more.custom...)
	o.submitted = append(o.submitted, more.submitted...)
	o.unread = append(o.unread, more.unread...)
	o.quotas = append(o.quotas, more.quotas...)
	o.located = joined(o.located, more.located)
	o.refusals = append(o.refusals, more.refusals...)
	o.unsetRepositories = append(o.unsetRepositories, more.unsetRepositories...)

	o.onlyNamed = o.onlyNamed || more.onlyNamed
	o.subscribedIn = cmp.Or(more.subscribedIn, o.subscribedIn)

	c := &o.cluster
	m := more.cluster
	o.setUID(m.UID)
	o.mixed = o.mixed || more.mixed
	c.Version = cmp.Or(m.Version, c.Version)
	c.AdoptedAs = cmp.Or(m.AdoptedAs, c.AdoptedAs)
	c.Pods = append(c.Pods, m.Pods...)
	c.StackPods = append(c.StackPods, m.StackPods...)
	c.AilingPods = append(c.AilingPods, m.AilingPods...)
	c.PolicySchema = cmp.Or(m.PolicySchema, c.PolicySchema)
	c.Workloads = append(c.Workloads, m.Workloads...)
	c.Pending = joined(c.Pending, m.Pending)
	c.Live = c.Live || m.Live
	c.Jobs = append(c.Jobs, m.Jobs...)
	c.Volumes = append(c.Volumes, m.Volumes...)
	c.VolumeClaims = append(c.VolumeClaims, m.VolumeClaims...)
	c.PDBs = append(c.PDBs, m.PDBs...)
	c.Claims = append(c.Claims, m.Claims...)
	c.ClaimTemplates = append(c.ClaimTemplates, m.ClaimTemplates...)
	c.DaemonSets = append(c.DaemonSets, m.DaemonSets...)
	c.Fences = append(c.Fences, m.Fences...)
	o.addKinds(m.Kinds, m.OnlyIn)
	for namespace, level := range m.PodSecurity {
		o.setPodSecurity(namespace, level)
	}
	for namespace, labels := range m.NamespaceLabels {
		o.setNamespaceLabels(namespace, labels)
	}
}

// joined is append, but shares a large list that comes first, since each evaluation lays the dump over a fleet again.
func joined[T any](first, second []T) []T {
	if len(first) == 0 {
		return slices.Clip(second)
	}
	return append(first, second...)
}

func (o *objects) setNamespaceLabels(namespace string, labels map[string]string) {
	if o.cluster.NamespaceLabels == nil {
		o.cluster.NamespaceLabels = map[string]map[string]string{}
	}
	o.cluster.NamespaceLabels[namespace] = labels
}

func (o *objects) setPodSecurity(namespace string, level site.Fact[string]) {
	if o.cluster.PodSecurity == nil {
		o.cluster.PodSecurity = map[string]site.Fact[string]{}
	}
	o.cluster.PodSecurity[namespace] = level
}

func (o *objects) concernsGPUs() bool { return len(o.slices)+len(o.classes) > 0 || o.hasStack() }

// hasStack reports whether there is a component of the GPU stack, or a config for one.
func (o *objects) hasStack() bool {
	return len(o.daemonSets)+len(o.policies)+len(o.drivers)+len(o.gpuClusters)+
		len(o.releases)+len(o.migConfigs)+len(o.pluginConfigs) > 0 ||
		slices.ContainsFunc(o.configMaps, (*configMap).containsConfig)
}

// kinds gives the API group of each kind that is read, and the Go type of those
// that Kubernetes defines. Other projects use the same kind names.
var kinds = map[string]struct {
	group string
	typed func() runtime.Object
	// onlyIfLive marks the kinds that are read from a dump or a live cluster, but not from a manifest.
	onlyIfLive bool
}{
	site.KindNode:                  {},
	site.KindConfigMap:             {},
	"Namespace":                    {"", func() runtime.Object { return &corev1.Namespace{} }, true},
	site.KindPod:                   {"", func() runtime.Object { return &corev1.Pod{} }, true},
	site.KindDaemonSet:             {"apps", func() runtime.Object { return &appsv1.DaemonSet{} }, false},
	"Deployment":                   {"apps", func() runtime.Object { return &appsv1.Deployment{} }, true},
	"StatefulSet":                  {"apps", func() runtime.Object { return &appsv1.StatefulSet{} }, true},
	site.KindPersistentVolume:      {"", func() runtime.Object { return &corev1.PersistentVolume{} }, true},
	site.KindPersistentVolumeClaim: {"", func() runtime.Object { return &corev1.PersistentVolumeClaim{} }, true},
	site.KindJob:                   {"batch", func() runtime.Object { return &batchv1.Job{} }, true},
	"CronJob":                      {"batch", func() runtime.Object { return &batchv1.CronJob{} }, true},
	"PodDisruptionBudget":          {"policy", func() runtime.Object { return &policyv1.PodDisruptionBudget{} }, true},
	site.KindDeviceClass:           {resourcev1.GroupName, func() runtime.Object { return &resourcev1.DeviceClass{} }, false},
	site.KindResourceSlice:         {resourcev1.GroupName, func() runtime.Object { return &resourcev1.ResourceSlice{} }, false},
	site.KindResourceClaim:         {resourcev1.GroupName, func() runtime.Object { return &resourcev1.ResourceClaim{} }, true},
	site.KindResourceQuota:         {},
	site.KindResourceClaimTemplate: {resourcev1.GroupName, func() runtime.Object { return &resourcev1.ResourceClaimTemplate{} }, true},
	site.KindClusterPolicy:         {group: "nvidia.com"},
	"NVIDIADriver":                 {group: "nvidia.com"},
	"GPUCluster":                   {group: "nvidia.com"},
	site.KindPolicyBinding:         {group: "admissionregistration.k8s.io", onlyIfLive: true},
	"Application":                  {group: "argoproj.io"},
	"HelmRelease":                  {group: "helm.toolkit.fluxcd.io"},
	"OCIRepository":                {group: "source.toolkit.fluxcd.io"},
	"HelmRepository":               {group: "source.toolkit.fluxcd.io"},
	"HelmChart":                    {group: "source.toolkit.fluxcd.io"},
	"ApplicationSet":               {group: "argoproj.io"},
}

func (o *objects) add(doc *values.Value, live bool) error {
	ref := repo.RefOf(doc)
	kind := ref.Kind
	reader, read := kinds[kind]
	// A snapshot has no Secrets, and must give the same result as its dump.
	isDumpedSecret := kind == "Secret" && live
	if repo.IsForControllers(ref) && !isDumpedSecret && (!read || ref.Group != reader.group) {
		o.forControllers = append(o.forControllers, doc)
	}
	switch custom := CustomKind(ref.Group, kind); {
	case custom != nil:
		o.addCustom(custom, doc, live)
	case live && kind == "CustomResourceDefinition" && nameOf(doc) == "clusterpolicies.nvidia.com":
		o.cluster.PolicySchema = specSchema(doc)
	case read && ref.Group == reader.group:
		return o.addAs(doc, kind, live)
	case live:
		o.addPodTemplates(doc)
	}
	return nil
}

func (o *objects) addAs(doc *values.Value, kind string, live bool) error {
	reader, read := kinds[kind]
	if !read || reader.onlyIfLive && !live {
		return nil
	}
	o.noteKind(kind, kind == site.KindNode || CameFromServer(doc))
	if kind == site.KindConfigMap {
		o.addKueueConfig(doc, live)
	}
	if reader.typed == nil {
		return o.addTree(doc, kind)
	}
	if kind == site.KindDaemonSet && !live {
		doc = withoutDetails(doc)
	}
	object := reader.typed()
	if err := upgrade(doc.Without("metadata", "managedFields")).Into(object); err != nil {
		return err
	}
	if ds, ok := object.(*appsv1.DaemonSet); ok && !live {
		hasImage := slices.ContainsFunc(ds.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return c.Image != "" })
		if !hasImage {
			return nil // A manifest without an image is a patch to another manifest.
		}
	}
	o.addTyped(object, doc)
	return nil
}

func (o *objects) noteKind(kind string, served bool) {
	if o.kinds == nil {
		o.kinds = map[string]bool{}
	}
	o.kinds[kind] = true
	o.served = o.served || served
}

func (o *objects) addTree(doc *values.Value, kind string) error {
	if group := kinds[kind].group; repo.IsForControllers(repo.Ref{Group: group, Kind: kind}) {
		o.forControllers = append(o.forControllers, withKind(doc, group, kind))
	}
	switch kind {
	case site.KindNode:
		return o.addNode(doc)
	case site.KindConfigMap:
		o.configMaps = append(o.configMaps, readConfigMap(doc))
	case site.KindClusterPolicy:
		o.policies = append(o.policies, doc)
	case "NVIDIADriver":
		o.drivers = append(o.drivers, doc)
	case "GPUCluster":
		o.gpuClusters = append(o.gpuClusters, doc)
	case site.KindResourceQuota:
		o.addQuota(doc)
	case site.KindPolicyBinding:
		o.addPolicyBinding(doc)
	}
	return nil
}

// withKind gives an object the group and the kind that its list has in its place.
func withKind(doc *values.Value, group, kind string) *values.Value {
	if doc.Get("kind") != nil {
		return doc
	}
	version := values.NewString(doc.Pos(), path.Join(group, "v1"))
	return doc.With([]string{"apiVersion"}, version).With([]string{"kind"}, values.NewString(doc.Pos(), kind))
}

// addTyped adds a decoded object. doc is the tree that it was decoded from, or just a position if there was no tree.
func (o *objects) addTyped(object runtime.Object, doc *values.Value) {
	c := &o.cluster
	at := located{object, doc.Pos()}
	workload := func(kind string, meta *metav1.ObjectMeta, template corev1.PodTemplateSpec, pods int) {
		c.Workloads = append(c.Workloads, site.Workload{
			Kind: kind, Namespace: meta.Namespace, Name: meta.Name, Pos: doc.Pos(), Object: objectOf(kinds[kind].group, meta), Template: template, Pods: pods,
		})
	}
	switch v := object.(type) {
	case *corev1.Node:
		o.nodes = append(o.nodes, site.NewNode(v, doc.Pos(), func(label string) diag.Pos { return doc.Locate("metadata", "labels", label) }))
	case *corev1.Namespace:
		if v.Name == "kube-system" {
			o.setUID(string(v.UID))
			c.AdoptedAs = v.Annotations[site.AnnotationCluster]
		}
		// The API server labels every Namespace, so one without labels was abridged.
		if len(v.Labels) > 0 {
			o.setNamespaceLabels(v.Name, v.Labels)
			path := "Namespace " + v.Name + " label " + site.LabelPodSecurity
			o.setPodSecurity(v.Name, site.Given(v.Labels[site.LabelPodSecurity], path, doc.Locate("metadata", "labels", site.LabelPodSecurity)))
		}
	case *corev1.Pod:
		c.Pods = append(c.Pods, v)
		if nvidia.LinkOf(v.Labels, &v.Spec) != "" {
			c.StackPods = append(c.StackPods, site.StackPod{Pod: v, Pos: doc.Pos()})
		} else if nvidia.AuxiliaryAils(v) || nvidia.RefusedContainer(v) != nil {
			c.AilingPods = append(c.AilingPods, site.StackPod{Pod: v, Pos: doc.Pos()})
		}
		o.located = append(o.located, at)
		if v.Spec.NodeName == "" && v.Status.Phase == corev1.PodPending {
			c.Pending = append(c.Pending, at.workload())
		}
	case *corev1.ResourceQuota:
		o.quotas = append(o.quotas, site.Quota{
			Namespace: v.Namespace, Name: v.Name, Pos: doc.Pos(), Spec: v.Spec, Used: v.Status.Used, Ours: v.Labels[site.LabelManagedBy] == site.ManagedByUs,
		})
	case *appsv1.DaemonSet:
		c.DaemonSets = append(c.DaemonSets, v)
		if ds := classify(v, doc); ds.role != unrelated {
			o.daemonSets = append(o.daemonSets, ds)
		} else {
			o.located = append(o.located, at)
		}
	case *appsv1.Deployment:
		workload("Deployment", &v.ObjectMeta, v.Spec.Template, int(ptr.Deref(v.Spec.Replicas, 1)))
	case *appsv1.StatefulSet:
		workload("StatefulSet", &v.ObjectMeta, v.Spec.Template, int(ptr.Deref(v.Spec.Replicas, 1)))
	case *corev1.PersistentVolume:
		c.Volumes = append(c.Volumes, v)
	case *corev1.PersistentVolumeClaim:
		c.VolumeClaims = append(c.VolumeClaims, v)
	case *batchv1.Job:
		c.Jobs = append(c.Jobs, v)
		if makesPods(v) {
			workload("Job", &v.ObjectMeta, v.Spec.Template, podsAtOnce(&v.Spec))
		}
	case *batchv1.CronJob:
		ofJobs := v.Spec.JobTemplate.ObjectMeta
		ofJobs.Namespace = v.Namespace
		ofJobs.Name = v.Name
		workload("CronJob", &ofJobs, v.Spec.JobTemplate.Spec.Template, podsAtOnce(&v.Spec.JobTemplate.Spec))
	case *policyv1.PodDisruptionBudget:
		c.PDBs = append(c.PDBs, v)
	case *resourcev1.DeviceClass:
		o.classes = append(o.classes, readDeviceClass(v, doc))
	case *resourcev1.ResourceSlice:
		if v.Spec.Driver == site.DRADriverName {
			o.slices = append(o.slices, v)
		}
	case *resourcev1.ResourceClaim:
		c.Claims = append(c.Claims, v)
		o.located = append(o.located, at)
	case *resourcev1.ResourceClaimTemplate:
		c.ClaimTemplates = append(c.ClaimTemplates, v)
		o.located = append(o.located, at)
	}
}

func objectOf(group string, meta *metav1.ObjectMeta) *site.Object {
	return &site.Object{Group: group, Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations}
}

func podsAtOnce(job *batchv1.JobSpec) int {
	pods := ptr.Deref(job.Parallelism, 1)
	return int(min(pods, ptr.Deref(job.Completions, pods)))
}

// makesPods is false for a Job that has ended, and for a CronJob's Job, since the CronJob is counted instead.
func makesPods(job *batchv1.Job) bool {
	owner := metav1.GetControllerOf(job)
	return (owner == nil || owner.Kind != "CronJob") && !slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
}

func nameOf(doc *values.Value) string { return doc.Get("metadata", "name").Text() }

func textMap(v *values.Value) map[string]string {
	m := make(map[string]string, len(v.Fields()))
	for _, f := range v.Fields() {
		m[f.Key] = f.Value.Text()
	}
	return m
}
