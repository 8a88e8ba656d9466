package check

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// A gpuFlavor is a ResourceFlavor that has quota for GPUs, with the nodes that its labels select.
type gpuFlavor struct {
	*site.Flavor
	quotas   []gpuQuota
	supplies []fit.Supply
	// getsTolerations is set if a pod tolerates the taint that is named after its resource.
	getsTolerations bool
}

// A gpuQuota is the sum of a flavor's nominal quotas for one resource.
type gpuQuota struct {
	resource string
	// classes are the DeviceClasses that Kueue counts as the resource.
	classes []string
	total   int64
	notes   []diag.Note
	// owner has the first of the quotas, or the first that is a manifest's. checked is set if an AdmissionCheck may bring nodes.
	owner   site.QueueObject
	checked bool
}

// units returns how much of the resource one node has.
func (q gpuQuota) units(s fit.Supply) int64 {
	var byClass int64
	for _, class := range q.classes {
		byClass += s.Classes[class]
	}
	return max(s.Resources[q.resource], byClass)
}

// gpuFlavors returns the flavors on which a ClusterQueue or a Cohort has quota for GPUs, and caches the result.
func (s *Subject) gpuFlavors() []*gpuFlavor {
	k := s.Site.Queues.Kueue
	if k == nil || !s.describesNodes() && s.Site.Operator == nil && len(s.Site.Plugins) == 0 {
		return nil
	}
	if s.Use.flavors != nil {
		return s.Use.flavors
	}
	cluster := fit.New(s.Allocation)
	byName := map[string]*gpuFlavor{}
	add := func(owner site.QueueObject, groups []site.ResourceGroup, checked bool) {
		for _, g := range groups {
			for _, f := range g.Flavors {
				flavor := k.Flavors.ByName[f.Flavor]
				for _, name := range g.Covered {
					classes, isGPU := countsGPUs(name, k.Config, cluster)
					if flavor == nil || !isGPU || f.Resources[name].Nominal == 0 {
						continue
					}
					if byName[f.Flavor] == nil {
						byName[f.Flavor] = &gpuFlavor{Flavor: flavor, supplies: cluster.Supplies(flavor.Labels), getsTolerations: cluster.AddsTolerations()}
					}
					byName[f.Flavor].add(gpuQuota{resource: name, classes: classes, owner: owner, checked: checked}, f.Resources[name])
				}
			}
		}
	}
	for _, q := range sortedValues(k.ClusterQueues.ByName) {
		add(q.QueueObject, q.Groups, len(q.Checks) > 0)
	}
	for _, c := range sortedValues(k.Cohorts.ByName) {
		add(c.QueueObject, c.Groups, false)
	}
	s.Use.flavors = sortedValues(byName)
	return s.Use.flavors
}

func (f *gpuFlavor) add(of gpuQuota, quota *site.QueueQuota) {
	i := slices.IndexFunc(f.quotas, func(q gpuQuota) bool { return q.resource == of.resource })
	if i < 0 {
		i = len(f.quotas)
		f.quotas = append(f.quotas, of)
	}
	q := &f.quotas[i]
	q.total = min(q.total+quota.Nominal, site.Unbounded)
	q.checked = q.checked || of.checked
	if q.owner.Live && !of.owner.Live {
		q.owner = of.owner
	}
	const cited = 4
	if len(q.notes) < cited {
		q.notes = append(q.notes, diag.Notef(quota.Pos, "%s has a nominalQuota of %d", of.owner, quota.Nominal))
	}
}

// countsGPUs reports whether a covered resource is a number of NVIDIA's devices, and returns the DeviceClasses that count as it. config may be nil.
func countsGPUs(name string, config *site.KueueConfig, cluster *fit.Cluster) (classes []string, isGPU bool) {
	if config == nil {
		return nil, cluster.IsGPUResource(name)
	}
	for _, t := range config.Transformations {
		if _, derived := t.Outputs[corev1.ResourceName(name)]; derived {
			return nil, false
		}
	}
	for class, m := range config.Mappings {
		if m.Resource != name {
			continue
		}
		if m.HasSources || !cluster.IsGPUClass(class) {
			return nil, false
		}
		classes = append(classes, class)
	}
	return classes, len(classes) > 0 || cluster.IsGPUResource(name)
}

