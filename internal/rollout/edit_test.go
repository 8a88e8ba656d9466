package rollout

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

func TestAnEditLeavesTheObservedNodeAsItWas(t *testing.T) {
	n := journalled(journalOfVersion1)
	n.Labels = map[string]string{site.LabelMIGState: migSuccess}
	n.Spec.Taints = []corev1.Taint{autoscaler.StartupTaint, {Key: "other"}}
	before := n.DeepCopy()
	e := move{Observed: Observed{Node: n}}.edit()
	e.openJournal(StartupTaint)
	e.clearMIGState()
	e.closeJournal()
	if written := e.open().Node; len(written.Labels)+len(written.Annotations) > 0 || HasStartupTaint(written) {
		t.Errorf("the edit gives %+v", written)
	}
	if !reflect.DeepEqual(n, before) {
		t.Errorf("the observed node became %+v", n)
	}
}
