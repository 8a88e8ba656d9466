package rollout

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// Whole rollouts, with injected faults, are tested in package live/apply.

var toDRAWhole = Target{
	Drain: true, Advertiser: site.DRA, Devices: site.Advertised{DRA: map[string]int{"": 2}},
	Labels: map[string]string{site.LabelPool: "p", site.LabelDeployPlugin: "false", site.LabelDRA: "true"},
	From:   map[string]string{site.LabelDeployPlugin: "true"},
}

func servingWhole(t *testing.T) Observed {
	return Observed{Node: parsed[corev1.Node](t, `
metadata: {labels: {nvidia.com/gpu.deploy.device-plugin: "true"}}
status: {allocatable: {nvidia.com/gpu: 2}, conditions: [{type: Ready, status: "True"}]}`)}
}

// written applies each write that Next asks for, while the node's components do nothing.
func written(o Observed, want Target) Observed {
	for a := Next(o, want, Options{}); a.Verb == Write; a = Next(o, want, Options{}) {
		o.Node = a.Node
	}
	return o
}

func TestStatusSaysWhatRemainsAndWhy(t *testing.T) {
	o := servingWhole(t)
	if s := o.Status(toDRAWhole, Options{}); !slices.Equal(s.Steps, DrainSteps()) || s.UnderWay || s.Why != "" {
		t.Errorf("before the start: %+v", s)
	}
	s := written(o, toDRAWhole).Status(toDRAWhole, Options{})
	if !slices.Equal(s.Steps, DrainSteps()[2:]) || !s.UnderWay || s.Why != "waits for the node to stop advertising 2 nvidia.com/gpu" {
		t.Errorf("midway: %+v", s)
	}
	onlyTaint := Target{
		Drain: true, Advertiser: site.External, Labels: o.Node.Labels, Devices: o.Advertised(),
		Taints: []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoExecute}},
	}
	if s := o.Status(onlyTaint, Options{}); !slices.Equal(s.Steps, []Step{Cordon, Drain, Verify, Release}) {
		t.Errorf("for a taint alone: %+v", s)
	}
	if s := written(o, onlyTaint).Status(onlyTaint, Options{}); len(s.Steps) > 0 {
		t.Errorf("at the end: %+v", s)
	}
}

func TestNextLeavesWhatItWasGivenAlone(t *testing.T) {
	o := servingWhole(t)
	labels := maps.Clone(o.Node.Labels)
	written(o, toDRAWhole)
	if !maps.Equal(o.Node.Labels, labels) || o.Node.Annotations != nil || o.Node.Spec.Unschedulable {
		t.Errorf("the node became %+v", o.Node)
	}
}

func TestANodeIsNotPutBackDuringAMIGRun(t *testing.T) {
	o := written(servingWhole(t), toDRAWhole)
	o.Node.Labels[site.LabelMIGState] = migPending
	a, _ := Abandon(o, toDRAWhole, Failure{Step: Withdraw, Reason: strings.Repeat("long ", 100_000)})
	journal := a.Node.Annotations[site.AnnotationJournal]
	if !a.Node.Spec.Unschedulable || a.Node.Labels[site.LabelDeployPlugin] != "false" || !strings.Contains(journal, "long") || len(journal) > 2000 {
		t.Errorf("the node became %.3000v", a.Node.ObjectMeta)
	}
}

func TestAnAutoscalerAnnotationThatSomeoneSetMidwayKeepsItsValue(t *testing.T) {
	o := written(servingWhole(t), toDRAWhole)
	o.Node.Annotations[autoscaler.KeepNodeAnnotations[0]] = "theirs"
	a, _ := Abandon(written(o, toDRAWhole), toDRAWhole, Failure{})
	if want := map[string]string{autoscaler.KeepNodeAnnotations[0]: "theirs"}; !maps.Equal(a.Node.Annotations, want) {
		t.Errorf("the annotations became %v, want %v", a.Node.Annotations, want)
	}
}
