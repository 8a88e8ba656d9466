package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

const (
	olderDriver = "580.126.20"
	newerDriver = "595.91.07"
)

// A driverScene is a scene whose held nodes run the operator's olderDriver.
type driverScene struct {
	*scene
	set *appsv1.DaemonSet
}

func driverSpec(version, digest string) corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{
		Name: "nvidia-driver-ctr", Image: "nvcr.io/nvidia/driver:" + version + "-ubuntu24.04", Env: []corev1.EnvVar{{Name: "DRIVER_CONFIG_DIGEST", Value: digest}},
	}}}
}

// driverSettings are sceneSettings with the chart's version, and with these values under driver.
func driverSettings(chart, driver string) string {
	operator, rest, _ := strings.Cut(sceneSettings, "\n---\n")
	values := strings.ReplaceAll(operator+"\ndriver: {"+driver+"}", "\n", "\n    ")
	return "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: gpu-operator, namespace: gpu-operator}\n" +
		"spec:\n  chart: {spec: {chart: gpu-operator, version: " + chart + "}}\n  values:" + values + "\n---\n" + rest
}

func newDriverScene(t *testing.T, moves ...string) *driverScene {
	s := &driverScene{newScene(t, moves...), &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "gpu-operator", Name: "driver", Generation: 1}}}
	s.installed = driverSettings("v26.7.0", "version: "+olderDriver)
	s.proposed = s.installed
	s.set.Spec.Template.Spec = driverSpec(olderDriver, "1")
	s.others = append(s.others, s.set)
	for name, n := range s.nodes {
		n.Labels[site.LabelDeployDriver] = "true"
		n.Labels[site.LabelDriverUpgrade] = site.UpgradeDone
		n.Labels[site.LabelUpgradeSkip] = "true"
		n.Annotations[site.AnnotationHold] = "true"
		p := s.pod("driver-"+name, name, "")
		p.Namespace = s.set.Namespace
		p.Labels["pod-template-generation"] = "1"
		p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: s.set.Name, Controller: new(true)}}
		p.Spec.Containers = driverSpec(olderDriver, "1").Containers
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return s
}

// install makes the proposal the installed settings, and the operator respond.
func (s *driverScene) install(version, digest string) {
	s.installed = s.proposed
	s.set.Generation++
	s.set.Annotations = map[string]string{appsv1.DeprecatedTemplateGeneration: fmt.Sprint(s.set.Generation)}
	s.set.Spec.Template.Spec = driverSpec(version, digest)
	for _, n := range s.nodes {
		n.Labels[site.LabelDriverUpgrade] = site.UpgradeRequired
	}
}

func (s *driverScene) upgrade() {
	s.proposed = driverSettings("v26.7.0", "version: "+newerDriver)
	s.install(newerDriver, "2")
}

func (s *driverScene) unhold(name string) {
	delete(s.nodes[name].Labels, site.LabelUpgradeSkip)
	delete(s.nodes[name].Annotations, site.AnnotationHold)
}

func describeNodes(p *plan.Plan) string {
	var lines []string
	for _, n := range p.Nodes {
		if n.Skipped {
			lines = append(lines, n.Name+" is left")
		} else {
			lines = append(lines, fmt.Sprintf("%s %v %v %v", n.Name, n.Causes, n.Steps, n.Evicts))
		}
	}
	return strings.Join(lines, "; ")
}

func refusalMessages(p *plan.Plan) string {
	var messages []string
	for _, r := range p.Refusals {
		messages = append(messages, r.Message)
	}
	return strings.Join(messages, "; ")
}

func TestThePlanOfADriverChangeIsTheSameBeforeAndAfterTheInstall(t *testing.T) {
	const (
		free    = " [] [cordon driver verify release] []"
		drained = " [driver] [cordon drain driver verify release] "
	)
	manager := "version: " + olderDriver + ", manager: {env: [{name: A, value: b}]}"
	resources := "version: " + olderDriver + ", resources: {limits: {cpu: 1}}"
	for _, c := range []struct {
		name, chart, driver, version, digest string
		named                                bool
		want, refusal                        string
	}{
		{"a version", "v26.7.0", "version: " + newerDriver, newerDriver, "2", false, "busy" + drained + "[ml/train]; idle" + drained + "[ml/web]", "the fleet's driver is not installed"},
		{"the manager", "v26.7.0", manager, olderDriver, "2", false, "idle" + free + "; busy is left", ""},
		{"the manager, on named nodes", "v26.7.0", manager, olderDriver, "2", true, "busy" + drained + "[ml/train]; idle" + free, ""},
		{"resources", "v26.7.0", resources, olderDriver, "1", true, "busy" + free + "; idle" + free, ""},
		{"resources, under an older operator", "v26.3.3", resources, olderDriver, "1", false, "idle" + free + "; busy is left", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newDriverScene(t, "busy:whole>whole", "idle:whole>whole")
			s.pod("train", "busy", "nvidia.com/gpu")
			s.pod("web", "idle", "")
			s.opts.Named = c.named
			s.installed = driverSettings(c.chart, "version: "+olderDriver)
			s.proposed = driverSettings(c.chart, c.driver)
			before := s.plan()
			saved := s.save()
			s.expect("before", describeNodes(before), c.want)
			s.expect("its refusal", refusalMessages(before), c.refusal)
			s.expect("the lowest capacity", before.Capacity[0].Lowest, "2")
			s.expect("a saved plan is refused", len(s.resume(saved).Refusals) > 0, fmt.Sprint(c.refusal != ""))
			s.install(c.version, c.digest)
			for what, p := range map[string]*plan.Plan{"after": s.plan(), "saved before": s.resume(saved), "saved after": s.resume(s.save())} {
				s.expect(what, describeNodes(p)+refusalMessages(p), c.want)
			}
		})
	}
}

