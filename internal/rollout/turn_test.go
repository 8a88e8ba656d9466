package rollout

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

func TestAGPUPodThatNoDrainRemovesStopsATurn(t *testing.T) {
	const meta = "metadata: {namespace: ml, name: probe, ownerReferences: [{kind: DaemonSet, name: probe, controller: true}]}\n"
	for spec, want := range map[string]Verb{
		"spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}": Skip,
		"spec: {resourceClaims: [{name: gpu, resourceClaimName: gpu}]}":    Wait,
	} {
		o := servingWhole(t)
		o.Node.Labels[site.LabelDriverUpgrade] = site.UpgradeRequired
		o.Pods = []*corev1.Pod{parsed[corev1.Pod](t, meta+spec)}
		target := Target{
			Drain: true, Hold: HoldKeep, Turn: TurnDrained, Advertiser: site.External,
			Labels: SteeringLabels(o.Node.Labels), Devices: o.Advertised(),
		}
		a := Next(o, target, Options{})
		for writes := 0; a.Verb == Write && writes < 10; writes++ {
			o.Node = a.Node
			a = Next(o, target, Options{})
		}
		if a.Verb != want || o.Node.Spec.Unschedulable != (want == Wait) {
			t.Errorf("%s: the node ends at %q, and cordoned is %t", spec, a, o.Node.Spec.Unschedulable)
		}
	}
}
