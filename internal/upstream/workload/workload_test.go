package workload_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/workload"
)

// expand writes out GPUS(n), a container's resources, and POD(n), a pod template with such a container.
var expand = strings.NewReplacer(
	"POD(", "{spec: {containers: [{name: node, image: i, env: [{name: K, value: hunter2}], resources: {limits: {nvidia.com/gpu: ", ")POD", "}}}]}}",
	"GPUS(", "{limits: {nvidia.com/gpu: ", ")GPUS", "}}",
).Replace

const runtimes = `
- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: ClusterTrainingRuntime
  metadata: {name: torch}
  spec:
    mlPolicy: {numNodes: 3}
    template: {spec: {replicatedJobs: [
      {name: data, template: {spec: {template: POD(0)POD}}},
      {name: node, template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: POD(2)POD}}}]}}
- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: TrainingRuntime
  metadata: {name: mpi, namespace: ml}
  spec:
    mlPolicy: {mpi: {numProcPerNode: 1}}
    template: {spec: {replicatedJobs: [
      {name: launcher, template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: POD(0)POD}}},
      {name: node, template: {spec: {template: POD(1)POD}}}]}}
- apiVersion: serving.kserve.io/v1alpha1
  kind: ClusterServingRuntime
  metadata: {name: vllm}
  spec:
    supportedModelFormats: [{name: llm, autoSelect: true}]
    nodeSelector: {pool: a}
    tolerations: [{key: gpu}]
    containers: [{name: kserve-container, image: i, args: [hunter2], resources: GPUS(2)GPUS}]
`

func TestTemplates(t *testing.T) {
	for _, c := range []struct{ kind, spec, want string }{
		{"jobset.x-k8s.io JobSet", `{replicatedJobs: [{name: a, replicas: 3, template: {spec: {parallelism: 4, completions: 2, template: POD(8)POD}}}]}`, "a 6×8"},
		{"leaderworkerset.x-k8s.io LeaderWorkerSet", `{replicas: 2, leaderWorkerTemplate: {size: 4, workerTemplate: POD(8)POD}}`, "workerTemplate 8×8"},
		{
			"leaderworkerset.x-k8s.io LeaderWorkerSet", `{replicas: 2, leaderWorkerTemplate: {size: 4, leaderTemplate: POD(1)POD, workerTemplate: POD(8)POD}}`,
			"leaderTemplate 2×1; workerTemplate 6×8",
		},
		{"leaderworkerset.x-k8s.io LeaderWorkerSet", `{leaderWorkerTemplate: {leaderTemplate: POD(1)POD, workerTemplate: POD(8)POD}}`, "leaderTemplate 1×1"},
		{
			"ray.io RayCluster", `{headGroupSpec: {template: POD(0)POD}, workerGroupSpecs: [{groupName: idle, template: POD(1)POD},
				{groupName: low, replicas: 1, minReplicas: 2, numOfHosts: 4, template: POD(2)POD}, {groupName: high, replicas: 9, maxReplicas: 3, template: POD(4)POD}]}`,
			"headGroupSpec 1×0; idle 0×1; low 8×2; high 3×4",
		},
		{"ray.io RayService", `{rayClusterConfig: {workerGroupSpecs: [{groupName: g, replicas: 2, template: POD(1)POD}]}}`, "g 2×1"},
		{"ray.io RayJob", `{submitterPodTemplate: POD(0)POD, rayClusterSpec: {headGroupSpec: {template: POD(1)POD}}}`, "headGroupSpec 1×1; submitterPodTemplate 1×0"},
		{"ray.io RayJob", `{clusterSelector: {a: b}, submitterPodTemplate: POD(0)POD, rayClusterSpec: {headGroupSpec: {template: POD(1)POD}}}`, "submitterPodTemplate 1×0"},
		{"kubeflow.org PyTorchJob", `{pytorchReplicaSpecs: {Master: {template: POD(1)POD}, Worker: {replicas: 3, template: POD(2)POD}}}`, "Master 1×1; Worker 3×2"},
		{"kubeflow.org MPIJob", `{mpiReplicaSpecs: {Worker: {replicas: 3, template: POD(2)POD}}}`, "Worker 3×2"},
		{"batch.volcano.sh Job", `{tasks: [{name: a, replicas: 5, template: POD(1)POD}]}`, "a 5×1"},

		{"trainer.kubeflow.org TrainJob", `{runtimeRef: {name: torch}}`, "data 1×0; node 3×2"},
		{"trainer.kubeflow.org TrainJob", `{runtimeRef: {name: other}, trainer: {numNodes: 2, resourcesPerNode: GPUS(8)GPUS}}`, "node 2×8 tolerates Exists, unseen"},
		{"trainer.kubeflow.org TrainJob", `{runtimeRef: {name: mpi, kind: TrainingRuntime}, trainer: {numNodes: 4, resourcesPerNode: GPUS(8)GPUS}}`, "launcher 1×0; node 4×8"},
		{
			"trainer.kubeflow.org TrainJob", `{runtimeRef: {name: torch}, trainer: {numNodes: 2, resourcesPerNode: GPUS(8)GPUS},
				runtimePatches: [{trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {spec: {nodeSelector: {pool: b}}}}}}]}}}}],
				podTemplateOverrides: [{targetJobs: [{name: data}], spec: {tolerations: [{key: gpu}]}}]}`,
			"data 1×0 tolerates gpu; node 2×8 on b",
		},

		{"serving.kserve.io InferenceService", `{predictor: {model: {modelFormat: {name: llm}}}}`, "predictor 1×2 on a tolerates gpu"},
		{"serving.kserve.io InferenceService", `{predictor: {minReplicas: 2, nodeSelector: {pool: b}, model: {runtime: vllm, resources: GPUS(4)GPUS}}}`, "predictor 2×4 on b tolerates gpu"},
		{"serving.kserve.io InferenceService", `{predictor: {triton: {resources: {requests: {nvidia.com/gpu: 4}}}}}`, "predictor 1×4 tolerates Exists, unseen"},
		{
			"serving.kserve.io InferenceService", `{predictor: {containers: [{resources: GPUS(1)GPUS}], workerSpec: {containers: [{resources: GPUS(8)GPUS}]}},
				transformer: {containers: [{resources: GPUS(2)GPUS}]}}`,
			"predictor 1×1; workerSpec 0×8 tolerates Exists, unseen; transformer 1×2",
		},

		{
			"argoproj.io Workflow", `{entrypoint: all, nodeSelector: {pool: a}, tolerations: [{key: gpu}], templates: [
				{name: all, nodeSelector: {pool: b}, dag: {tasks: [{name: x, template: one}, {name: y, template: two}]}},
				{name: one, container: {resources: GPUS(1)GPUS}, sidecars: [{resources: GPUS(2)GPUS}]},
				{name: two, nodeSelector: {pool: c}, script: {resources: GPUS(4)GPUS}}, {name: unused, container: {resources: GPUS(99)GPUS}}]}`,
			"one 1×1+2 on b tolerates gpu; two 1×4 on c tolerates gpu",
		},
		{
			"argoproj.io CronWorkflow", `{workflowSpec: {entrypoint: a, templateDefaults: {container: {resources: GPUS(1)GPUS}},
				templates: [{name: a, container: {image: i}, podSpecPatch: '{"containers": [{"name": "main", "resources": GPUS(3)GPUS}]}'}]}}`,
			"a 1×3",
		},
		{"argoproj.io Workflow", `{entrypoint: a, templates: [{name: a, container: {image: i}, podSpecPatch: 'nvidia.com/gpu: {{inputs.parameters.n}}'}]}`, "a unread"},
		{"argoproj.io WorkflowTemplate", `{templates: [{name: a, containerSet: {containers: [{resources: GPUS(1)GPUS}]}}]}`, "a 1×1 tolerates Exists, unseen"},

		{"example.org Thing", `{replicas: 2, workers: {replicas: 3, podTemplate: POD(1)POD}}`, "workers 6×1"},
		{"example.org Thing", `{resources: GPUS(1)GPUS}`, " unread"},
		{"example.org Thing", `{template: POD(0)POD, executor: {gpu: {name: nvidia.com/gpu, quantity: 1}}}`, "template 1×0;  unread"},
		{"example.org Thing", `{taints: [{key: nvidia.com/gpu}], resources: {limits: {nvidia.com/gpu: "?*"}}}`, ""},
	} {
		group, kind, _ := strings.Cut(c.kind, " ")
		object := workload.Object{Group: group, Kind: kind, Namespace: "ml", Tree: values.MustParse("{spec: " + expand(strings.ReplaceAll(c.spec, "\t", " ")) + "}")}
		// What a snapshot keeps of the runtimes must be enough.
		for _, recorded := range []bool{false, true} {
			if diff := cmp.Diff(c.want, describe(object.Templates(readRuntimes(t, recorded)))); diff != "" {
				t.Errorf("%s %s, recorded %t:\n%s", kind, c.spec, recorded, diff)
			}
		}
	}
}

