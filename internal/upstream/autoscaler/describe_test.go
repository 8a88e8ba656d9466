package autoscaler

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestTagsAreSpelledAsEachCloudReadsThem(t *testing.T) {
	d := Description{
		Labels:    map[string]string{"example.com/cost_centre": "a"},
		Taints:    []corev1.Taint{{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}},
		Resources: map[string]int{"nvidia.com/mig-1g.10gb": 7},
	}
	for _, c := range []struct {
		spelling Spelling
		want     map[string]string
	}{
		{AWSTags, map[string]string{
			"k8s.io/cluster-autoscaler/node-template/label/example.com/cost_centre":    "a",
			"k8s.io/cluster-autoscaler/node-template/taint/nvidia.com/gpu":             ":NoSchedule",
			"k8s.io/cluster-autoscaler/node-template/resources/nvidia.com/mig-1g.10gb": "7",
		}},
		{AzureTags, map[string]string{
			"k8s.io_cluster-autoscaler_node-template_label_example.com_cost~2centre":   "a",
			"k8s.io_cluster-autoscaler_node-template_taint_nvidia.com_gpu":             ":NoSchedule",
			"k8s.io_cluster-autoscaler_node-template_resources_nvidia.com_mig-1g.10gb": "7",
		}},
	} {
		got, omitted := c.spelling.Tags(d)
		if diff := cmp.Diff(c.want, got); diff != "" || omitted != nil {
			t.Errorf("omitted %q, and (-want +got):\n%s", omitted, diff)
		}
	}
}

func TestTagsSayWhatHasNoRoom(t *testing.T) {
	d := Description{
		Labels:    map[string]string{strings.Repeat("a", 83): ""},
		Taints:    []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}, {Key: "k", Effect: corev1.TaintEffectNoExecute}},
		Resources: map[string]int{"nvidia.com/gpu": 0},
	}
	for i := range 49 {
		d.Labels[fmt.Sprintf("l%02d", i)] = ""
	}
	tags, omitted := AWSTags.Tags(d)
	want := []string{
		"the taint k:NoExecute, since one tag cannot have two values",
		"the label " + strings.Repeat("a", 83) + ", since the key of a tag has at most 128 characters",
		"the label l48, since a group has at most 50 tags",
	}
	if diff := cmp.Diff(want, omitted); diff != "" || len(tags) != 50 {
		t.Errorf("%d tags, and omitted (-want +got):\n%s", len(tags), diff)
	}
}

func TestTheSelectorAndThenThePlatformSayWhichAutoscaler(t *testing.T) {
	for _, c := range []struct{ selector, platform, want string }{
		{"karpenter.sh/nodepool=a", "eks", "[{Karpenter aws}]"},
		{"karpenter.sh/nodepool=a", "", "[{Karpenter aws} {Karpenter azure}]"},
		{"karpenter.sh/nodepool=a,karpenter.k8s.aws/instance-gpu-name=l4", "", "[{Karpenter aws}]"},
		{"karpenter.sh/nodepool=a,kubernetes.azure.com/mode=user", "aks", "[{Karpenter azure}]"},
		{"alpha.eksctl.io/nodegroup-name=a", "", "[{the cluster autoscaler aws}]"},
		{"kubernetes.azure.com/agentpool=a", "aks", "[{the cluster autoscaler azure}]"},
		{"cluster-api/accelerator=a", "openshift", "[{the cluster autoscaler openshift}]"},
		{"node.cluster.x-k8s.io/gpu=a", "eks", "[{the cluster autoscaler clusterapi}]"},
		{"team=a", "eks", "[{Karpenter aws} {the cluster autoscaler aws}]"},
		{"notkarpenter.sh/a=b", "gke", "[{the cluster autoscaler gce}]"},
	} {
		selector, err := labels.ConvertSelectorToLabelsMap(c.selector)
		if got := fmt.Sprint(SetupsFor(selector, c.platform)); err != nil || got != c.want {
			t.Errorf("%s on %q: %s, %v; want %s", c.selector, c.platform, got, err, c.want)
		}
	}
}
