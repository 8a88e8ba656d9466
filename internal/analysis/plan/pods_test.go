package plan_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

func TestPlanStrandsOnlyPodsWithNowhereToGo(t *testing.T) {
	for _, c := range []struct {
		name    string
		arrange func(*scene, *corev1.Pod)
		want    string
	}{
		{"its resource goes", func(*scene, *corev1.Pod) {}, "[ml/p]"},
		{"another node keeps it", func(s *scene, _ *corev1.Pod) { s.put("c", "whole") }, "[]"},
		{"a node that the filter leaves out keeps it", func(s *scene, _ *corev1.Pod) { s.opts.Nodes = []string{"a"} }, "[]"},
		{"another node gains it", func(s *scene, _ *corev1.Pod) { s.put("c", "mps") }, "[]"},
		{"the node that would gain it is left out", func(s *scene, _ *corev1.Pod) { s.put("c", "mps"); s.opts.Pools = []string{"dra"} }, "[ml/p]"},
		{"a pool without nodes has it", func(s *scene, _ *corev1.Pod) { s.pool("whole").Nodes = []string{"ordered"} }, "[ml/p]"},
		{"an autoscaled pool has it", func(s *scene, _ *corev1.Pod) {
			s.pool("whole").Selector, s.pool("whole").Rollout = map[string]string{"group": "gpu"}, site.Replace
		}, "[]"},
		{"the template of an autoscaled pool has no such size", func(s *scene, _ *corev1.Pod) {
			s.pool("whole").Selector, s.pool("whole").Rollout = map[string]string{"karpenter.sh/nodepool": "gpu"}, site.Replace
			s.proposed += nodePoolOf("g6.48xlarge", "taints: [{key: other, effect: NoSchedule}]")
		}, "[ml/p]"},
		{"a NodePool outside the pools launches it", func(s *scene, _ *corev1.Pod) { s.proposed += nodePoolOf("g6.12xlarge", "") }, "[]"},
		{"the cluster's quota would refuse its successor", func(s *scene, _ *corev1.Pod) {
			s.put("c", "whole")
			s.others = append(s.others, &corev1.ResourceQuota{
				ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "q"},
				Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"requests.nvidia.com/gpu": {}}},
			})
		}, "[ml/p]"},
		{"only a proposed quota would", func(s *scene, _ *corev1.Pod) {
			s.put("c", "whole")
			s.proposed += "\n---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: ml}, spec: {hard: {requests.nvidia.com/gpu: 0}}}"
		}, "[]"},
		{"it is left to finish", func(s *scene, _ *corev1.Pod) { s.opts.Evict = rollout.EvictNone }, "[]"},
		{"it has no GPU", func(_ *scene, p *corev1.Pod) { p.Spec.Containers = nil }, "[]"},
		{"it has no GPU, and every node gets a taint", func(s *scene, p *corev1.Pod) {
			p.Spec.Containers, s.pool("dra").Taints = nil, []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}
		}, "[ml/p]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, "a:whole>dra", "b:whole>dra")
			c.arrange(s, s.pod("p", "a", "nvidia.com/gpu"))
			s.expect("stranded", s.plan().Stranded, c.want)
		})
	}
}

func TestPlanStrandsWorkloadsThatCouldRunBefore(t *testing.T) {
	s := newScene(t, "a:whole>dra")
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "ml", Name: name} }
	deployment := func(name, gpu string) *appsv1.Deployment {
		return &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{Replicas: new(int32(0)), Template: corev1.PodTemplateSpec{Spec: scenePodSpec(gpu)}}}
	}
	nightly := &batchv1.CronJob{ObjectMeta: named("nightly")}
	nightly.Spec.JobTemplate.Spec.Template.Spec = scenePodSpec("nvidia.com/gpu")
	s.others = append(s.others, nightly, deployment("idle", "nvidia.com/gpu"), deployment("broken", "nvidia.com/none"), deployment("early", "nvidia.com/gh200"))
	p := s.plan()
	s.expect("stranded", p.StrandedWorkloads, "[CronJob ml/nightly Deployment ml/idle]")
	s.expect("findings", plannedRules(p), "[stranded-workload]")
	s.expect("refusals", p.Refusals, "[]")
}

func TestPlanFindsThePodDisruptionBudgetsThatWillBlock(t *testing.T) {
	pdb := func(name string, allowed int32, selector *metav1.LabelSelector) *policyv1.PodDisruptionBudget {
		return &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector}, Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
		}
	}
	app := func(name string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
	}
	s := newScene(t, "a:whole>dra")
	for _, name := range []string{"tight", "loose-0", "loose-1", "double"} {
		s.pod(name, "a", "")
	}
	s.pod("gpu-0", "a", "nvidia.com/gpu")
	s.pod("gpu-1", "a", "nvidia.com/gpu")
	s.pod("too-early", "a", "").Status.Phase = corev1.PodPending
	s.pod("sick", "a", "").Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
	lenient := pdb("lenient", 0, app("s"))
	lenient.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	s.others = append(s.others, lenient, pdb("tight", 0, app("t")), pdb("loose", 1, app("l")), pdb("gpu", 1, app("g")), pdb("none", 0, nil), pdb("one", 1, app("d")),
		pdb("two", 1, &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: []string{"d"}}}}))
	s.expect("PodDisruptionBudgets", s.plan().BlockingPDBs, "[{ml/gpu is used up for good by stranded pods [ml/gpu-0 ml/gpu-1]}"+
		" {ml/one overlaps another [ml/double]} {ml/tight allows no disruption [ml/tight]}"+
		" {ml/two overlaps another [ml/double]}]")
}

func TestPlanCountsOnlyRoomThatIsThere(t *testing.T) {
	for _, c := range []struct {
		name    string
		arrange func(*scene)
		want    string
	}{
		{"a free GPU", func(*scene) {}, "[]"},
		{"its plugin is down", func(s *scene) { s.advertise("b", site.Advertised{}) }, "[ml/p]"},
		{"it is cordoned", func(s *scene) { s.nodes["b"].Spec.Unschedulable = true }, "[ml/p]"},
		{"it is full", func(s *scene) { s.pod("q", "b", "nvidia.com/gpu") }, "[ml/p]"},
		{"it is full, in a node group", func(s *scene) {
			s.pod("q", "b", "nvidia.com/gpu")
			s.pool("whole").Rollout = site.Replace
		}, "[ml/p]"},
		{"it is full, and Karpenter adds more", func(s *scene) {
			s.pod("q", "b", "nvidia.com/gpu")
			s.pool("whole").Rollout = site.Replace
			s.nodes["b"].Labels[autoscaler.LabelNodePool] = "gpu"
		}, "[]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, "a:whole>timed", "b:whole>whole")
			s.opts.Pools = []string{"timed"}
			s.pod("p", "a", "nvidia.com/gpu")
			s.pod("r", "b", "nvidia.com/gpu")
			c.arrange(s)
			s.expect("stranded", s.plan().Stranded, c.want)
		})
	}
}

// nodePoolOf returns the documents of a NodePool with one instance type. more is added to its template's spec.
func nodePoolOf(instanceType, more string) string {
	return `
---
{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: gpu}, spec: {amiSelectorTerms: [{alias: al2023@latest}]}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu}, spec: {template: {spec: {
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu},
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [` + instanceType + `]}], ` + more + `}}}}`
}
