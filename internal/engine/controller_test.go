package engine_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/fence"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

const controllerImage = "registry.example.org/gpufleet:v1"

// controllerObject returns the controller's object of a kind, which may be wrapped in a Policy.
func controllerObject(t *testing.T, folder *render.Folder, kind string) *values.Value {
	t.Helper()
	objects, err := fence.Parse("rendered", bytes.NewReader(render.Stream([]*render.Folder{folder})))
	if folder.Target == render.ArgoCD {
		objects, err = fence.Parse("rendered", bytes.NewReader(folder.File(render.ManifestsFile)))
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, policy := range objects {
		for _, template := range policy.At("spec.policy-templates").Items() {
			for _, entry := range template.At("objectDefinition.spec.object-templates").Items() {
				objects = append(objects, entry.Get("objectDefinition"))
			}
		}
	}
	for _, o := range objects {
		if o.Get("kind").Text() == kind && o.At("metadata.name").Text() == fleet.ControllerName {
			return o
		}
	}
	t.Fatalf("%s: the controller has no %s", folder.Target.Name, kind)
	return nil
}

// mounted lays the controller's volume out as the kubelet does, and returns its path.
func mounted(t *testing.T, folder *render.Folder) string {
	t.Helper()
	data := controllerObject(t, folder, "ConfigMap").Get("data")
	files := map[string]string{}
	links := map[string]string{"..data": "..2026_01_01"}
	for _, item := range controllerObject(t, folder, "Deployment").At("spec.template.spec.volumes").Items()[0].At("configMap.items").Items() {
		path := item.Get("path").Text()
		files["..2026_01_01/"+path] = data.Get(item.Get("key").Text()).Text()
		top, _, _ := strings.Cut(path, "/")
		links[top] = "..data/" + top
	}
	dir := writeTree(t, files)
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestTheControllerGetsTheFleetThatWasRendered(t *testing.T) {
	need.Time(t)
	deployments := map[string]bool{}
	for seed := range uint64(24) {
		g := generateFleet(rand.New(rand.NewPCG(seed, 7)))
		for _, pool := range g.spec["pools"].(object) {
			pool.(object)["startupTaint"] = pool.(object)["selector"] != nil
		}
		text, _ := yaml.Marshal(object{"gpu": g.spec})
		dir := writeTree(t, map[string]string{
			"fleet/c.yaml": "valueFiles: [a.yaml]", "values/a.yaml": string(text),
			"values/clusters/c.yaml": "gpu: {controller: {image: '" + controllerImage + "'}}",
		})
		declared := loadValid(t, dir)
		how := engine.Rendering{Target: targets[int(seed)%len(targets)], Dir: t.TempDir()}
		folder := renderTo(t, dir, how)
		given := loadValid(t, mounted(t, folder))
		for what, got := range map[string]*engine.Cluster{"the controller's fleet": given, "the folder": loadValid(t, how.Dir)} {
			if diff := cmp.Diff(view.NewLayout(declared.Proposed), view.NewLayout(got.Proposed)); diff != "" {
				t.Errorf("seed %d: %s predicts otherwise:\n%s", seed, what, diff)
			}
		}
		if !values.Equal(declared.Output.Pools, given.Output.Pools) || declared.Fleet.Digest() != given.Fleet.Digest() {
			t.Errorf("seed %d: the controller has the fleet\n%s", seed, given.Fleet.Spec.Tree().YAML())
		}
		if diff := cmp.Diff(folder.Files, renderTo(t, dir, how).Files); diff != "" {
			t.Errorf("seed %d: a second render differs:\n%s", seed, diff)
		}
		deployment := controllerObject(t, folder, "Deployment").Get("spec").Without("template", "spec", "priorityClassName")
		deployments[string(deployment.YAML())] = true
	}
	if len(deployments) != 1 {
		t.Errorf("the pools decide the controller's pods: there are %d Deployments", len(deployments))
	}
}

const awkwardText = "${HOME} $(id) {{hub fromSecret \"a\" \"b\" \"c\" hub}} {{ .x }}\n---\n  a: 'b' # c\t\n"

func TestTheControllerGetsOnlyItsOwnClusterAndNoCredential(t *testing.T) {
	description, _ := yaml.Marshal(object{"gpu": object{"classes": object{"l4": object{"model": "l4", "description": awkwardText}}}})
	dir := writeTree(t, map[string]string{
		"fleet/c.yaml":     "{valueFiles: [text.yaml], context: laptop, kubeSystemUID: 0-1, owner: elsewhere}",
		"fleet/other.yaml": "valueFiles: []",
		"values/text.yaml": string(description),
		"values.yaml": `
gpu:
  controller: {image: '` + controllerImage + `'}
  rules: {manualSync: true}
  argocd: {repository: 'https://git:hunter2-git@git.example.org/r'}
  hosts: {mine: {migDevices: [0]}, elsewhere: {migDevices: [1]}}
  components:
    gpu-operator:
      version: v26.7.0
      repository: https://me:hunter2-repo@charts.example.org
      values:
        toolkit: {env: null}
        driver: {env: [{name: NGC_API_KEY, value: hunter2-key}, {name: HTTPS_PROXY, value: 'http://me:hunter2-proxy@proxy:3128'}]}
  admission:
    pod_templates: {a: {spec: {containers: [{name: a, env: [{name: DB_PASSWORD, value: hunter2-pod}]}]}}}
stack: {elsewhere: {enabled: false}}
`,
		"values/clusters/c.yaml":     "gpu: {pools: {token: {selector: {a: '1.10'}, model: l4, gpus: 1, host: mine}}, quotas: {password: {l4: 12345}}}",
		"values/clusters/other.yaml": "gpu: {pools: {elsewhere: {nodes: [elsewhere], model: l40, gpus: 2, host: elsewhere}}}",
	})
	result, err := engine.Load(t.Context(), engine.Request{
		Paths: []string{dir}, Cluster: "c", Set: []string{"gpu.pools.token.gpus=4"}, Ignore: []string{"credential-in-values"},
		Render: &engine.Rendering{Target: render.Helm, KeepEvaluation: true},
	})
	if err != nil {
		t.Fatal(err)
	}
	folders, err := result.Folders()
	if err != nil {
		t.Fatal(err)
	}
	text := string(controllerObject(t, folders[0], "ConfigMap").YAML())
	for _, word := range []string{"hunter2", "elsewhere", "laptop", "manualSync"} {
		if strings.Contains(text, word) {
			t.Errorf("the ConfigMap has %q:\n%s", word, text)
		}
	}
	if text := controllerObject(t, folders[0], "Deployment").YAML(); !bytes.Contains(text, []byte("--ignore=credential-in-values")) {
		t.Errorf("the controller does not ignore what render did:\n%s", text)
	}
	declared := result.Clusters[0]
	given := loadValid(t, mounted(t, folders[0]))
	if c := given.Fleet; c.Name != "c" || c.UID != "0-1" || c.Spec.Classes["l4"].Description != awkwardText || c.Spec.Quotas["password"]["l4"] != 12345 {
		t.Errorf("the controller has cluster %s, tied to %s:\n%s", c.Name, c.UID, text)
	}
	if !values.Equal(declared.Output.Pools, given.Output.Pools) || given.Fleet.Operator().Values.At("toolkit.env").Kind() != values.Null {
		t.Errorf("the controller has other pools, or lost a null:\n%s", text)
	}
}

func TestAFleetThatNoConfigMapCanHoldIsRefused(t *testing.T) {
	dir := writeTree(t, map[string]string{"fleet/c.yaml": "valueFiles: []", "values.yaml": fmt.Sprintf(`
gpu:
  controller: {image: '%s'}
  components: {gpu-operator: {version: v26.7.0}}
  pools: {a: {nodes: [a], model: l4, gpus: 1}}
  classes: {l4: {model: l4, description: %s}}`, controllerImage, strings.Repeat("long ", 210_000))})
	for _, target := range targets {
		result, err := engine.Load(t.Context(), engine.Request{Paths: []string{dir}, Render: &engine.Rendering{Target: target}})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := result.Folders(); err == nil || !strings.Contains(err.Error(), "ConfigMap gpufleet-controller can have 1 MiB") {
			t.Errorf("%s: %v", target.Name, err)
		}
	}
}