func TestWhichNodesAreHeldAndHaveTurns(t *testing.T) {
	for _, c := range []struct {
		name, move    string
		arrange       func(*driverScene)
		want, mention string
	}{
		{"held and up to date", "whole>whole", func(*driverScene) {}, "", ""},
		{"not yet held", "whole>whole", func(s *driverScene) { s.unhold("n") }, "n [] [hold] []", ""},
		{"not yet held, and outdated", "whole>whole", func(s *driverScene) {
			s.unhold("n")
			s.upgrade()
		}, "n [driver] [hold cordon drain driver verify release] []", "ClusterPolicy is not ready"},
		{"not yet held, and in the operator's own upgrade", "whole>timed", func(s *driverScene) {
			s.unhold("n")
			s.nodes["n"].Labels[site.LabelDriverUpgrade] = "pod-restart-required"
			s.pod("web", "n", "")
		}, "n [sharing] [hold cordon drain withdraw reshape advertise verify release] [ml/web]", ""},
		{"moved anyway", "whole>timed", (*driverScene).upgrade, "n [sharing driver] [cordon drain driver withdraw reshape advertise verify release] []", ""},
		{"outdated before the controller says so", "whole>whole", func(s *driverScene) {
			s.upgrade()
			s.nodes["n"].Labels[site.LabelDriverUpgrade] = site.UpgradeDone
		}, "n [driver] [cordon drain driver verify release] []", ""},
		{"up to date again after a revert", "whole>whole", func(s *driverScene) {
			s.install(olderDriver, "1")
			s.set.Status.ObservedGeneration = s.set.Generation
		}, "", ""},
		{"about to be reverted", "whole>whole", func(s *driverScene) {
			s.upgrade()
			s.proposed = driverSettings("v26.7.0", "version: "+olderDriver)
		}, "", "the fleet's driver is not installed"},
		{"held by someone else", "whole>whole", func(s *driverScene) {
			s.upgrade()
			delete(s.nodes["n"].Annotations, site.AnnotationHold)
		}, "", "someone else set the label nvidia.com/gpu-driver-upgrade.skip on n"},
		{"without autoUpgrade", "whole>whole", func(s *driverScene) {
			s.upgrade()
			delete(s.nodes["n"].Labels, site.LabelDriverUpgrade)
		}, "", "outdated on n, and autoUpgrade is off"},
		{"leaving", "whole", func(*driverScene) {}, "n [] [relabel hold] []", ""},
		{"leaving, busy and outdated", "whole", func(s *driverScene) {
			s.install(olderDriver, "2")
			s.pod("train", "n", "nvidia.com/gpu")
		}, "n [driver] [cordon drain driver verify release hold] [ml/train]", ""},
		{"outdated under a DaemonSet's GPU pod", "whole>whole", func(s *driverScene) {
			s.upgrade()
			s.pod("train", "n", "nvidia.com/gpu")
			s.pod("probe", "n", "nvidia.com/gpu").OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "probe", Controller: new(true)}}
		}, "", "no drain removes: ml/probe"},
		{"gone from its pool, and still held", "whole", func(s *driverScene) { delete(s.nodes["n"].Labels, site.LabelPool) }, "n [] [hold] []", ""},
		{"with a driver that is not the operator's", "whole>whole", func(s *driverScene) {
			s.unhold("n")
			delete(s.nodes["n"].Labels, site.LabelDriverUpgrade)
			s.installed = driverSettings("v26.7.0", "enabled: false")
			s.proposed = s.installed
		}, "", ""},
		{"while the operator lags behind its ClusterPolicy", "whole>whole", func(s *driverScene) {
			s.installed = driverSettings("v26.7.0", "version: "+newerDriver)
			s.proposed = s.installed
		}, "", "DaemonSet gpu-operator/driver does not yet"},
		{"before the release that restarts in place is installed", "whole>whole", func(s *driverScene) {
			s.install(olderDriver, "1")
			s.installed = driverSettings("v26.3.3", "version: "+olderDriver)
		}, "n [] [cordon driver verify release] []", "evicts GPU pods for any restart"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newDriverScene(t, "n:"+c.move)
			c.arrange(s)
			p := s.plan()
			s.expect("nodes", describeNodes(p), c.want)
			said := fmt.Sprint(p.Notes, refusalMessages(p))
			for _, f := range p.Findings {
				said += f.Message
			}
			if !strings.Contains(said, c.mention) {
				t.Errorf("the plan says %q, want %q", said, c.mention)
			}
		})
	}
}

