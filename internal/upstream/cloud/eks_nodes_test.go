package cloud_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

func TestANodeInNoGroupShowsWhoInstallsItsDriver(t *testing.T) {
	const driver = "nvidia.com/cuda.driver-version.full"
	for _, c := range []struct {
		name, image string
		labels      map[string]string
		operator    site.Truth
		want        string
		open        bool
	}{
		{"Bottlerocket", "Bottlerocket OS 1.45.0", nil, site.No, "Bottlerocket", false},
		{"a driver beside an operator without one", "Ubuntu 24.04", map[string]string{driver: "580"}, site.No, "Installed", false},
		{"a driver that the operator found", "Ubuntu 24.04", map[string]string{site.LabelDeployDriver: "pre-installed"}, site.Yes, "Installed", false},
		{"the operator's driver", "Ubuntu 24.04", map[string]string{driver: "580", site.LabelDeployDriver: "true"}, site.Yes, "NotInstalled", false},
		{"Amazon Linux without the operator's settings", "Amazon Linux 2023.8", map[string]string{driver: "580"}, site.Unknown, "Installed", false},
		{"a node that is starting", "Amazon Linux 2023.8", nil, site.No, "", true},
		{"a managed group needs its file", "Amazon Linux 2023.8", map[string]string{driver: "580", "eks.amazonaws.com/nodegroup": "g"}, site.No, "", false},
	} {
		n := &site.Node{Node: &corev1.Node{}}
		n.Labels = c.labels
		n.Status.NodeInfo = corev1.NodeSystemInfo{OSImage: c.image, KubeletVersion: "v1.34.1-eks-113cf36"}
		nodes := cloud.EKSNodes{Modes: map[string]string{}}
		nodes.AddNode(n, "gpu", c.operator)
		measured, open := nodes.Measure(nil)
		subtype, _ := measured.Subtype(snapshot.TypeK8s, "eks-gpu-pools")
		if got := subtype.Data["gpu-driver"].Text; got != c.want || open != c.open {
			t.Errorf("%s: got %q and open %t, want %q and %t", c.name, got, open, c.want, c.open)
		}
	}
}
