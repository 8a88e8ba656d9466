// Package workload finds the pods that a custom resource would run.
package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// An Object is a resource that may run pods.
type Object struct {
	Group, Kind, Namespace string
	Tree                   *values.Value
}

// A Template is one kind of pod of an Object.
type Template struct {
	Name       string
	Meta, Spec *values.Value
	// Pods is how many of them run at once, at least, or 0 if that is unknown.
	Pods int
	// Unseen says what may still change the pod, if anything. The Spec then assumes the best.
	Unseen string
	// Unread says why the pod is not known at all. Spec is then nil.
	Unread string
}

// NoTemplate is the Unread of an object in which something looks like a request for GPUs, and no pod has it.
const NoTemplate = "it asks for GPUs outside any pod template that gpufleet knows"

// A place is where a kind keeps its pods.
type place struct {
	// each is a dotted path below spec. In it, "*" stands for every item of a list or value of a map.
	each string
	read reader
}

// A reader returns the Templates of one value that a place's path leads to.
type reader func(at found, o Object, runtimes Runtimes) []Template

// A found is a value, and the name of the nearest item or key that it is under.
type found struct {
	name string
	*values.Value
}

type groupKind struct{ group, kind string }

// places follow JobSet v0.12, LeaderWorkerSet v0.9, KubeRay v1.6, Kubeflow's training operator v1.9, MPI operator v0.8
// and Trainer v2.2, Volcano v1.15, KServe v0.20 and Argo Workflows v4.1.
var places = map[groupKind][]place{
	{"jobset.x-k8s.io", "JobSet"}:                   {{"replicatedJobs.*", replicatedJob}},
	{"leaderworkerset.x-k8s.io", "LeaderWorkerSet"}: {{"leaderWorkerTemplate", leaderAndWorkers}},
	{"ray.io", "RayCluster"}:                        {{"headGroupSpec", replicas}, {"workerGroupSpecs.*", rayWorkers}},
	{"ray.io", "RayService"}:                        {{"rayClusterConfig.headGroupSpec", replicas}, {"rayClusterConfig.workerGroupSpecs.*", rayWorkers}},
	{"ray.io", "RayJob"}: {
		{"rayClusterSpec.headGroupSpec", unlessSelected(replicas)}, {"rayClusterSpec.workerGroupSpecs.*", unlessSelected(rayWorkers)},
		{"submitterPodTemplate", onePod},
	},
	{"kubeflow.org", "PyTorchJob"}: {{"pytorchReplicaSpecs.*", replicas}},
	{"kubeflow.org", "TFJob"}:      {{"tfReplicaSpecs.*", replicas}},
	{"kubeflow.org", "XGBoostJob"}: {{"xgbReplicaSpecs.*", replicas}},
	{"kubeflow.org", "JAXJob"}:     {{"jaxReplicaSpecs.*", replicas}},
	{"kubeflow.org", "PaddleJob"}:  {{"paddleReplicaSpecs.*", replicas}},
	{"kubeflow.org", "MPIJob"}:     {{"mpiReplicaSpecs.*", replicas}},
	{"batch.volcano.sh", "Job"}:    {{"tasks.*", volcanoTask}},

	{trainerGroup, "TrainJob"}:                  {{"", trainJob}},
	{trainerGroup, trainingRuntime.Kind}:        {{"template.spec.replicatedJobs.*", forOthers(replicatedJob)}},
	{trainerGroup, clusterTrainingRuntime.Kind}: {{"template.spec.replicatedJobs.*", forOthers(replicatedJob)}},

	{servingGroup, "InferenceService"}:         {{"predictor", predictor}, {"predictor.workerSpec", workers}, {"transformer", component}, {"explainer", component}},
	{servingGroup, servingRuntime.Kind}:        {{"", forOthers(component)}},
	{servingGroup, clusterServingRuntime.Kind}: {{"", forOthers(component)}},

	{argoGroup, "Workflow"}:                {{"", workflow}},
	{argoGroup, "CronWorkflow"}:            {{"workflowSpec", workflow}},
	{argoGroup, "WorkflowTemplate"}:        {{"", forOthers(workflowTemplate)}},
	{argoGroup, "ClusterWorkflowTemplate"}: {{"", forOthers(workflowTemplate)}},
}