func TestHoldOnlyPlansNothingElseAndNeedsNoInstall(t *testing.T) {
	s := newDriverScene(t, "held:whole>dra", "moves:whole>dra", "replaced:mps>mps", "outside:whole")
	for _, name := range []string{"moves", "replaced", "outside"} {
		s.unhold(name)
	}
	s.pool("mps").Rollout = site.Replace
	s.installed = driverSettings("v26.7.0", "version: "+olderDriver)
	s.proposed = driverSettings("v26.7.0", "version: "+newerDriver)
	replacement := s.plan().Replacements[0]
	s.expect("the template and the old nodes", []any{replacement.Labels[site.LabelUpgradeSkip], replacement.Old}, "[true [replaced]]")
	s.opts.HoldOnly = true
	p := s.plan()
	s.expect("nodes", describeNodes(p)+refusalMessages(p), "moves [] [hold] []; replaced [] [hold] []")
	s.expect("all targets only hold", !slices.ContainsFunc(p.Targets(), func(t rollout.Target) bool { return !t.HoldOnly }), "true")
}

func TestATurnThatEvictsNothingIsResumedWithoutADrain(t *testing.T) {
	s := newDriverScene(t, "n:whole>whole")
	s.pod("train", "n", "nvidia.com/gpu")
	s.install(olderDriver, "1")
	saved := s.save()
	s.nodes["n"].Spec.Unschedulable = true
	s.nodes["n"].Annotations[site.AnnotationJournal] = `{"version":2,"cordon":"ours","undrained":true,"before":{"guards":{},"labels":` +
		`{"nvidia.com/gpu.deploy.device-plugin":"true","nvidia.com/mig.config":"all-disabled"}}}`
	s.advertise("n", site.Advertised{})
	for _, p := range []*plan.Plan{s.plan(), s.resume(saved)} {
		s.expect("nodes", describeNodes(p)+refusalMessages(p), "n [] [cordon driver verify release] []")
	}
}

func TestANodeUnderWayGetsNoDriverThatTheFleetHasGivenUp(t *testing.T) {
	s := newDriverScene(t, "n:whole>timed")
	s.begin("n")
	s.upgrade()
	s.expect("its turn", s.plan().Resumable()[0].Turn, "drained")
	s.proposed = driverSettings("v26.7.0", "version: "+olderDriver)
	s.expect("its turn", s.plan().Resumable()[0].Turn, "")
}

func TestASavedPlanBringsOnlyTheDriverThatItShowed(t *testing.T) {
	s := newDriverScene(t, "n:whole>whole")
	s.proposed = driverSettings("v26.7.0", "version: "+olderDriver+", kernelModuleType: open")
	s.expect("before the install", refusalMessages(s.resume(s.save())), "the plan's driver is not installed")
	s.proposed = driverSettings("v26.7.0", "version: "+newerDriver)
	before := s.save()
	s.upgrade()
	after := s.save()
	s.proposed = driverSettings("v26.7.0", "version: 600.1.2")
	s.install("600.1.2", "3")
	s.expect("saved before", refusalMessages(s.resume(before)), "the plan is for the driver 595.91.07, and 600.1.2 is installed")
	s.expect("saved after", refusalMessages(s.resume(after)), "the plan is stale: another driver has been installed")
}

func TestOnlyAPlanWithHoldsHasFormat2(t *testing.T) {
	held := newDriverScene(t, "n:whole>timed")
	plain := newScene(t, "n:whole>timed")
	held.expect("with holds", strings.Contains(string(held.save()), `"format": 2`), "true")
	plain.expect("without", strings.Contains(string(plain.save()), `"format": 1`), "true")
	held.upgrade()
	held.expect("a plan of format 1 on a held node", describeNodes(held.resume(plain.save())), "n [sharing] [cordon drain withdraw reshape advertise verify release] []")
}

func TestABusyNodeKeepsItsHoldUntilTheInstall(t *testing.T) {
	s := newDriverScene(t, "n:whole")
	s.pod("train", "n", "nvidia.com/gpu")
	s.proposed = driverSettings("v26.7.0", "version: "+olderDriver+", manager: {env: [{name: A, value: b}]}")
	saved := s.save()
	s.expect("before", refusalMessages(s.plan()), "the install would make the operator evict GPU pods from nodes that have left the fleet")
	s.expect("saved", refusalMessages(s.resume(saved)), "the plan's driver is not installed")
	s.install(olderDriver, "2")
	s.expect("after", refusalMessages(s.plan())+refusalMessages(s.resume(saved)), "")
}
