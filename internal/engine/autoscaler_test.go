package engine_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

const (
	sharedPool = "model: a10g, gpus: 1, sharing: {strategy: time-slicing, replicas: 4}, taints: [{key: team, value: ml, effect: NoSchedule}]"
	migPool    = "model: h100-80gb, gpus: [1, 8], mig: [{slices: {3g.40gb: 1, 1g.10gb: 3}}]"
)

func fleetWith(t *testing.T, profile string, pools ...string) string {
	t.Helper()
	return writeTree(t, map[string]string{"fleet/c.yaml": "valueFiles: []", "values.yaml": "gpu:\n  profile: " + profile +
		"\n  components: {gpu-operator: {version: v26.7.0}, nvidia-dra-driver-gpu: {version: 0.4.1}}\n  pools:\n    " + strings.Join(pools, "\n    ") + "\n"})
}

func autoscalerFiles(t *testing.T, dir string) []string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "c", render.AutoscalerFolder, "*"))
	var names []string
	for _, path := range paths {
		names = append(names, filepath.Base(path))
	}
	return names
}

func TestRenderWritesOnlyWhatSuitsAPool(t *testing.T) {
	for _, c := range []struct{ profile, pool, files, note string }{
		{"eks", "nodes: [n], " + sharedPool, "", ""},
		{"self-managed", "selector: {rack: a}, " + sharedPool, "", ""},
		{"eks", "selector: {karpenter.sh/nodepool: a}, model: l4, gpus: [1, 4]", "p.nodepool.patch", ""},
		{"eks", "selector: {karpenter.sh/nodepool: a}, " + migPool, "p.nodeoverlays.yaml p.nodepool.patch", ""},
		{"eks", "selector: {eks.amazonaws.com/nodegroup: a}, " + migPool, "p+1gpu.aws.sh p+8gpu.aws.sh", ""},
		{"eks", "selector: {eks.amazonaws.com/nodegroup: a}, model: l4, gpus: 1, advertiser: dra", "p.aws.sh", "which DRA publishes"},
		{"aks", "selector: {kubernetes.azure.com/agentpool: a}, " + sharedPool, "p.azure.sh", ""},
		{"gke=bundle-installer", "selector: {cloud.google.com/gke-nodepool: a}, " + sharedPool, "p.gcloud.flags", ""},
		{"self-managed", "selector: {node.cluster.x-k8s.io/gpu: a}, rollout: replace, " + migPool, "p+1gpu.machines.sh p+8gpu.machines.sh", "room for one resource"},
	} {
		how := engine.Rendering{Target: render.Helm, Dir: t.TempDir()}
		folder := renderTo(t, fleetWith(t, c.profile, "p: {"+c.pool+"}"), how)
		notes := strings.Join(folder.Notes, "\n")
		if got := strings.Join(autoscalerFiles(t, how.Dir), " "); got != c.files || !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("%s: wrote %q and noted %q; want %q and %q", c.pool, got, notes, c.files, c.note)
		}
	}
}

func TestTheAutoscalersFilesFollowTheFleetAndAreNeverInstalled(t *testing.T) {
	before := fleetWith(t, "eks", "a: {selector: {karpenter.sh/nodepool: a}, "+sharedPool+"}", "b: {selector: {eks.amazonaws.com/nodegroup: b}, "+sharedPool+"}")
	after := fleetWith(t, "eks", "a: {selector: {karpenter.sh/nodepool: a}, model: a10g, gpus: 1}")
	for _, target := range targets {
		t.Run(target.Name, func(t *testing.T) {
			how := engine.Rendering{Target: target, Dir: t.TempDir()}
			folder := renderTo(t, before, how)
			for _, f := range folder.Files {
				if strings.Contains(string(f.Data), render.AutoscalerFolder+"/") {
					t.Errorf("%s refers to the autoscalers' files", f.Name)
				}
			}
			isManifest := func(name string) bool { return slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) }
			if names := autoscalerFiles(t, how.Dir); target.ForHub && slices.ContainsFunc(names, isManifest) {
				t.Errorf("kubectl apply --recursive would take one of %s to the hub", names)
			}
			if diff := cmp.Diff(view.NewLayout(loadValid(t, before).Proposed), view.NewLayout(loadValid(t, how.Dir).Proposed)); diff != "" {
				t.Errorf("allocation (-fleet +rendered):\n%s", diff)
			}
			if mismatches, err := render.Compare(how.Dir, []*render.Folder{folder}, true); err != nil || len(mismatches) > 0 {
				t.Errorf("a fresh folder differs: %v, %v", mismatches, err)
			}

			path := filepath.Join(how.Dir, "c", render.AutoscalerFolder)
			write(t, filepath.Join(path, "mine.txt"), "mine")
			next, _ := renderFleet(t, after, how)
			mismatches, _ := render.Compare(how.Dir, []*render.Folder{next}, true)
			for name, what := range map[string]string{"a.nodepool.patch": "is out of date", "b.aws.sh": "is no longer rendered", "mine.txt": "was not written by render"} {
				if !slices.Contains(mismatches, render.Mismatch{Path: filepath.Join(path, name), What: what}) {
					t.Errorf("want that %s %s, got %v", name, what, mismatches)
				}
			}
			renderTo(t, after, how)
			if got := autoscalerFiles(t, how.Dir); !slices.Equal(got, []string{"a.nodepool.patch", "mine.txt"}) {
				t.Errorf("the next render leaves %s", got)
			}

			write(t, filepath.Join(path, "a.nodepool.patch"), "mine")
			if _, err := render.Write(how.Dir, []*render.Folder{next}); err == nil || !strings.Contains(err.Error(), "will not overwrite") {
				t.Errorf("writing over the user's file: %v", err)
			}
		})
	}
}

