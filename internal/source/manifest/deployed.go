package manifest

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A File is one of the files that were given, with what was recognised in it.
type File struct {
	Path string
	*Input
}

// TakeForControllers removes and returns the objects that a controller may act on or look for, such as
// HelmReleases. An Input has their releases only once they have been reconciled and passed to AddDeployed.
func (in *Input) TakeForControllers() (proposed, dumped []*values.Value) {
	proposed = in.proposed.forControllers
	for _, object := range in.dump.forControllers {
		// A snapshot keeps no other post-renderer, and must give the same result as its dump.
		if !onlyDropsGPUResource(object.At("spec.postRenderers")) {
			object = object.Without("spec", "postRenderers")
		}
		dumped = append(dumped, object)
	}
	in.proposed.forControllers = nil
	in.dump.forControllers = nil
	return proposed, dumped
}

// AddDeployed adds what a root sends to the cluster or, if live is set, what the objects of the dump have installed.
func (in *Input) AddDeployed(part *repo.Part, live bool) error {
	if live {
		in.dump.releases = append(in.dump.releases, part.Releases...)
		return nil
	}
	in.proposed.releases = append(in.proposed.releases, part.Releases...)
	in.proposed.refusals = append(in.proposed.refusals, part.Refusals...)
	in.proposed.unsetRepositories = append(in.proposed.unsetRepositories, part.Unset...)
	for _, object := range part.Objects {
		if err := in.addDeployedObject(object); err != nil {
			return err
		}
	}
	in.proposed.forControllers = nil
	return nil
}

// addDeployedObject adds an object as one that is still to be applied, even if it was saved from a cluster.
func (in *Input) addDeployedObject(object *values.Value) error {
	return in.Add(object.Without("metadata", "uid").Without("metadata", "resourceVersion"))
}

// Components returns where the input proposes each of NVIDIA's components, as a release, a custom resource or a DaemonSet.
func (in *Input) Components() []site.Sighting {
	var found []site.Sighting
	add := func(chart site.Chart, pos diag.Pos) {
		found = append(found, site.Sighting{Chart: chart, Note: diag.Note{Pos: pos}})
	}
	for _, r := range in.proposed.releases {
		add(r.Chart, r.Pos)
	}
	for _, doc := range slices.Concat(in.proposed.policies, in.proposed.drivers, in.proposed.gpuClusters) {
		add(site.OperatorChart, doc.Pos())
	}
	for _, d := range in.proposed.daemonSets {
		if d.role == standalonePlugin {
			add(site.PluginChart, d.daemon().Pos)
		}
	}
	return found
}

// ReleaseFiles returns the files that the releases were read from.
func (in *Input) ReleaseFiles() []string {
	var files []string
	for _, r := range slices.Concat(in.proposed.releases, in.dump.releases) {
		files = append(files, r.Files...)
	}
	return files
}

// Configs returns the names of the proposed ConfigMaps that have a plugin or MIG config.
func (in *Input) Configs() []string {
	var names []string
	for _, c := range in.proposed.configMaps {
		if c.containsConfig() {
			names = append(names, c.name)
		}
	}
	return names
}

// NamedConfigs returns the names of the ConfigMaps from which the proposed releases and ClusterPolicies take their configs.
func (in *Input) NamedConfigs() []string {
	var names []string
	for _, r := range in.proposed.releases {
		names = append(names, repo.ConfigsNamedIn(r.Merge().All)...)
	}
	for _, policy := range in.proposed.policies {
		names = append(names, repo.ConfigsNamedIn(policy.Get("spec"))...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// AddUnseenLayer records that the bare values may have another layer, above or below them.
func (in *Input) AddUnseenLayer(why diag.Note, above bool) {
	for _, r := range in.proposed.releases {
		if r.Object == "" && above {
			r.Layers = append(r.Layers, helm.Layer{Missing: why})
		} else if r.Object == "" {
			r.Layers = slices.Insert(r.Layers, 0, helm.Layer{Missing: why})
		}
	}
}

// IfNothingOverrides returns the input as it is if no unseen layer overrides a proposed value, with those
// layers. It returns nil if there is no value that one could override.
func (in *Input) IfNothingOverrides() (*Input, []diag.Note) {
	if in.proposed.notOverridden {
		return nil, nil
	}
	var unseen []diag.Note
	for _, r := range in.proposed.releases {
		if merged := r.Merge(); !values.Equal(merged.All, merged.Certain) {
			unseen = append(unseen, merged.Missing...)
		}
	}
	if len(unseen) == 0 {
		return nil, nil
	}
	assumed := *in
	assumed.proposed.notOverridden = true
	return &assumed, unseen
}