func readRuntimes(t *testing.T, recorded bool) workload.Runtimes {
	all := workload.Runtimes{Listed: map[string]bool{}}
	for _, kind := range workload.Kinds {
		all.Listed[kind.Name()] = true
		for _, tree := range values.MustParse(expand(runtimes)).Items() {
			if repo.RefOf(tree).Kind != kind.Kind {
				continue
			}
			if recorded {
				tree = values.Merge(tree.Pick("metadata"), kind.Record(tree))
				if strings.Contains(string(tree.YAML()), "hunter2") {
					t.Errorf("a snapshot would keep a credential:\n%s", tree.YAML())
				}
			}
			all.Objects = append(all.Objects, site.CustomObject{Kind: kind, Tree: tree})
		}
	}
	return all
}

func describe(templates []workload.Template) string {
	var lines []string
	for _, t := range templates {
		if t.Unread != "" {
			lines = append(lines, t.Name+" unread")
			continue
		}
		var gpus []string
		for _, c := range t.Spec.Get("containers").Items() {
			gpus = append(gpus, c.Get("resources", "limits", "nvidia.com/gpu").Text())
		}
		line := fmt.Sprintf("%s %d×%s", t.Name, t.Pods, strings.Join(gpus, "+"))
		if pool := t.Spec.At("nodeSelector.pool"); pool != nil {
			line += " on " + pool.Text()
		}
		for _, toleration := range t.Spec.Get("tolerations").Items() {
			line += " tolerates " + toleration.Get("key").Text() + toleration.Get("operator").Text()
		}
		if t.Unseen != "" {
			line += ", unseen"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}
