package cloud_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

func TestInstanceOfMachineType(t *testing.T) {
	for _, c := range []struct {
		machineType, providerID string
		want                    cloud.Instance
	}{
		{"p3.8xlarge", "aws:///eu-west-1a/i-1", cloud.Instance{GPU: "v100", GPUs: 4}},
		{"g7e.12xlarge", "", cloud.Instance{GPU: "rtx-pro-server-6000", GPUs: 2}},
		{"g6f.large", "", cloud.Instance{GPU: "l4", VGPU: true}},
		{"p3.8xlarge", "openstack:///1", cloud.Instance{}},
		{"g3.medium", "", cloud.Instance{}},
		{"Standard_NC24rs_v3", "", cloud.Instance{GPU: "v100", GPUs: 4}},
		{"Standard_NC4as_T4_v3", "", cloud.Instance{GPU: "t4", GPUs: 1}},
		{"Standard_NV6ads_A10_v5", "", cloud.Instance{GPU: "a10", GPUs: 1, VGPU: true}},
		{"Standard_NV8as_v4", "", cloud.Instance{}},
		{"Standard_D4s_v3", "", cloud.Instance{}},
	} {
		if got, _ := cloud.InstanceOf(map[string]string{corev1.LabelInstanceTypeStable: c.machineType}, c.providerID); got != c.want {
			t.Errorf("%s of %q has %+v, want %+v", c.machineType, c.providerID, got, c.want)
		}
	}
}