func TestANewConfigChangesNoTemplateThatHasTheStartupTaint(t *testing.T) {
	patch := func(config string) string {
		fleet := fleetWith(t, "eks", "p: {selector: {karpenter.sh/nodepool: a}, startupTaint: true, model: h100-80gb, gpus: 8, "+config+"}")
		files := renderTo(t, fleet, engine.Rendering{Target: render.Helm, Dir: t.TempDir()}).Autoscaler
		return string(files[slices.IndexFunc(files, func(f render.File) bool { return f.Name == "p.nodepool.patch" })].Data)
	}
	if diff := cmp.Diff(patch("mig: [{slices: {1g.10gb: 7}}]"), patch("sharing: {strategy: time-slicing, replicas: 2}")); diff != "" {
		t.Errorf("the patch differs:\n%s", diff)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
}

func gpuPod(name, resource, selector string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeSelector: {%s}, tolerations: [{key: team, operator: Exists}, {key: nvidia.com/gpu, operator: Exists}], "+
		"containers: [{name: c, resources: {limits: {%s}}}]}}\n", name, selector, resource)
}

var scalingRule = regexp.MustCompile(`^(autoscaler-|overlays-|accelerator-|template-|startup-taint-(missing|stays))`)

// scalingFindings returns the rules on growth that the input breaks, and the workloads that no template would serve.
func scalingFindings(t *testing.T, paths ...string) []string {
	t.Helper()
	result, err := engine.Load(t.Context(), engine.Request{Paths: paths})
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, f := range result.Findings() {
		if scalingRule.MatchString(f.Rule) {
			t.Log(f.Message)
			found = append(found, f.Rule)
		}
	}
	report, err := result.Clusters[0].Fit()
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range report.Workloads {
		if !w.Fits || len(w.Templates) == 0 {
			t.Log(w.Name, w.Why())
			found = append(found, w.Name)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestTheTagsThatRenderWritesLetAGroupGrow(t *testing.T) {
	fleet := fleetWith(t, "eks", "p: {selector: {alpha.eksctl.io/nodegroup-name: g}, product: NVIDIA A10G, "+sharedPool+"}")
	how := engine.Rendering{Target: render.Helm, Dir: t.TempDir()}
	renderTo(t, fleet, how)
	tools := writeTree(t, map[string]string{"pod.yaml": gpuPod("pod", "nvidia.com/gpu.shared: 1", "nvidia.com/gpu.product: NVIDIA-A10G")})
	write(t, filepath.Join(tools, "aws"), "#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
	cmd := exec.CommandContext(t.Context(), need.Program(t, "sh"), filepath.Join(how.Dir, "c", render.AutoscalerFolder, "p.aws.sh"), "my group")
	cmd.Env = []string{"PATH=" + tools}
	arguments, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	var tags string
	for _, m := range regexp.MustCompile(`(?m)^ResourceId=my group,.*,Key=(.*),Value=(.*)$`).FindAllStringSubmatch(string(arguments), -1) {
		tags += fmt.Sprintf(", %q: %q", m[1], m[2])
	}
	check := func(tags string) []string {
		write(t, filepath.Join(tools, "eksctl.yaml"), "{apiVersion: eksctl.io/v1alpha5, kind: ClusterConfig, metadata: {name: c}, nodeGroups: [{name: g, "+
			"instanceType: g5.xlarge, minSize: 0, maxSize: 2, tags: {k8s.io/cluster-autoscaler/enabled: 'true'"+tags+"}}]}")
		return scalingFindings(t, fleet, filepath.Join(tools, "eksctl.yaml"), filepath.Join(tools, "pod.yaml"))
	}
	if got := check(""); !slices.Contains(got, "autoscaler-expects-other-resources") || !slices.Contains(got, "autoscaler-lacks-label") {
		t.Errorf("without the tags: %s", got)
	}
	if got := check(tags); len(got) > 0 {
		t.Errorf("with the tags: %s", got)
	}
}

const theirTemplates = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: mig}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [p5]}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: shared}
spec:
  template:
    metadata: {labels: {theirs: "1", nvidia.com/mig.config: stale}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [g5.xlarge]}]
      taints: [{key: nvidia.com/gpu, value: "true", effect: NoSchedule}, {key: team, value: old, effect: NoSchedule}]
      startupTaints: [{key: node.cilium.io/agent-not-ready, effect: NoExecute}]
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: set
  namespace: default
  annotations:
    machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
    machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "2"
    capacity.cluster-autoscaler.kubernetes.io/labels: theirs=1,gpufleet.dev/pool=old