// Templates returns the pods of an object. Those of a kind that has no places are found by their shape. If the
// object asks for GPUs and none of its pods does, it gets a Template that is Unread.
func (o Object) Templates(runtimes Runtimes) []Template {
	known, isKnown := places[groupKind{o.Group, o.Kind}]
	var all []Template
	for _, p := range known {
		for _, at := range follow(found{Value: o.Tree.Get("spec")}, p.each) {
			all = append(all, p.read(at, o, runtimes)...)
		}
	}
	if !isKnown {
		all = byShape(o.Tree, "", 1)
	}
	isUnderstood := slices.ContainsFunc(all, func(t Template) bool { return isKnown || firstAsk(t.Spec) != nil })
	if !isUnderstood && firstAsk(o.Tree.Without("status")) != nil {
		all = append(all, Template{Unread: NoTemplate})
	}
	return all
}

func follow(from found, path string) []found {
	if !from.IsSet() {
		return nil
	}
	if path == "" {
		return []found{from}
	}
	key, rest, _ := strings.Cut(path, ".")
	if key != "*" {
		return follow(found{key, from.Get(key)}, rest)
	}
	var all []found
	for _, item := range from.Items() {
		all = append(all, follow(found{itemName(item), item}, rest)...)
	}
	for _, f := range from.Fields() {
		all = append(all, follow(found{f.Key, f.Value}, rest)...)
	}
	return all
}

func itemName(item *values.Value) string {
	return cmp.Or(item.Get("name").Text(), item.Get("groupName").Text())
}

// fromTemplate returns the Template of a PodTemplateSpec, if it has a spec.
func fromTemplate(name string, template *values.Value, pods int) []Template {
	if template.Get("spec").Kind() != values.Map {
		return nil
	}
	return []Template{{Name: name, Meta: template.Get("metadata"), Spec: template.Get("spec"), Pods: pods}}
}

// mostPods caps a count, so that a product of a few cannot overflow.
const mostPods = 1 << 15

// count returns a number of pods, or fallback if it is not set. A placeholder counts as 1.
func count(v *values.Value, fallback int) int {
	if n, set := v.Int(); set {
		return min(max(n, 0), mostPods)
	}
	if n, err := strconv.Atoi(v.Text()); err == nil {
		return min(max(n, 0), mostPods)
	}
	if v.IsSet() {
		return 1
	}
	return fallback
}

// tolerateAll gives a pod that has no tolerations the one that matches every taint.
func tolerateAll(spec *values.Value) *values.Value {
	if len(spec.Get("tolerations").Items()) > 0 {
		return spec
	}
	return spec.With([]string{"tolerations"}, values.NewList(spec.Pos(), values.Nest([]string{"operator"}, values.NewString(spec.Pos(), "Exists"))))
}

// forOthers reads an object that runs nothing by itself.
func forOthers(read reader) reader {
	return func(at found, o Object, runtimes Runtimes) []Template {
		templates := read(at, o, runtimes)
		for i, t := range templates {
			if t.Spec != nil {
				templates[i].Spec = tolerateAll(t.Spec)
			}
			templates[i].Unseen = "what uses this " + o.Kind + " may add to the pod"
		}
		return templates
	}
}

// patched applies a strategic merge patch to the parts of a pod's spec that decide where it runs.
func patched(spec, patch *values.Value) *values.Value {
	if !patch.IsSet() {
		return spec
	}
	merged := values.Merge(spec, patch)
	for _, key := range []string{"containers", "initContainers", "resourceClaims"} {
		if spec.Get(key).IsSet() && patch.Get(key).IsSet() {
			merged = merged.With([]string{key}, mergedByName(spec.Get(key), patch.Get(key)))
		}
	}
	return merged
}

func mergedByName(list, patch *values.Value) *values.Value {
	var items []*values.Value
	index := map[string]int{}
	for _, from := range []*values.Value{list, patch} {
		for _, item := range from.Items() {
			if i, has := index[itemName(item)]; has && from == patch {
				items[i] = values.Merge(items[i], item)
				continue
			}
			index[itemName(item)] = len(items)
			items = append(items, item)
		}
	}
	return values.NewList(list.Pos(), items...)
}

// withContainers returns a pod's spec with those containers.
func withContainers(spec *values.Value, containers ...*values.Value) *values.Value {
	return spec.With([]string{"containers"}, values.NewList(spec.Pos(), containers...))
}

// withDefault sets a text where the map lacks it.
func withDefault(v *values.Value, key, text string) *values.Value {
	if v.Get(key).IsSet() {
		return v
	}
	return v.With([]string{key}, values.NewString(v.Pos(), text))
}
