package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/testbed"
)

const handMadeClass = `
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: any-gpu}
spec:
  extendedResourceName: example.org/any
  selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com'"}}]`

func TestAQuotaHoldsWhicheverDeviceClassIsNamed(t *testing.T) {
	t.Parallel()
	t.Run("newest", func(t *testing.T) { quotaHolds(t, testbed.Start(t)) })
	t.Run("1.34", func(t *testing.T) { quotaHolds(t, testbed.Start134(t, testbed.GateOn)) })
}

// quotaHolds gives the namespace ml 10 of the 14 MIG devices, and one of the two whole GPUs.
func quotaHolds(t *testing.T, plane *testbed.Plane) {
	r := newRig(t, plane, draSevens, "a", "b")
	r.finish(draSevens)
	r.Apply([]byte(handMadeClass))
	r.wantQuota("example.org/former", "{}")
	r.wantQuota("example.org/small", "{ml: {small: 10, large: 1}}")
	r.awaitQuotaStatus()

	for name, request := range map[string]string{
		"the chart's MIG class":   "exactly: {deviceClassName: mig.nvidia.com, count: 7}",
		"the chart's GPU class":   "exactly: {deviceClassName: gpu.nvidia.com}",
		"the chart's VFIO class":  "exactly: {deviceClassName: vfio.gpu.nvidia.com}",
		"a hand-made class":       "exactly: {deviceClassName: any-gpu}",
		"a kept class":            "exactly: {deviceClassName: " + r.keptClass() + "}",
		"all of a node's devices": "exactly: {deviceClassName: mig.nvidia.com, allocationMode: All}",
		"a second choice":         "firstAvailable: [{name: a, deviceClassName: small}, {name: b, deviceClassName: mig.nvidia.com, count: 7}]",
	} {
		if err := r.claim("ml", "other", request, metav1.DryRunAll); !isOverQuota(err) {
			t.Errorf("a claim through %s got %v, want it over the quota", name, err)
		}
	}
	check(t, r.claim("ml", "first", "exactly: {deviceClassName: small, count: 7}"))
	if err := r.claim("ml", "second", "exactly: {deviceClassName: small, count: 7}"); !isOverQuota(err) {
		t.Errorf("a second claim of 7 got %v, want it over the quota", err)
	}
	r.runPod("claims", "", "", "resourceClaims: [{name: gpu, resourceClaimName: first}], "+usesNoGPU)
	r.runPod("asks", "", "", "containers: [{name: c, image: i, resources: {limits: {example.org/small: 1}}}]")
	check(t, r.claim("default", "unlimited", "exactly: {deviceClassName: mig.nvidia.com}"))

	for i, resource := range []string{"deviceclass.resource.kubernetes.io/mig.nvidia.com", "example.org/any", "example.org/former"} {
		r.expectNoDevices(fmt.Sprint("pod-", i), resource)
	}
}

func (r *rig) wantQuota(resource, quotas string) {
	r.t.Helper()
	layer := filepath.Join(r.fleet, "values", "clusters", "lab.yaml")
	check(r.t, os.MkdirAll(filepath.Dir(layer), 0o700))
	check(r.t, os.WriteFile(layer, []byte(`
gpu:
  classes:
    small: {model: gh200-144gb, mig: 1g.18gb, resource: `+resource+`}
    large: {model: gh200-144gb}
  quotas: `+quotas+"\n"), 0o600))
	r.install("lab")
}

// awaitQuotaStatus waits for the quota controller, without whose count the API server refuses everything.
func (r *rig) awaitQuotaStatus() {
	r.t.Helper()
	r.Eventually(func() error {
		q, err := r.Client.CoreV1().ResourceQuotas("ml").Get(r.t.Context(), "gpufleet", metav1.GetOptions{})
		if err == nil && len(q.Status.Used) < len(q.Spec.Hard) {
			return fmt.Errorf("the quota counts only %v of %v", q.Status.Used, q.Spec.Hard)
		}
		return err
	})
}

func (r *rig) keptClass() string {
	r.t.Helper()
	classes, err := r.Client.ResourceV1().DeviceClasses().List(r.t.Context(), metav1.ListOptions{})
	check(r.t, err)
	for _, class := range classes.Items {
		if strings.HasPrefix(class.Name, "small-was-") {
			return class.Name
		}
	}
	r.t.Fatal("no DeviceClass keeps the former resource name")
	return ""
}

func (r *rig) claim(namespace, name, request string, dryRun ...string) error {
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}
	check(r.t, yaml.UnmarshalStrict([]byte("requests: [{name: r, "+request+"}]"), &claim.Spec.Devices))
	_, err := r.Client.ResourceV1().ResourceClaims(namespace).Create(r.t.Context(), claim, metav1.CreateOptions{DryRun: dryRun})
	return err
}

func isOverQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// expectNoDevices checks that the quota refuses a pod that asks for a resource, or else the claim that the scheduler makes for it.
func (r *rig) expectNoDevices(name, resource string) {
	r.t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
	check(r.t, yaml.UnmarshalStrict([]byte("containers: [{name: c, image: i, resources: {limits: {"+resource+": 1}}}]"), &pod.Spec))
	_, err := r.Client.CoreV1().Pods("ml").Create(r.t.Context(), pod, metav1.CreateOptions{})
	if isOverQuota(err) {
		return
	}
	check(r.t, err)
	r.Eventually(func() error {
		pod = r.Pod("ml", name)
		if pod.Spec.NodeName == "" && !strings.Contains(fmt.Sprint(pod.Status.Conditions), "exceeded quota") {
			return fmt.Errorf("pod %s has no node, and the conditions %v", name, pod.Status.Conditions)
		}
		return nil
	})
	// Kubernetes 1.34 does not know a class's implicit resource name, and binds the pod without a claim.
	if pod.Status.ExtendedResourceClaimStatus != nil {
		r.t.Errorf("a pod that asks for %s got a device on node %s", resource, pod.Spec.NodeName)
	}
}
