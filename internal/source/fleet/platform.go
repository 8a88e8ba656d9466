package fleet

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// platform returns what the profile's cloud needs beyond the chart values that the profile owns.
func (p Profile) platform() distribution.Distribution {
	name, _, _ := strings.Cut(p.Selection, "=")
	return distribution.OfProfile(name)
}

// CriticalQuotaName is the name of the ResourceQuota that admits NVIDIA's pods where a platform limits critical pods.
const CriticalQuotaName = "gpufleet-critical-pods"

// criticalQuotas returns that ResourceQuota for each namespace of the releases.
func (c *Cluster) criticalQuotas(releases []*Release) []*values.Value {
	if !c.Profile.platform().LimitsCriticalPods {
		return nil
	}
	at := c.Profile.At
	scope := corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{{
		ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn,
		Values: []string{"system-node-critical", "system-cluster-critical"},
	}}}
	// Every GPU node runs several such pods, so a real limit would stop the cluster from growing.
	spec := values.NewMap(at, values.F("hard", textMap(at, string(corev1.ResourcePods), "1G")), values.F("scopeSelector", mustTree(at, scope)))
	var quotas []*values.Value
	for i, r := range releases {
		if i == 0 || r.Namespace != releases[i-1].Namespace {
			quotas = append(quotas, object(at, "v1", site.KindResourceQuota, r.Namespace, CriticalQuotaName, spec))
		}
	}
	return quotas
}

// deriveConfigSource keeps the container toolkit from breaking containerd's config, unless the user has chosen a source.
func (c *Cluster) deriveConfigSource(d *derivation) {
	const path = "toolkit.env"
	const name = nvidia.VarConfigSource
	source := c.Profile.platform().ConfigSource.Value
	runs := d.tree.At("toolkit.enabled").Text() != "false"
	chosen := d.hasVariable(path, name) || d.hasVariable(path, name+"S")
	if source != "" && runs && !chosen && d.release.ToolkitReadsConfigSource(d.tree.At("toolkit.version").Text()) {
		d.extend(path, textMap(c.Profile.At, "name", name, "value", source), "the profile is "+c.Profile.Selection+", where the toolkit would otherwise break containerd's config")
	}
}

// AddsConfigSource reports whether a render under that profile adds RUNTIME_CONFIG_SOURCE to these values of the operator.
func AddsConfigSource(selection string, release *nvidia.Release, given *values.Value) bool {
	d := &derivation{release: release, tree: given}
	(&Cluster{Profile: Profile{Selection: selection}}).deriveConfigSource(d)
	return len(d.reasons) > 0
}

// deriveControllerAffinity lets the ComputeDomain controller run on a managed cluster, which has no node of the control plane.
func (c *Cluster) deriveControllerAffinity(d *derivation) {

	const terms = "controller.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
	runs := d.tree.At(computeDomainsEnabled).Text() == "true"
	if !c.Profile.OfCloud() || !runs || d.release.Defaults().At(terms) == nil || d.decides(terms) {
		return
	}
	// A term that every node meets replaces the chart's. A null would be lost by some of the tools that carry values.
	anyNode := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{labelEquals(corev1.LabelOSStable, "linux")}}}
	d.suggest(terms, mustTree(c.Profile.At, anyNode), "this chart requires a node of the control plane, and the profile "+c.Profile.Selection+" has none")
}
