package distribution_test

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
)

func nodeWith(info corev1.NodeSystemInfo, labels map[string]string) *site.Node {
	n := &site.Node{Node: &corev1.Node{Status: corev1.NodeStatus{NodeInfo: info}}}
	n.Labels = labels
	return n
}

func TestANodeBelongsToEveryDistributionThatItShows(t *testing.T) {
	for _, c := range []struct {
		kubelet, image string
		labels         map[string]string
		want           []string
	}{
		{"v1.34.3", "Ubuntu 24.04.3 LTS", nil, nil},
		{"v1.34.3+rke2r1", "", nil, []string{"RKE2"}},
		{"v1.32.9", "", map[string]string{"microk8s.io/cluster": "true"}, []string{"MicroK8s"}},
		{"v1.33.5-gke.1308000", "Container-Optimized OS from Google", nil, []string{"Container-Optimized OS", "GKE"}},
		{"v1.33.5", "", map[string]string{"kubernetes.azure.com/agentpool": "gpu"}, []string{"AKS"}},
		{"v1.30.4-eks-a737599", "Amazon Linux 2", nil, []string{"Amazon Linux 2"}},
		{"v1.34.2-eks-ecaa3a6", "Amazon Linux 2023.9.20260105", nil, nil},
		{"", "", map[string]string{site.LabelOSID: "talos"}, []string{"Talos"}},
	} {
		var got []string
		for _, m := range distribution.Of(nodeWith(corev1.NodeSystemInfo{KubeletVersion: c.kubelet, OSImage: c.image}, c.labels)) {
			got = append(got, m.Name)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s, %q, %v: got %v, want %v", c.kubelet, c.image, c.labels, got, c.want)
		}
	}
}

func TestOnlyBottlerocketsNVIDIAVariantsBringTheStack(t *testing.T) {
	for image, want := range map[string]bool{
		"Bottlerocket OS 1.54.0 (aws-k8s-1.34-nvidia)":                    true,
		"Bottlerocket (EKS Auto, Nvidia) 2025.11.8 (aws-k8s-1.34-nvidia)": true,
		"Bottlerocket OS 1.54.0 (aws-k8s-1.34)":                           false,
		"Talos (v1.12.4)":                                                 false,
	} {
		if _, got := distribution.Find(nodeWith(corev1.NodeSystemInfo{OSImage: image}, nil), distribution.Match.BringsStack); got != want {
			t.Errorf("%s: got %t", image, got)
		}
	}
}

func TestARuntimePredatesNRIOnlyIfItsVersionSaysSo(t *testing.T) {
	for runtime, want := range map[string]bool{
		"containerd://1.7.29": true, "containerd://1.7.30": false, "containerd://2.0.7-k3s1": true, "containerd://2.1.5+bottlerocket": false,
		"cri-o://1.33.9-2.rhaos4.20": true, "cri-o://1.34.0": false, "containerd://Unknown": false, "docker://24.0.7": false, "": false,
	} {
		if got := distribution.PredatesNRI(nodeWith(corev1.NodeSystemInfo{ContainerRuntimeVersion: runtime}, nil)); got != want {
			t.Errorf("%q: got %t", runtime, got)
		}
	}
}

func TestOnlyTheDefaultRuntimeIsReadOfANodesOptions(t *testing.T) {
	got := distribution.ReadAnnotations(map[string]string{
		"k3s.io/node-args":  `["server","--datastore-endpoint","postgres://k3s:hunter2@db","--default-runtime","nvidia"]`,
		"rke2.io/node-args": `["agent","--token","hunter2"]`,
	})
	if want := map[string]string{"k3s.io/node-args": `["--default-runtime","nvidia"]`}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
