package autoscaler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// StatusConfigMap is where the cluster autoscaler reports in kube-system, also where a cloud runs it out of sight.
const StatusConfigMap = "cluster-autoscaler-status"

// ReadsAnnotation reports whether Read looks at an annotation of a Node. None has free text.
func ReadsAnnotation(key string) bool {
	return slices.Contains([]string{annotationMachine, annotationOwner, annotationCluster}, key)
}

// gpuLabels are the labels that mean something to the cluster autoscaler alone.
var gpuLabels = []string{"k8s.amazonaws.com/accelerator", "cluster-api/accelerator"}

// evidence returns what shows each autoscaler to run in a cluster.
func evidence(s *site.Site) map[site.Autoscaler]diag.Note {
	found := map[site.Autoscaler]diag.Note{}
	note := func(a site.Autoscaler, pos diag.Pos, format string, args ...any) {
		if _, has := found[a]; !has && a != "" {
			found[a] = diag.Notef(pos, format, args...)
		}
	}
	for _, w := range s.Cluster.Workloads {
		if w.Kind == "Deployment" {
			note(runBy(&w.Template.Spec), w.Pos, "Deployment %s/%s runs it", w.Namespace, w.Name)
		}
	}
	for _, p := range s.Cluster.Pods {
		if a := runBy(&p.Spec); a != "" && !site.Finished(p) {
			note(a, diag.Pos{}, "Pod %s/%s runs it", p.Namespace, p.Name)
		}
	}
	if status := s.Cluster.AutoscalerStatus; status != nil {
		note(site.ClusterAutoscaler, *status, "ConfigMap %s is its status", StatusConfigMap)
	}
	for _, n := range s.Nodes {
		if n.Labels[LabelNodePool] != "" {
			note(site.Karpenter, n.Pos, "node %s has the label %s", n.Name, LabelNodePool)
		}
		if mark := markOfClusterAutoscaler(n); mark != "" {
			note(site.ClusterAutoscaler, n.Pos, "node %s has the %s", n.Name, mark)
		}
		if s.Cluster.Live && isOfUnlistedMachines(s, n) {
			note(site.ClusterAutoscaler, n.Pos, "node %s is a Machine, whose groups could not be listed", n.Name)
		}
	}
	return found
}

func isOfUnlistedMachines(s *site.Site, n *site.Node) bool {
	if n.Annotations[annotationMachine] != "" {
		return !s.HasAll(openShiftMachineSet.Name())
	}
	return n.Annotations[annotationOwner] != "" && !s.HasAll(machineDeployment.Name())
}

// runBy returns the autoscaler whose image a pod has, or "".
func runBy(spec *corev1.PodSpec) site.Autoscaler {
	for i := range spec.Containers {
		switch image := spec.Containers[i].Image; {
		case strings.Contains(image, "/cluster-autoscaler") && !strings.Contains(image, "-operator"), spec.Containers[i].Name == "cluster-autoscaler":
			return site.ClusterAutoscaler
		case strings.Contains(image, "/karpenter/controller"):
			return site.Karpenter
		}
	}
	return ""
}

func markOfClusterAutoscaler(n *site.Node) string {
	for _, key := range gpuLabels {
		if n.Labels[key] != "" {
			return "label " + key
		}
	}
	for _, t := range n.Spec.Taints {
		if strings.HasSuffix(t.Key, "ClusterAutoscaler") {
			return "taint " + t.Key
		}
	}
	// A rollout sets this annotation whether or not there is an autoscaler.
	if key := KeepNodeAnnotations[0]; n.Annotations[key] != "" && n.Annotations[site.AnnotationJournal] == "" {
		return "annotation " + key
	}
	return ""
}
