package testbed

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/testbed/chart"
)

// InstallOperator installs or upgrades the GPU Operator with Helm values. Like
// Helm, it does not wait for the pods: Settle does.
func (b *Bed) InstallOperator(namespace string, values []byte) {
	b.t.Helper()
	objects, err := chart.OperatorAt(b.OperatorVersion, namespace, values)
	b.must(err)
	b.createNamespace(namespace)
	b.upgrade("operator", objects)
}

// InstallDRA is like InstallOperator, for the DRA driver. As with the real chart, every install
// gives the DeviceClass gpu.nvidia.com the resource name nvidia.com/gpu.
func (b *Bed) InstallDRA(namespace string, values []byte) {
	b.t.Helper()
	objects, err := chart.DRA(namespace, values)
	b.must(err)
	b.upgrade("dra", objects)
}

// InstallRendered installs one cluster's folder from `gpufleet render --target helm`,
// as its install.sh would. It does not wait for the pods.
func (b *Bed) InstallRendered(dir, operatorNamespace, draNamespace string) {
	b.t.Helper()
	values, err := os.ReadFile(filepath.Join(dir, "gpu-operator.values.yaml"))
	b.must(err)
	b.InstallOperator(operatorNamespace, values)
	if values, ok := b.readOptional(filepath.Join(dir, "nvidia-dra-driver-gpu.values.yaml")); ok {
		b.InstallDRA(draNamespace, values)
		patch := []byte(`{"spec":{"extendedResourceName":null}}`)
		_, err := b.Client.ResourceV1().DeviceClasses().Patch(b.t.Context(), "gpu.nvidia.com", types.MergePatchType, patch, metav1.PatchOptions{})
		b.must(ignoreNotFound(err))
	}
	if manifests, ok := b.readOptional(filepath.Join(dir, "manifests.yaml")); ok {
		b.Apply(manifests)
	}
}

func (b *Bed) readOptional(path string) ([]byte, bool) {
	b.t.Helper()
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false
	}
	b.must(err)
	return data, true
}

// upgrade applies a release's objects, and deletes any that only its previous revision had.
func (b *Bed) upgrade(release string, objects []*unstructured.Unstructured) {
	b.t.Helper()
	for _, object := range objects {
		b.apply(object)
	}
	for _, old := range b.releases[release] {
		if !slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool {
			return o.GetKind() == old.GetKind() && o.GetNamespace() == old.GetNamespace() && o.GetName() == old.GetName()
		}) {
			b.must(ignoreNotFound(b.clientFor(old).Delete(b.t.Context(), old.GetName(), metav1.DeleteOptions{})))
		}
	}
	b.releases[release] = objects
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