spec: {template: {spec: {metadata: {labels: {machine.openshift.io/gpu: a}}, providerSpec: {value: {instanceType: g5.xlarge}}}}}
`

const machineSetCRD = `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: machinesets.machine.openshift.io}, spec: {
  group: machine.openshift.io, scope: Namespaced, names: {kind: MachineSet, plural: machinesets},
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

var printedCommand = regexp.MustCompile(`(?m)^#   (kubectl .*)$`)

func TestTheCommandsThatRenderPrintsLetThePoolsGrow(t *testing.T) {
	crds := filepath.Join(need.Shared(t), "upstream", "scheduling", "karpenter")
	sh := testbed.New(t).Shell()
	sh.Write("crd.yaml", machineSetCRD)
	sh.Write("theirs.yaml", theirTemplates)
	sh.Write("pods.yaml", gpuPod("small", "nvidia.com/mig-1g.10gb: 24", "")+gpuPod("large", "nvidia.com/mig-3g.40gb: 1", "")+
		gpuPod("shared", "nvidia.com/gpu.shared: 1", "karpenter.sh/nodepool: shared")+
		gpuPod("machine", "nvidia.com/gpu.shared: 1", "gpufleet.dev/pool: set"))
	sh.Run("kubectl create -f crd.yaml -f " + render.Quote(crds) + " && kubectl wait --for condition=established --timeout 5m crd --all && kubectl create -f theirs.yaml")
	fleet := fleetWith(t, "eks",
		"Big_MIG: {selector: {karpenter.sh/nodepool: mig}, startupTaint: true, "+migPool+"}",
		"shared: {selector: {karpenter.sh/nodepool: shared}, startupTaint: true, "+sharedPool+"}",
		"set: {selector: {machine.openshift.io/gpu: a}, rollout: replace, "+sharedPool+"}")
	check := func() []string {
		sh.Run("kubectl get nodepools,nodeoverlays,machinesets --output yaml > dump.yaml")
		return scalingFindings(t, fleet, filepath.Join(sh.Dir, "dump.yaml"), filepath.Join(sh.Dir, "pods.yaml"))
	}
	for got, want := check(), []string{"autoscaler-expects-other-resources", "autoscaler-lacks-label", "startup-taint-missing"}; len(want) > 0; want = want[1:] {
		if !slices.Contains(got, want[0]) {
			t.Errorf("before the change, want %s among %s", want[0], got)
		}
	}

	folder := renderTo(t, fleet, engine.Rendering{Target: render.Helm, Dir: sh.Dir})
	commands := "cd c/autoscaler\nsh set.machines.sh machinesets.machine.openshift.io/set\n"
	for _, f := range folder.Autoscaler {
		if m := printedCommand.FindSubmatch(f.Data); m != nil {
			commands += string(m[1]) + "\n"
		}
	}
	const state = "kubectl get nodepools,nodeoverlays,machinesets --output jsonpath='{.items[*].metadata.resourceVersion}'"
	sh.Run(commands)
	once := sh.Run(state)
	if got := check(); len(got) > 0 {
		t.Errorf("after the change: %s", got)
	}
	sh.Run(commands)
	if twice := sh.Run(state); twice != once {
		t.Errorf("the second run changed an object: %s, then %s", once, twice)
	}

	const template = "{.spec.template.spec.taints} {.spec.template.spec.startupTaints} {.spec.template.metadata.labels.theirs}{.spec.template.metadata.labels.nvidia\\.com/mig\\.config}"
	want := `[{"effect":"NoSchedule","key":"nvidia.com/gpu","value":"true"},{"effect":"NoSchedule","key":"team","value":"ml"}] ` +
		`[{"effect":"NoExecute","key":"node.cilium.io/agent-not-ready"},{"effect":"NoSchedule","key":"startup-taint.cluster-autoscaler.kubernetes.io/gpufleet"}] 1`
	if got := sh.Run("kubectl get nodepool shared --output jsonpath='" + template + "'"); got != want {
		t.Errorf("the NodePool has\n%s, want\n%s", got, want)
	}
	if got := sh.Run("kubectl get machineset set --output jsonpath='{.metadata.annotations}'"); !strings.Contains(got, `labels":"theirs=1,gpufleet.dev/pool=set,`) {
		t.Errorf("the MachineSet has %s", got)
	}
}
