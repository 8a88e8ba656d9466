package workload

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	labelAncestor = "trainer.kubeflow.org/trainjob-ancestor-step"
	// node names the container that trains, and by convention its job.
	node = "node"
)

// podSpecOfJob is the path of the pod's spec in a replicated job.
var podSpecOfJob = []string{"template", "spec", "template", "spec"}

func trainJob(at found, o Object, runtimes Runtimes) []Template {
	kind := clusterTrainingRuntime
	if at.At("runtimeRef.kind").Text() == trainingRuntime.Kind {
		kind = trainingRuntime
	}
	name := at.At("runtimeRef.name").Text()
	resources := at.At("trainer.resourcesPerNode")
	runtime := runtimes.find(o.Namespace, name, kind)
	if runtime == nil {
		pos := cmp.Or(resources, at.Value).Pos()
		container := values.NewMap(pos, values.F("name", values.NewString(pos, node)), values.F("resources", resources))
		spec := withContainers(values.NewMap(pos), withDefault(container, "image", name))
		return []Template{{
			Name: node, Spec: tolerateAll(spec), Pods: count(at.At("trainer.numNodes"), 1),
			Unseen: fmt.Sprintf("%s %s is not in the input, so only trainer.resourcesPerNode is judged", kind.Kind, name),
		}}
	}
	nodes := count(at.At("trainer.numNodes"), count(runtime.At("mlPolicy.numNodes"), 1))
	var all []Template
	for _, job := range follow(found{Value: runtime}, "template.spec.replicatedJobs.*") {
		for _, t := range replicatedJob(job, o, runtimes) {
			t.Spec = withOverrides(t.Spec, job.name, at.Value)
			if pods, trains := trainingPods(runtime, job, nodes); trains {
				t.Pods = pods
				t.Spec = withResources(t.Spec, resources)
			}
			all = append(all, t)
		}
	}
	return all
}

// trainingPods says whether a runtime's job trains, and on how many of the nodes. Under MPI the job
// with the trainer's label is a launcher, which trains only if the policy says so.
func trainingPods(runtime *values.Value, job found, nodes int) (pods int, trains bool) {
	isLabelled := job.Get("template", "metadata", "labels", labelAncestor).Text() == "trainer"
	hasNodeJob := slices.ContainsFunc(runtime.At("template.spec.replicatedJobs").Items(), func(j *values.Value) bool { return itemName(j) == node })
	launcherTrains, _ := runtime.At("mlPolicy.mpi.runLauncherAsNode").Bool()
	switch {
	case job.name == node && launcherTrains:
		return max(nodes-1, 1), true
	case job.name == node, isLabelled && !hasNodeJob:
		return nodes, true
	}
	return 1, isLabelled && launcherTrains
}

func withResources(spec, resources *values.Value) *values.Value {
	if !resources.IsSet() {
		return spec
	}
	return spec.With([]string{"containers"}, mapItems(spec.Get("containers"), func(c *values.Value) *values.Value {
		if itemName(c) != node {
			return c
		}
		return c.With([]string{"resources"}, resources)
	}))
}

// withOverrides applies a TrainJob's changes to one job's pod: podSpecOverrides in v2.0, podTemplateOverrides in v2.1, and then runtimePatches.
func withOverrides(spec *values.Value, job string, trainJob *values.Value) *values.Value {
	for _, override := range slices.Concat(trainJob.Get("podSpecOverrides").Items(), trainJob.Get("podTemplateOverrides").Items()) {
		if slices.ContainsFunc(override.Get("targetJobs").Items(), func(target *values.Value) bool { return itemName(target) == job }) {
			spec = patched(spec, cmp.Or(override.Get("spec"), override.Without("targetJobs")))
		}
	}
	for _, patch := range follow(found{Value: trainJob}, "runtimePatches.*.trainingRuntimeSpec.template.spec.replicatedJobs.*") {
		if patch.name == job {
			spec = patched(spec, patch.Get(podSpecOfJob...))
		}
	}
	return spec
}