// onCloud reports whether the cluster may have node groups that grow, or that are at zero, without the input showing it.
func (s *Subject) onCloud() bool {
	return slices.ContainsFunc(cloud.Providers, func(p cloud.Provider) bool { return slices.ContainsFunc(s.Site.Nodes, p.Runs) })
}

func unservedQuota(s *Subject, report Reporter) {
	flavors := s.gpuFlavors()
	if len(flavors) == 0 {
		return
	}
	mayGrow := s.onCloud()
	// A fleet declares every pool, but on a cloud it does not know every label of the nodes to come.
	showsPools := s.Site.Fleet != nil || s.Site.HasAll(site.KindNode) && !mayGrow
	for _, f := range flavors {
		if len(f.supplies) == 0 {
			s.reportNoNodes(f, showsPools && (!mayGrow || onlyGPULabels(f.Labels)), report)
			continue
		}
		if slices.ContainsFunc(f.supplies, func(supply fit.Supply) bool { return !supply.Complete }) {
			continue
		}
		for _, q := range f.quotas {
			if q.checked {
				continue
			}
			var most int64
			advertised := false
			grows := mayGrow
			for _, supply := range f.supplies {
				units := q.units(supply)
				most += units * int64(len(supply.Nodes))
				advertised = advertised || units > 0
				grows = grows || units > 0 && supply.Grows
			}
			switch {
			case !advertised:
				s.reportUnadvertised(f, q, showsPools, report)
			case q.total > most && !grows && showsPools:
				report.Citing(q.notes...).Fixf("lower the quota to %d in all", most).
					Warnf("%s has quota for %d of %s, and its nodes have only %d", f, q.total, q.resource, most)
			}
		}
	}
}

func onlyGPULabels(selector map[string]string) bool {
	for key := range selector {
		if !strings.HasPrefix(key, "nvidia.com/") && !strings.HasPrefix(key, "gpufleet.dev/") {
			return false
		}
	}
	return true
}

const unlessEmptyGroup = ", unless a node group at zero does: a fleet or the cloud's file would tell"

func (s *Subject) reportNoNodes(f *gpuFlavor, proven bool, report Reporter) {
	i := slices.IndexFunc(f.quotas, func(q gpuQuota) bool { return !q.checked })
	if i < 0 {
		return
	}
	q := f.quotas[i]
	owner := q.owner
	owner.Live = owner.Live && f.Live
	missing := "the cluster has no GPU node"
	var notes []diag.Note
	if len(f.Labels) > 0 {
		missing = "no GPU node has its labels " + labels.Set(f.Labels).String()
		notes = append(notes, diag.Notef(f.LabelsPos, "nodeLabels of %s", f))
	}
	if !proven {
		missing += unlessEmptyGroup
	}
	report.Citing(append(notes, q.notes...)...).Reportf(s.queueSeverity(proven, owner), "%s has quota for %s, and %s", f, q.resource, missing)
}

func (s *Subject) reportUnadvertised(f *gpuFlavor, q gpuQuota, showsPools bool, report Reporter) {
	instead := "no GPUs"
	if names := f.advertised(); len(names) > 0 {
		instead = "only " + diag.List(names)
	} else if slices.ContainsFunc(f.supplies, func(supply fit.Supply) bool { return len(supply.Classes) > 0 }) {
		instead = "GPUs only to claims"
	}
	// A Configuration can count other resources or claims under any name, and only that of a MIG profile would make no sense.
	named := s.Site.Queues.Kueue.Config != nil || strings.HasPrefix(q.resource, gpu.MIGResource(""))
	doubt := ""
	if !named {
		doubt = ". Kueue's Configuration, which was not given, may count others as that"
	} else if !showsPools {
		doubt = ". A node group at zero may have it: a fleet or the cloud's file would tell"
	}
	report.Citing(q.notes...).Reportf(s.queueSeverity(named && showsPools, q.owner), "%s has quota for %s, and its nodes offer %s%s", f, q.resource, instead, doubt)
}

