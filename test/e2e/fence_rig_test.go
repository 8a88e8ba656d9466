package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/chart"
)

const fencedFleet = `
gpu:
  fence: {actor: gitops/deployer}
  flux: {serviceAccountName: installer}
  components:
    gpu-operator: {version: v26.3.3}
    nvidia-dra-driver-gpu: {version: 0.4.1}
  pools:
    whole: {nodes: [a], model: l4, gpus: 1}
    claims: {nodes: [b], model: l40, gpus: 2, advertiser: dra}
  quotas:
    ml: {l40: 1}
`

// A fenced is a cluster with a fleet, and an account that has only the rights that a fence gives it.
type fenced struct {
	*admin
	target string
}

// newFenced serves the test bed's charts with RBAC and a hook added, or NVIDIA's if they are given.
func newFenced(t *testing.T, target string) *fenced {
	f := &fenced{admin: newAdmin(t, testbed.Start(t)), target: target}
	charts := filepath.Join(f.Dir, "charts")
	if folder := os.Getenv(testbed.ChartsVariable); folder != "" {
		f.Run(fmt.Sprintf("mkdir charts; cd %q; cp gpu-operator-v26.3.3.tgz gpu-operator-v26.7.0.tgz dra-driver-nvidia-gpu-0.4.1.tgz %q", folder, charts))
	} else {
		check(t, errors.Join(os.CopyFS(charts, chart.ForHelm), os.CopyFS(charts, os.DirFS("testdata/fence"))))
		f.Run("cd charts; helm package */; helm package gpu-operator --version v26.3.3 --app-version v26.3.3")
	}
	f.Run("helm repo index charts")
	mirror := httptest.NewServer(http.FileServer(http.Dir(charts)))
	t.Cleanup(mirror.Close)
	f.Env = append(f.Env, "CHART_MIRROR="+mirror.URL)
	f.Write("fleet/prod.yaml", "valueFiles: []\n")
	f.Write(prodValues, fencedFleet)
	f.Run("for name in gitops gpu-operator nvidia-dra-driver-gpu; do kubectl create namespace $name; done; kubectl -n gitops create serviceaccount deployer")
	f.AddNode(testbed.Node{Name: "a", Model: "l4", GPUs: 1})
	f.AddNode(testbed.Node{Name: "b", Model: "l40", GPUs: 2})
	return f
}

func (f *fenced) render() string {
	return f.Run("gpufleet render . --out rendered --target " + f.target)
}

// writeFence returns the two files.
func (f *fenced) writeFence() string {
	f.Run("gpufleet chart fence . --rendered rendered --out fence --target " + f.target + " $(printf ' --chart %s' charts/*.tgz)")
	return f.read("fence/1-policies.yaml") + f.read("fence/2-grants.yaml")
}

// raise makes the fence, applies it as its output says, and waits until the API server has taken all of it up.
func (f *fenced) raise() {
	f.writeFence()
	f.Run("kubectl apply --server-side --force-conflicts -f fence/1-policies.yaml")
	// The server takes policies up in their order, so one that is applied later shows that these are in force.
	name := fmt.Sprint("after-", time.Now().UnixNano())
	f.Apply([]byte(strings.ReplaceAll(markerPolicy, "NAME", name)))
	f.Eventually(func() error {
		if output, _ := f.Try("kubectl create priorityclass " + name + " --value 1 --dry-run=server"); !strings.Contains(output, "denied") {
			return errors.New("the policies are not in force")
		}
		return nil
	})
	f.Run("kubectl apply --server-side -f fence/2-grants.yaml")
	f.Eventually(func() error {
		if warnings := f.Run(`kubectl get validatingadmissionpolicies -l gpufleet.dev/fence -o 'jsonpath={..typeChecking}'`); warnings != "{} {} {} {} {}" {
			return fmt.Errorf("the type checks give %s", warnings)
		}
		return nil
	})
}

const markerPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAME}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [scheduling.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [priorityclasses], resourceNames: [NAME]}]
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME}
spec: {policyName: NAME, validationActions: [Deny]}
`

// as returns the beginning of a command line that runs with an account's token.
func (f *fenced) as(account string) string {
	namespace, name, _ := strings.Cut(account, "/")
	return fmt.Sprintf("export KUBECONFIG=%q; ", f.Kubeconfig(f.ServiceAccount(namespace, name)))
}

func (f *fenced) read(name string) string {
	text, err := os.ReadFile(filepath.Join(f.Dir, name))
	check(f.t, err)
	return string(text)
}

func (f *fenced) manifests(name string) (objects []*unstructured.Unstructured) {
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(f.read(name)), 4096); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		if check(f.t, err); len(object.Object) > 0 {
			objects = append(objects, object)
		}
	}
}

// stage writes the objects with the labels and annotations that a controller adds, into a file for each phase of a sync.
func (f *fenced) stage(objects []*unstructured.Unstructured, labels, annotations map[string]string) {
	with := func(own, added map[string]string) map[string]string {
		all := map[string]string{}
		maps.Copy(all, own)
		maps.Copy(all, added)
		return all
	}
	files := map[string]string{"crds.json": "", "rbac.json": "", "rest.json": ""}
	for _, o := range objects {
		if strings.Contains(o.GetAnnotations()["helm.sh/hook"], "delete") {
			continue
		}
		o.SetLabels(with(o.GetLabels(), labels))
		o.SetAnnotations(with(o.GetAnnotations(), annotations))
		data, err := json.Marshal(o.Object)
		check(f.t, err)
		switch {
		case o.GetKind() == "CustomResourceDefinition":
			files["crds.json"] += string(data) + "\n"
		case strings.HasPrefix(o.GetAPIVersion(), "rbac."):
			files["rbac.json"] += string(data) + "\n"
		default:
			files["rest.json"] += string(data) + "\n"
		}
	}
	for name, text := range files {
		f.Write("sync/"+name, text)
	}
}

// applyStaged is the command line that applies the staged files on the server, after flags.
func applyStaged(flags string) string {
	return "for file in crds rbac rest; do [ ! -s sync/$file.json ] || kubectl apply --server-side --force-conflicts " + flags + " -f sync/$file.json; done"
}

// template returns a chart's objects, as Helm renders them in this cluster.
func (f *fenced) template(release, namespace, name, version, values string, crds bool) []*unstructured.Unstructured {
	f.Write("sync/values.yaml", values)
	f.Run(fmt.Sprintf("helm template %s charts/%s-%s.tgz -n %s -f sync/values.yaml --include-crds=%t --api-versions resource.k8s.io/v1 > sync/objects.yaml",
		release, name, version, namespace, crds))
	objects := f.manifests("sync/objects.yaml")
	for _, o := range objects {
		// kubectl auth reconcile does not fill it in.
		if strings.HasPrefix(o.GetKind(), "Role") && o.GetNamespace() == "" {
			o.SetNamespace(namespace)
		}
	}
	return objects
}

func textOf(o *unstructured.Unstructured, path string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(path, ".")...)
	if text, isText := value.(string); isText || value == nil {
		return text
	}
	data, _ := json.Marshal(value) // It was decoded from JSON.
	return string(data)
}

// denied expects the API server to refuse an account's write, for the reason.
func (f *fenced) denied(account, reason, object string) {
	f.t.Helper()
	f.Write("sync/object.yaml", "---\n"+object)
	if output, status := f.Try(f.as(account) + "kubectl apply --server-side --force-conflicts -f sync/object.yaml"); status == 0 || !strings.Contains(output, reason) {
		f.t.Errorf("want %q for %s, got: %s", reason, object, output)
	}
}

// finishHooks lets the pods of Jobs succeed until the test ends, since no node runs them.
func (f *fenced) finishHooks() {
	ctx := f.t.Context()
	pods := f.Client.CoreV1().Pods("gpu-operator")
	go wait.Until(func() {
		list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: batchv1.JobNameLabel, FieldSelector: "status.phase!=Succeeded"})
		if err != nil {
			return
		}
		for _, pod := range list.Items {
			pod.Status.Phase = corev1.PodSucceeded
			_, _ = pods.UpdateStatus(ctx, &pod, metav1.UpdateOptions{}) // The next round tries again.
		}
	}, 100*time.Millisecond, ctx.Done())
}
