package manifest

import (
	"cmp"
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Sites returns the cluster as it is, and as it will be once the values and manifests are applied.
// observed is nil if there is no dump. If the input is only a dump, both are the same Site.
func (in *Input) Sites(name string) (observed, proposed *site.Site) {
	if in.HasDump() {
		observed = build(name, &in.dump, &objects{}, nil)
		observed.Groups = group(observed, nil, observed)
		if !in.Proposes() {
			in.addDemand(observed)
			in.addScalingAndQueues(observed, &in.proposed)
			return observed, observed
		}
		observed.Quotas = in.dump.quotas
		in.addScalingAndQueues(observed, &objects{})
	}
	proposed = build(name, &in.dump, &in.proposed, in.fleet)
	proposed.Groups = group(proposed, in.fleet, cmp.Or(observed, proposed))
	in.addDemand(proposed)
	in.addScalingAndQueues(proposed, &in.proposed)
	return observed, proposed
}

// BeforeRelabelling returns the cluster once the values and manifests are installed, but before any node has
// been given its pool's labels. The nodes come from before, which is a dump or an earlier render.
func (in *Input) BeforeRelabelling(before *site.Site) *site.Site {
	s := build(before.Name, &in.dump, &in.proposed, in.fleet)
	s.Groups = group(s, before.Fleet, before)
	return s
}

// A builder builds a Site by applying the proposed objects on top of the dump's.
type builder struct {
	site           *site.Site
	dump, proposed *objects
	// configMaps and classes start as all that were given, with proposed ConfigMaps
	// first. The builder removes the ones that a chart's values replace.
	configMaps []*configMap
	classes    []site.DeviceClass
	used       map[*configMap]bool
}

func build(name string, dump, proposed *objects, fleet *site.Fleet) *site.Site {
	s := &site.Site{Name: name, Fleet: fleet, Cluster: dump.cluster, Unchanged: fleet == nil && !proposed.hasStack()}
	s.Cluster.AutoscalerStatus = dump.autoscalerStatus()
	s.FailedInstalls = failedInstalls(slices.Concat(dump.releases, proposed.releases))
	b := &builder{
		site: s, dump: dump, proposed: proposed, used: map[*configMap]bool{},
		configMaps: slices.Concat(proposed.configMaps, dump.configMaps),
		classes:    slices.DeleteFunc(slices.Clone(dump.classes), func(c site.DeviceClass) bool { return c.Ours && fleet != nil }),
	}
	for _, d := range b.daemons(discovery) {
		s.Discovery = append(s.Discovery, d.daemon())
	}
	for _, d := range b.daemons(installer) {
		s.Installers = append(s.Installers, d.daemon())
	}
	b.operator()
	b.plugins()
	b.dra()
	b.unusedConfigs()
	s.DeviceClasses = lastByName(append(b.classes, proposed.classes...), func(c site.DeviceClass) string { return c.Name })
	s.Nodes = b.nodes()
	return s
}

// releases returns the proposed releases of a chart. If there are none, it returns those
// in the dump, unless installed says that the dump has the installed objects themselves.
func (b *builder) releases(chart site.Chart, installed bool) []*helm.Release {
	others := func(r *helm.Release) bool { return r.Chart != chart }
	releases := slices.DeleteFunc(slices.Clone(b.proposed.releases), others)
	if len(releases) == 0 && !installed {
		return slices.DeleteFunc(slices.Clone(b.dump.releases), others)
	}
	return releases
}

func (b *builder) release(chart site.Chart, installed bool) *resolved {
	r := b.resolve(chart, b.releases(chart, installed))
	if r != nil && b.site.Fleet != nil {
		r.Install = overlay(site.Install{Version: b.site.Fleet.Versions[chart]}, r.Install)
	}
	if r != nil {
		r.Install = r.SplitVersion()
	}
	return r
}

// addConflict records two installs of a chart that cannot coexist.
func (b *builder) addConflict(chart site.Chart, first, second diag.Note) {
	b.site.Conflicts = append(b.site.Conflicts, site.Conflict{Chart: chart, First: first, Second: second})
}

// nodes returns the nodes, each with its ResourceSlices.
func (b *builder) nodes() []*site.Node {
	byNode := map[string][]*resourcev1.ResourceSlice{}
	for _, s := range lastByName(b.dump.slices, func(s *resourcev1.ResourceSlice) string { return s.Name + "/" + s.Spec.Pool.Name }) {
		if s.Spec.NodeName != nil {
			byNode[*s.Spec.NodeName] = append(byNode[*s.Spec.NodeName], s)
		}
	}
	nodes := lastByName(b.dump.nodes, func(n *site.Node) string { return n.Name })
	for i, n := range nodes {
		withSlices := *n
		withSlices.ResourceSlices = byNode[n.Name]
		nodes[i] = &withSlices
	}
	return nodes
}

// lastByName returns the last item of each name, sorted by name.
func lastByName[T any](items []T, name func(T) string) []T {
	byName := make(map[string]T, len(items))
	for _, item := range items {
		byName[name(item)] = item
	}
	kept := make([]T, 0, len(byName))
	for _, key := range slices.Sorted(maps.Keys(byName)) {
		kept = append(kept, byName[key])
	}
	return kept
}
