package accept

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// The kinds whose UIDs are compared, beside site.KindClusterPolicy.
const (
	KindNamespace    = "Namespace"
	KindRuntimeClass = "RuntimeClass"
)

// An Object names a cluster-scoped object.
type Object struct{ Kind, Name string }

// Identities are the UIDs of objects. An object that was deleted and created again has a new UID.
type Identities map[Object]types.UID

// A State is a cluster at one time.
type State struct {
	Site       *site.Site
	Identities Identities
}

// Namespaces returns kube-system, whose UID identifies the cluster, and then the namespaces of NVIDIA's charts.
func Namespaces(sites ...*site.Site) []string {
	var charts []string
	for _, s := range sites {
		for _, chart := range []site.Chart{site.OperatorChart, site.DRAChart} {
			if install := installOf(s, chart); install != nil && install.Namespace != "" && install.Namespace != metav1.NamespaceSystem {
				charts = append(charts, install.Namespace)
			}
		}
	}
	slices.Sort(charts)
	return append([]string{metav1.NamespaceSystem}, slices.Compact(charts)...)
}

// CompareWith compares a cluster with its baseline, to check that a change recreated no object and left no pod newly Pending.
// Whatever the baseline does not record is reported as not tested.
func (s State) CompareWith(then State) []evidence.Check {
	namespaces := Namespaces(then.Site)
	return []evidence.Check{
		{Name: "same-cluster", Observation: s.kept(then, KindNamespace, namespaces[:1])},
		{Name: "same-namespaces", Observation: s.kept(then, KindNamespace, namespaces[1:])},
		{Name: "same-cluster-policy", Observation: s.kept(then, site.KindClusterPolicy, then.names(site.KindClusterPolicy))},
		{Name: "same-runtime-classes", Observation: s.kept(then, KindRuntimeClass, then.names(KindRuntimeClass))},
		{Name: "no-new-pending-pods", Observation: s.newlyPending(then)},
	}
}

func (s State) names(kind string) []string {
	var names []string
	for object := range s.Identities {
		if object.Kind == kind {
			names = append(names, object.Name)
		}
	}
	slices.Sort(names)
	return names
}

// kept says whether the named objects still have the baseline's UIDs. Without names it passes only if the baseline
// would have recorded such objects, had there been any.
func (s State) kept(then State, kind string, names []string) evidence.Observation {
	var problems, unknowns []string
	complete := then.Site.HasAll(kind) && (kind != KindNamespace || then.Site.HasAll(site.KindDaemonSet))
	if len(names) == 0 && !complete {
		unknowns = append(unknowns, "the baseline records no "+kind+" to compare")
	}
	for _, name := range names {
		was := then.Identities[Object{kind, name}]
		is := s.Identities[Object{kind, name}]
		switch {
		case was == "":
			unknowns = append(unknowns, fmt.Sprintf("the baseline records no UID of %s %s", kind, name))
		case is == "":
			problems = append(problems, fmt.Sprintf("%s %s is gone", kind, name))
		case is != was:
			problems = append(problems, fmt.Sprintf("%s %s has the UID %s, and had %s", kind, name, is, was))
		}
	}
	return verdict(problems, unknowns)
}

// newlyPending compares pods by name, so a StatefulSet's pod counts if it was running and its replacement is Pending.
func (s State) newlyPending(then State) evidence.Observation {
	if !then.Site.HasAll(site.KindPod) {
		return NotTested("the baseline records no pods")
	}
	pods := pending(s.Site)
	for name := range pending(then.Site) {
		delete(pods, name)
	}
	if len(pods) == 0 {
		return verdict(nil, nil)
	}
	o := verdict([]string{diag.Count(len(pods), "pod") + " newly Pending"}, nil)
	o.Detail = diag.List(slices.Sorted(maps.Keys(pods))) // Not in Reason, which names no node: a static pod's name does.
	return o
}

func pending(s *site.Site) map[string]bool {
	names := map[string]bool{}
	for _, pod := range s.Cluster.Pods {
		// The operator's validator is Pending while it checks a changed node, after the node is back in service.
		ofStack := nvidia.LinkOf(pod.Labels, &pod.Spec) != "" || nvidia.AuxiliaryOf(&pod.Spec) != ""
		if rollout.Ignorable(pod) && ofStack {
			continue
		}
		if cmp.Or(pod.Status.Phase, corev1.PodPending) == corev1.PodPending && pod.DeletionTimestamp == nil {
			names[rollout.PodName(pod)] = true
		}
	}
	return names
}
