package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/program"
)

// An admin has a cluster, and a shell with gpufleet, helm and kubectl.
type admin struct {
	*testbed.Bed
	*testbed.Shell
	t *testing.T
}

func newAdmin(t *testing.T, plane *testbed.Plane) *admin {
	bed := plane.Bed(t)
	return &admin{Bed: bed, Shell: bed.Shell(filepath.Dir(program.Path(t))), t: t}
}

// installOperator installs the GPU Operator as NVIDIA's manual says to.
func (a *admin) installOperator(values string) {
	a.t.Helper()
	a.Run("helm install gpu-operator gpu-operator --repo https://helm.ngc.nvidia.com/nvidia --version v26.7.0 --namespace gpu-operator --create-namespace" +
		" --values - <<'END'\n" + values + "\nEND")
	a.Settle()
}

// run runs each command line, and lets the cluster settle after it.
func (a *admin) run(lines ...string) {
	a.t.Helper()
	for _, line := range lines {
		a.Run(line)
		a.Settle()
	}
}

// refused expects a command line to exit with 1, to print each text, and to change nothing that Helm or gpufleet installs.
func (a *admin) refused(line string, texts ...string) string {
	a.t.Helper()
	const installed = "kubectl get secrets,configmaps,deployments,clusterpolicies,deviceclasses,resourcequotas --all-namespaces --output json"
	before := a.objects(installed)
	output, status := a.Try(line)
	if status != 1 {
		a.t.Fatalf("%s: exit status %d, want 1", line, status)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			a.t.Errorf("%s did not say %q", line, text)
		}
	}
	if diff := cmp.Diff(before, a.objects(installed)); diff != "" {
		a.t.Errorf("%s changed the cluster:\n%s", line, diff)
	}
	return output
}

// objects returns the objects that a kubectl command lists, by kind and name, without status and resourceVersion.
func (a *admin) objects(line string) map[string]*unstructured.Unstructured {
	a.t.Helper()
	path := filepath.Join(a.t.TempDir(), "list.json")
	a.Run(line + " > " + path)
	text, err := os.ReadFile(path)
	check(a.t, err)
	var list unstructured.UnstructuredList
	check(a.t, json.Unmarshal(text, &list))
	objects := map[string]*unstructured.Unstructured{}
	for _, object := range list.Items {
		delete(object.Object, "status")
		object.SetResourceVersion("")
		objects[object.GetKind()+" "+object.GetNamespace()+"/"+object.GetName()] = &object
	}
	return objects
}

// replace edits the cluster's values, which must have the old text once.
func (a *admin) replace(old, replacement string) {
	const name = prodValues
	a.t.Helper()
	text, err := os.ReadFile(filepath.Join(a.Dir, name))
	check(a.t, err)
	if strings.Count(string(text), old) != 1 {
		a.t.Fatalf("%s does not have this once:\n%s\n%s", name, old, text)
	}
	a.Write(name, strings.Replace(string(text), old, replacement, 1))
}
