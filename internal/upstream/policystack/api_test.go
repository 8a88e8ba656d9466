package policystack_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A validator asks a real API server whether it would create an object.
type validator struct {
	*testbed.Bed
	mapper *restmapper.DeferredDiscoveryRESTMapper
}

// newValidator installs the CRDs of Open Cluster Management and of the GPU Operator.
func newValidator(t *testing.T) validator {
	t.Helper()
	shared := need.Shared(t)
	bed := testbed.New(t)
	server := validator{bed, restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(bed.Client.Discovery()))}
	files, _ := filepath.Glob(filepath.Join(shared, "upstream", "crds", "*", "*.yaml"))
	var kinds []*unstructured.Unstructured
	for _, file := range files {
		text, err := os.ReadFile(file)
		ok(t, err)
		bed.Apply(text)
		crd := tree(t, string(text)).Get("spec")
		object := &unstructured.Unstructured{}
		object.SetAPIVersion(crd.Get("group").Text() + "/" + crd.Get("versions").Items()[0].Get("name").Text())
		object.SetKind(crd.At("names.kind").Text())
		kinds = append(kinds, object)
	}
	bed.Eventually(func() error {
		server.mapper.Reset()
		for _, object := range kinds {
			if _, err := server.mapping(object); err != nil {
				return err
			}
		}
		return nil
	})
	return server
}

func (server validator) mapping(object *unstructured.Unstructured) (*meta.RESTMapping, error) {
	kind := object.GroupVersionKind()
	return server.mapper.RESTMapping(kind.GroupKind(), kind.Version)
}

// create makes a dry run, with strict field validation. ACM chooses the
// namespace of a template, and a selector the name of some objects.
func (server validator) create(ctx context.Context, v *values.Value) error {
	object := &unstructured.Unstructured{}
	if err := v.Into(object); err != nil {
		return err
	}
	mapping, err := server.mapping(object)
	if err != nil {
		return err
	}
	object.SetNamespace("")
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		object.SetNamespace(metav1.NamespaceDefault)
	}
	if object.GetName() == "" {
		object.SetName("any")
	}
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict}
	_, err = server.Dynamic.Resource(mapping.Resource).Namespace(object.GetNamespace()).Create(ctx, object, options)
	return err
}

// unwrap returns an object and those inside it that ACM creates, which its own schema does not look into.
func unwrap(t *testing.T, object *values.Value) []*values.Value {
	t.Helper()
	all, spec := []*values.Value{object}, object.Get("spec")
	raw := tree(t, spec.Get("object-templates-raw").Text())
	for _, item := range slices.Concat(spec.Get("policy-templates").Items(), spec.Get("object-templates").Items(), raw.Items()) {
		if item.Get("complianceType").Text() != "mustnothave" {
			all = append(all, unwrap(t, item.Get("objectDefinition"))...)
		}
	}
	return all
}

func TestTheAPIServerAcceptsEveryObject(t *testing.T) {
	server := newValidator(t)
	// Nothing here has the CRDs of these.
	foreign := []string{"ClusterServiceVersion", "IPAddressPool", "Application"}
	accepted := map[string]int{}
	for _, file := range slices.Concat(renderFleet(t, repository(t)), renderFleet(t, "../../../examples/campus")) {
		for _, document := range strings.Split("\n"+string(file.Data), "\n---\n")[1:] {
			for _, object := range unwrap(t, tree(t, document)) {
				kind := object.Get("kind").Text()
				if slices.Contains(foreign, kind) {
					continue
				}
				if err := server.create(t.Context(), object); err != nil {
					t.Errorf("%s: %s %s: %v", file.Name, kind, object.At("metadata.name"), err)
				}
				accepted[kind]++
			}
		}
	}
	t.Log(accepted)
	for _, kind := range []string{"Policy", "PolicySet", "Placement", "PlacementBinding", "ConfigurationPolicy", "OperatorPolicy", "CertificatePolicy", "ClusterPolicy", "DeviceClass", "ConfigMap", "ResourceQuota"} {
		if accepted[kind] == 0 {
			t.Errorf("no %s is among %v", kind, slices.Sorted(maps.Keys(accepted)))
		}
	}

	typo := tree(t, "{apiVersion: policy.open-cluster-management.io/v1, kind: ConfigurationPolicy, spec: {remediationAction: inform, severty: low}}")
	if err := server.create(t.Context(), typo); err == nil || !strings.Contains(err.Error(), `unknown field "spec.severty"`) {
		t.Errorf("the server is not strict: %v", err)
	}
}
