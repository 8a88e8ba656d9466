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
)

// The kinds whose UIDs are compared, beside site.KindClusterPolicy.
const (
	KindNamespace    = "Namespace"
	KindRuntimeClass = "RuntimeClass"
)

// An Object names one that has no namespace.
type Object struct{ Kind, Name string }

// Identities are the UIDs of objects. One that was deleted and made again has another.
type Identities map[Object]types.UID

// A State is a cluster at one time.
type State struct {
	Site       *site.Site
	Identities Identities
}

// Namespaces returns kube-system, which stands for the cluster, and then those of the charts.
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

// Since holds a cluster against its baseline: a change was made in place, and left no pod waiting.
// What the baseline does not record is not tested.
func (s State) Since(then State) []evidence.Check {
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

// kept says whether the named objects are still the baseline's. No names prove
// that there was nothing to keep only if the baseline would have shown it.
func (s State) kept(then State, kind string, names []string) evidence.Observation {
	var problems, doubts []string
	if complete := then.Site.HasAll(kind) && (kind != KindNamespace || then.Site.HasAll(site.KindDaemonSet)); len(names) == 0 && !complete {
		doubts = append(doubts, "the baseline records no "+kind+" to compare")
	}
	for _, name := range names {
		was := then.Identities[Object{kind, name}]
		is := s.Identities[Object{kind, name}]
		switch {
		case was == "":
			doubts = append(doubts, fmt.Sprintf("the baseline records no UID of %s %s", kind, name))
		case is == "":
			problems = append(problems, fmt.Sprintf("%s %s is gone", kind, name))
		case is != was:
			problems = append(problems, fmt.Sprintf("%s %s has the UID %s, and had %s", kind, name, is, was))
		}
	}
	return verdict(problems, doubts)
}

// newlyPending goes by name, so a StatefulSet's pod that ran, and whose successor waits, counts.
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
	o.Detail = diag.List(slices.Sorted(maps.Keys(pods))) // A static pod has its node in its name.
	return o
}

func pending(s *site.Site) map[string]bool {
	names := map[string]bool{}
	for _, pod := range s.Cluster.Pods {
		if cmp.Or(pod.Status.Phase, corev1.PodPending) == corev1.PodPending && pod.DeletionTimestamp == nil {
			names[rollout.PodName(pod)] = true
		}
	}
	return names
}
