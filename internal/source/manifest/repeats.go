package manifest

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// An identity distinguishes an object from all the others in a cluster.
type identity struct{ kind, namespace, name string }

// DropRepeats keeps the last of each object that overlapping dumps contain more than once.
func (in *Input) DropRepeats() {
	o := &in.dump
	c := &in.dump.cluster
	pods := len(c.Pods)
	jobs := len(c.Jobs)
	c.Pods = lastOfEach(c.Pods, objectIdentity)
	c.Jobs = lastOfEach(c.Jobs, objectIdentity)
	c.Volumes = lastOfEach(c.Volumes, objectIdentity)
	c.VolumeClaims = lastOfEach(c.VolumeClaims, objectIdentity)
	c.PDBs = lastOfEach(c.PDBs, objectIdentity)
	c.Claims = lastOfEach(c.Claims, objectIdentity)
	c.ClaimTemplates = lastOfEach(c.ClaimTemplates, objectIdentity)
	c.DaemonSets = lastOfEach(c.DaemonSets, objectIdentity)
	c.Workloads = lastOfEach(c.Workloads, workloadIdentity)
	c.Pending = lastOfEach(c.Pending, workloadIdentity)
	o.daemonSets = lastOfEach(o.daemonSets, objectIdentity)
	o.policies = lastOfEach(o.policies, treeIdentity)
	o.drivers = lastOfEach(o.drivers, treeIdentity)
	o.gpuClusters = lastOfEach(o.gpuClusters, treeIdentity)
	o.configMaps = lastOfEach(o.configMaps, func(m *configMap) identity { return identity{namespace: m.namespace, name: m.name} })
	o.quotas = lastOfEach(o.quotas, func(q site.Quota) identity { return identity{namespace: q.Namespace, name: q.Name} })
	o.located = lastOfEach(o.located, located.identity)
	o.releases = lastOfEach(o.releases, releaseIdentity)
	if len(c.Pods) < pods || len(c.Jobs) < jobs {
		o.dropOutdated()
	}
}

// dropOutdated forgets that a pod was pending or a Job was running, where a later dump shows that it no longer is.
func (o *objects) dropOutdated() {
	c := &o.cluster
	outdated := map[identity]bool{}
	for _, p := range c.Pods {
		outdated[identity{site.KindPod, p.Namespace, p.Name}] = p.Spec.NodeName != "" || p.Status.Phase != corev1.PodPending
	}
	for _, j := range c.Jobs {
		outdated[identity{site.KindJob, j.Namespace, j.Name}] = !makesPods(j)
	}
	isOutdated := func(w site.Workload) bool { return outdated[workloadIdentity(w)] }
	c.Pending = slices.DeleteFunc(slices.Clone(c.Pending), isOutdated)
	c.Workloads = slices.DeleteFunc(slices.Clone(c.Workloads), isOutdated)
}

// lastOfEach keeps the last item of each identity, and every item that has no
// name, in their order. It does not modify items.
func lastOfEach[T any](items []T, identify func(T) identity) []T {
	last := make(map[identity]int, len(items))
	for i, item := range items {
		last[identify(item)] = i
	}
	if len(last) == len(items) {
		return items
	}
	var kept []T
	for i, item := range items {
		if id := identify(item); id.name == "" || last[id] == i {
			kept = append(kept, item)
		}
	}
	return kept
}

func objectIdentity[T metav1.Object](object T) identity {
	return identity{namespace: object.GetNamespace(), name: object.GetName()}
}

func treeIdentity(doc *values.Value) identity { return identity{name: nameOf(doc)} }

func workloadIdentity(w site.Workload) identity { return identity{w.Kind, w.Namespace, w.Name} }

func (p located) identity() identity { return workloadIdentity(p.workload()) }

// releaseIdentity distinguishes the charts that one Application or HelmRelease installs.
func releaseIdentity(r *helm.Release) identity {
	chart := string(r.Chart) + " " + strings.Join(r.Under, ".")
	return identity{chart, r.Home + " " + r.Namespace, r.Object}
}
