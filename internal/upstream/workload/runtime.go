package workload

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	trainerGroup = "trainer.kubeflow.org"
	servingGroup = "serving.kserve.io"
	argoGroup    = "argoproj.io"
)

var (
	trainingRuntime        = runtimeKind(trainerGroup, "TrainingRuntime", "trainingruntimes", recordTrainingRuntime)
	clusterTrainingRuntime = runtimeKind(trainerGroup, "ClusterTrainingRuntime", "clustertrainingruntimes", recordTrainingRuntime)
	servingRuntime         = runtimeKind(servingGroup, "ServingRuntime", "servingruntimes", recordServingRuntime)
	clusterServingRuntime  = runtimeKind(servingGroup, "ClusterServingRuntime", "clusterservingruntimes", recordServingRuntime)

	// Kinds are those of the runtimes, from which TrainJobs and InferenceServices take most of their pods.
	Kinds = []*site.CustomKind{trainingRuntime, clusterTrainingRuntime, servingRuntime, clusterServingRuntime}
)

func runtimeKind(group, kind, resource string, record func(spec *values.Value) *values.Value) *site.CustomKind {
	return &site.CustomKind{
		Group: group, Kind: kind, Resource: resource, Versions: []string{"v1alpha1"},
		Record: func(object *values.Value) *values.Value {
			return object.Pick("kind").With([]string{"spec"}, record(object.Get("spec")))
		},
	}
}

// Runtimes are the objects of Kinds that the input has.
type Runtimes struct {
	Objects []site.CustomObject
	// Listed has the names of the kinds of which there are no others.
	Listed map[string]bool
}

// TakesRuntime reports whether the object's Templates depend on the Runtimes.
func (o Object) TakesRuntime() bool {
	return o.Group == trainerGroup && o.Kind == "TrainJob" || o.Group == servingGroup && o.Kind == "InferenceService"
}

// visible returns the runtimes of a kind that an object of that namespace can use.
func (r Runtimes) visible(kind *site.CustomKind, namespace string) []site.CustomObject {
	isNamespaced := kind == trainingRuntime || kind == servingRuntime
	return slices.DeleteFunc(slices.Clone(r.Objects), func(o site.CustomObject) bool {
		return o.Kind != kind || isNamespaced && o.Namespace() != "" && o.Namespace() != namespace
	})
}

// find returns the spec of the first runtime of that name among the kinds, or nil.
func (r Runtimes) find(namespace, name string, kinds ...*site.CustomKind) *values.Value {
	for _, kind := range kinds {
		for _, o := range r.visible(kind, namespace) {
			if o.Name() == name {
				return o.Tree.Get("spec")
			}
		}
	}
	return nil
}

func recordTrainingRuntime(spec *values.Value) *values.Value {
	jobs := mapItems(spec.At("template.spec.replicatedJobs"), func(job *values.Value) *values.Value {
		kept := job.Pick("name", "replicas", "template.metadata.labels", "template.spec.parallelism", "template.spec.completions")
		return kept.With(podSpecOfJob, recordPod(job.Get(podSpecOfJob...)))
	})
	kept := spec.Pick("mlPolicy.numNodes", "mlPolicy.mpi.runLauncherAsNode")
	return kept.With([]string{"template", "spec", "replicatedJobs"}, jobs)
}

func recordServingRuntime(spec *values.Value) *values.Value {
	formats := mapItems(spec.Get("supportedModelFormats"), func(f *values.Value) *values.Value { return f.Pick("name", "autoSelect") })
	kept := recordPod(spec).With([]string{"supportedModelFormats"}, formats)
	return kept.With([]string{"disabled"}, spec.Get("disabled"))
}

func recordPod(spec *values.Value) *values.Value {
	kept := spec.Pick("nodeSelector", "affinity", "tolerations", "resourceClaims", "runtimeClassName", "priorityClassName", "schedulerName")
	for _, key := range []string{"initContainers", "containers"} {
		kept = kept.With([]string{key}, mapItems(spec.Get(key), func(c *values.Value) *values.Value {
			return c.Pick("name", "image", "resources", "restartPolicy")
		}))
	}
	return kept
}

// mapItems returns the list of the changed items that are not nil, or nil if list is not one.
func mapItems(list *values.Value, change func(*values.Value) *values.Value) *values.Value {
	if list.Kind() != values.List {
		return nil
	}
	var items []*values.Value
	for _, item := range list.Items() {
		if changed := change(item); changed != nil {
			items = append(items, changed)
		}
	}
	return values.NewList(list.Pos(), items...)
}
