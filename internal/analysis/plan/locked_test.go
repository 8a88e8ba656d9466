package plan_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

func TestPlanRefusesToChangeWhatAnAKSNodePoolDeclares(t *testing.T) {
	const (
		migLabel    = `"nodeLabels": {"nvidia.com/mig.config": "all-disabled", "team": "a"}`
		pluginLabel = `"nodeLabels": {"nvidia.com/gpu.deploy.device-plugin": "true"}`
		taint       = `"nodeTaints": ["sku=gpu:NoSchedule"]`
	)
	tainted := func(value string) func(*scene) {
		return func(s *scene) {
			s.nodes["n"].Spec.Taints = []corev1.Taint{{Key: "sku", Value: "gpu", Effect: corev1.TaintEffectNoSchedule}}
			s.nodes["n"].Annotations[site.AnnotationTaints] = "sku:NoSchedule"
			if value != "" {
				s.pool("plain").Taints = []corev1.Taint{{Key: "sku", Value: value, Effect: corev1.TaintEffectNoSchedule}}
			}
		}
	}
	for name, c := range map[string]struct {
		move, declared string
		arrange        func(*scene)
		want           string
	}{
		"a label that changes":          {"whole>sevenths", migLabel, nil, "label nvidia.com/mig.config"},
		"a label that stays":            {"whole>mps", migLabel, nil, ""},
		"a label that is off meanwhile": {"whole>mps", pluginLabel, nil, "label nvidia.com/gpu.deploy.device-plugin"},
		"that label without a drain":    {"whole>plain", pluginLabel, nil, ""},
		"a taint that changes":          {"whole>plain", taint, tainted("other"), "taint sku:NoSchedule"},
		"a taint that goes":             {"whole>plain", taint, tainted(""), "taint sku:NoSchedule"},
		"a taint that stays":            {"whole>plain", taint, tainted("gpu"), ""},
		"nodes that are replaced":       {"whole>sevenths", migLabel, func(s *scene) { s.pool("sevenths").Rollout = site.Replace }, ""},
		"a node that is under way":      {"whole>mps", pluginLabel, func(s *scene) { s.begin("n") }, ""},
		"another node pool":             {"whole>sevenths", migLabel, func(s *scene) { s.nodes["n"].Labels["kubernetes.azure.com/agentpool"] = "b" }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "n:"+c.move)
			s.nodes["n"].Labels["kubernetes.azure.com/agentpool"] = "a"
			path := filepath.Join(t.TempDir(), "pools.json")
			s.must(os.WriteFile(path, []byte(`[{"name": "a", "vmSize": "Standard_NC6", `+c.declared+`}]`), 0o600))
			var err error
			s.opts.Measurements, err = cloud.Files{"aks-gpu-pools": path}.Read(t.Context())
			s.must(err)
			if c.arrange != nil {
				c.arrange(s)
			}
			refusals := s.plan().Refusals
			if c.want == "" {
				s.expect("refusals", refusals, "[]")
			} else if len(refusals) != 1 || refusals[0].Check != plan.CheckNodeGroup || !strings.Contains(refusals[0].Message, c.want) {
				t.Errorf("got %v, want a refusal of the %s", refusals, c.want)
			}
		})
	}
}
