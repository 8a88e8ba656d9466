package plan_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// preflightCases each break one thing that node n needs. Saved plans are tested with them too.
var preflightCases = []struct {
	name, move string
	arrange    func(*scene)
	want       string
}{
	{"a MIG key", "whole>first", installedWith("first:", "other:"), "MIG config first is not in ConfigMap mig"},
	{"a renamed MIG key", "first>first-again", installedWith("first-again:", "other:"), "MIG config first-again is not in ConfigMap mig"},
	{"a MIG key's content", "whole>first", installedWith("second:", "first:", "first:", "second:"), "MIG config first would not partition the GPUs as the fleet says"},
	{"the MIG manager", "whole>first", installedWith("migManager:", "migManager:\n  enabled: false"), "no MIG manager applies the config first"},
	{"a plugin key", "whole>mps", installedWith(" mps: \"", " other: \""), "config mps is not in ConfigMap plugin"},
	{"a plugin key's replicas", "whole>mps", installedWith("replicas: 4", "replicas: 3"), "would advertise 6 nvidia.com/gpu.shared, not 8 nvidia.com/gpu.shared"},
	{"a plugin key's other content", "whole>mps", installedWith("{mps: {", "{mps: {failRequestsGreaterThanOne: false, "), "config mps has other content"},
	{"the MIG strategy", "whole>mps", installedWith("strategy: single", "strategy: mixed"), "uses MPS under the MIG strategy mixed"},
	{"the DRA driver", "whole>dra", func(s *scene) {
		documents := strings.Split(s.installed, "\n---\n")
		s.installed = strings.Join(append(documents[:1], documents[2:]...), "\n---\n")
	}, "the cluster has no DRA driver"},
	{"the DRA driver's selector", "dra>whole", installedWith(`gpufleet.dev/dra: "true"`, ""), "two advertisers would run: device-plugin and dra"},
	{"a toleration", "whole>dra", func(s *scene) {
		s.pool("dra").Taints = []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}
		installedWith(`"true"}, tolerations: [{operator: Exists}]`, `"true"}`)(s)
	}, "the advertiser would be none, not dra"},
	{"a class", "whole>first", installedWith("name: half", "name: other"), "the cluster has no DeviceClass half"},
	{"a class's selector", "whole>dra", installedWith("== 'gpu'", "!= 'mig'"), "DeviceClass gh200 has other selectors"},
	{"a class's resource", "whole>dra", installedWith("nvidia.com/gh200", "nvidia.com/big"), "has the extendedResourceName nvidia.com/big"},
	{"a resource that the server dropped", "whole>dra", installedWith("extendedResourceName: nvidia.com/gh200,", ""), "gate DRAExtendedResource"},
	{"the chart's own class", "whole>dra", installedWith("resourceApiVersion: resource.k8s.io/v1beta2", ""), "gpu.nvidia.com of the DRA chart still claims nvidia.com/gpu"},
	{"somewhere to go", "whole>dra", func(s *scene) { s.pod("p", "n", "nvidia.com/gpu") }, "1 pod would be stranded: ml/p"},
	{"a controller", "whole>dra", func(s *scene) { s.pod("p", "n", "").OwnerReferences = nil }, "--force"},
	{"a prediction", "whole>dra", func(s *scene) {
		s.proposed = strings.Replace(s.proposed, "gpuResourcesEnabledOverride:", "featureGates: {DynamicMIG: true}\ngpuResourcesEnabledOverride:", 1)
	}, "cannot be predicted"},
	{"an advertiser", "dra>whole", func(s *scene) {
		s.proposed = strings.Replace(s.proposed, "devicePlugin:", "devicePlugin:\n  enabled: false", 1)
	}, "would advertise no GPU at all"},
	{"a readable journal", "whole>dra", func(s *scene) { s.nodes["n"].Annotations[site.AnnotationJournal] = "{" }, "is corrupt"},
}

func installedWith(oldNew ...string) func(*scene) {
	return func(s *scene) { s.installed = strings.NewReplacer(oldNew...).Replace(s.installed) }
}

func TestPlanRefusesWhatANodeLacks(t *testing.T) {
	for _, c := range preflightCases {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, "n:"+c.move)
			s.expect("refusals before", s.plan().Refusals, "[]")
			c.arrange(s)
			refusals := s.plan().Refusals
			if len(refusals) != 1 || !strings.Contains(refusals[0].Message+refusals[0].Fix, c.want) || fmt.Sprint(refusals[0].Nodes) != "[n]" {
				t.Errorf("refusals are %q, want one about n with %q", refusals, c.want)
			}
		})
	}
}

func TestPlanReportsEveryRefusalAndNoneBlocksAResume(t *testing.T) {
	s := newScene(t, "a:whole>dra", "b:whole>dra", "c:whole>dra")
	s.begin("b")
	s.nodes["c"].Annotations[site.AnnotationJournal] = `{"version": 99}`
	for _, node := range []string{"a", "b"} {
		p := s.pod("on-"+node, node, "nvidia.com/gpu")
		p.OwnerReferences, p.Spec.Volumes = nil, []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	installedWith("name: gh200", "name: other")(s)
	s.findings = diag.Findings{{Severity: diag.Error}}
	summary := func() (checks []string) {
		for _, r := range s.plan().Refusals {
			checks = append(checks, fmt.Sprint(r.Check, r.Nodes))
		}
		return checks
	}
	s.expect("refusals", summary(), "[findings[] journal[c] installed[a] stranded[a] consent[a] consent[a]]")
	if resumable := s.plan().Resumable(); len(resumable) != 1 || resumable[0].Node != "b" {
		t.Errorf("resumable: %v", resumable)
	}
	s.opts.AllowStranded, s.opts.Force, s.opts.DeleteEmptyDirData = true, true, true
	s.expect("refusals with the flags", summary(), "[findings[] journal[c] installed[a]]")
}

func TestPlanNamesTheNodesThatNeedTheGate(t *testing.T) {
	s := newScene(t, "a:whole>dra", "b:whole>mps", "c:dra>dra")
	s.expect("nodes", s.plan().GateNodes(), "[a]")
	if notes := s.plan().Notes; len(notes) != 2 || !strings.Contains(notes[0], "DRAExtendedResource") || !strings.Contains(notes[1], "ClusterPolicy") {
		t.Errorf("notes are %q", notes)
	}
	s.proposed = strings.Replace(s.proposed, "extendedResourceName: nvidia.com/gh200,", "", 1)
	s.expect("nodes of a class without a resource", s.plan().GateNodes(), "[]")
}