// advertised returns the resources of a flavor's nodes.
func (f *gpuFlavor) advertised() []string {
	var names []string
	for _, supply := range f.supplies {
		names = slices.AppendSeq(names, maps.Keys(supply.Resources))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// uncoveredResources looks only at the nodes of a flavor with quota for GPUs, since other pools may be used without Kueue.
func uncoveredResources(s *Subject, report Reporter) {
	flavors := s.gpuFlavors()
	if len(flavors) == 0 {
		return
	}
	k := s.Site.Queues.Kueue
	covered := map[string]bool{}
	for _, q := range k.ClusterQueues.ByName {
		for _, g := range q.Groups {
			for _, name := range g.Covered {
				covered[name] = true
			}
		}
	}
	queues := "no ClusterQueue"
	if !k.ClusterQueues.Whole {
		queues = "none of the given ClusterQueues"
	}
	for _, f := range flavors {
		for _, supply := range f.supplies {
			for _, name := range slices.Sorted(maps.Keys(supply.Resources)) {
				if supply.Certain && !covered[name] && !s.countedOtherwise(name, covered) {
					report.At(f.Pos).OnNodes(supply.Nodes...).Warnf("%s covers %s, which the nodes of %s advertise", queues, name, f)
				}
			}
		}
	}
}

// countedOtherwise reports whether Kueue's Configuration admits a request for a resource that no queue covers.
func (s *Subject) countedOtherwise(name string, covered map[string]bool) bool {
	config := s.Site.Queues.Kueue.Config
	if config == nil {
		return false
	}
	isMapped := func(class site.DeviceClass) bool {
		return class.Resource.Value == name && covered[config.Mappings[class.Name].Resource]
	}
	return config.IgnoresUndeclared || queue.Excludes(config, name) || config.Transformations[name].Replaces || slices.ContainsFunc(s.Site.DeviceClasses, isMapped)
}

// unlistedTaints reports a flavor if every node that serves its quota has a taint of which Kueue knows nothing.
func unlistedTaints(s *Subject, report Reporter) {
	for _, f := range s.gpuFlavors() {
		var first []corev1.Taint
		var nodes []string
		for _, supply := range f.supplies {
			if supply.Complete && !slices.ContainsFunc(f.quotas, func(q gpuQuota) bool { return q.units(supply) > 0 }) {
				continue
			}
			taints := f.unlisted(supply.Taints)
			if len(taints) == 0 {
				first = nil
				break
			}
			if first == nil {
				first = taints
			}
			if slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&first[0]) }) {
				nodes = append(nodes, supply.Nodes...)
			}
		}
		if first != nil {
			report.At(f.Pos).OnNodes(nodes...).Warnf("%s neither lists nor tolerates the taint %s of its nodes", f, first[0].ToString())
		}
	}
}

func (f *gpuFlavor) unlisted(taints []corev1.Taint) []corev1.Taint {
	added := site.Placement{Tolerations: site.Fact[[]corev1.Toleration]{Value: f.Tolerations, Known: true}}
	return slices.DeleteFunc(added.Untolerated(taints), func(t corev1.Taint) bool {
		isListed := func(listed corev1.Taint) bool { return listed.MatchTaint(&t) && listed.Value == t.Value }
		isResource := func(q gpuQuota) bool { return q.resource == t.Key }
		return slices.ContainsFunc(f.Taints, isListed) || f.getsTolerations && t.Effect == corev1.TaintEffectNoSchedule && slices.ContainsFunc(f.quotas, isResource)
	})
}
