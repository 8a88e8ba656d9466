package manifest

import (
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// PodPos returns where a pod of the dump was read.
func (in *Input) PodPos(pod *corev1.Pod) diag.Pos {
	for _, at := range in.dump.located {
		if at.object == pod {
			return at.pos
		}
	}
	return diag.Pos{}
}

// hasPhase reports whether a document is a Pod with a status, which shows that it was stored even if its metadata is abridged.
func hasPhase(doc *values.Value) bool {
	return doc.Get("kind").Text() == site.KindPod && doc.At("status.phase").Text() != ""
}

// state returns the objects that say why a pod waits. They stay in the cluster when a dump's workloads are resubmitted.
func (o *objects) state() objects {
	c := &o.cluster
	return objects{
		quotas:  o.quotas,
		cluster: site.Cluster{Pods: c.Pods, Claims: c.Claims, ClaimTemplates: c.ClaimTemplates, Volumes: c.Volumes, VolumeClaims: c.VolumeClaims},
	}
}
