package rancher

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// maxClusters limits the kinds of cluster that targets and customizations tell apart.
const maxClusters = 500

// A target is what a cluster must be like. It is an entry of targets or of targetCustomizations.
type target struct {
	written *values.Value
	// workspace is the namespace of the object that has the target, if that is known.
	workspace               string
	name, group             string
	selector, groupSelector labels.Selector
}

func newTarget(written *values.Value, workspace string) target {
	t := target{written: written, workspace: workspace, name: written.Get("clusterName").Text(), group: written.Get("clusterGroup").Text()}
	if v := written.Get("clusterSelector"); v.IsSet() {
		t.selector = repo.Selector(v)
	}
	if v := written.Get("clusterGroupSelector"); v.IsSet() {
		t.groupSelector = repo.Selector(v)
	}
	return t
}

// criteria words what the target asks for. It is empty if that is nothing.
func (t target) criteria() string {
	var parts []string
	if t.name != "" {
		parts = append(parts, t.name)
	}
	if t.group != "" {
		parts = append(parts, "group "+t.group)
	}
	if t.selector != nil {
		parts = append(parts, cmp.Or(t.selector.String(), "all clusters"))
	}
	if t.groupSelector != nil {
		parts = append(parts, "group "+cmp.Or(t.groupSelector.String(), "of any kind"))
	}
	return strings.Join(parts, ", ")
}

func (t target) title() string { return cmp.Or(t.written.Get("name").Text(), t.criteria()) }

// matches reports whether a cluster is as the target asks. As in Fleet, one that asks for nothing matches none.
func (t target) matches(c cluster) bool {
	switch {
	case t.name == "" && t.group == "" && t.selector == nil && t.groupSelector == nil:
		return false
	case t.workspace != "" && c.workspace != "" && t.workspace != c.workspace:
		return false
	case t.name != "" && t.name != c.name, t.group != "" && !slices.Contains(c.groups, t.group):
		return false
	}
	return (t.selector == nil || t.selector.Matches(c.labels)) && (t.groupSelector == nil || t.groupSelector.Matches(c.groupLabels))
}

// A cluster stands for all those that meet some targets, and no others than they must. No file says which clusters there are.
type cluster struct {
	// title is what the report calls it.
	title               string
	workspace, name     string
	groups              []string
	labels, groupLabels labels.Set
	// meets are the targets that it was made for.
	meets []target
}

// meeting returns the cluster changed to meet one more target, and whether it still meets the others.
func (c cluster) meeting(t target) (cluster, bool) {
	c.workspace = cmp.Or(c.workspace, t.workspace)
	c.name = cmp.Or(c.name, t.name)
	c.meets = append(slices.Clone(c.meets), t)
	if t.group != "" {
		c.groups = append(slices.Clone(c.groups), t.group)
	}
	c.labels = satisfying(c.labels, t.selector)
	c.groupLabels = satisfying(c.groupLabels, t.groupSelector)
	return c, !slices.ContainsFunc(c.meets, func(t target) bool { return !t.matches(c) })
}

// satisfying returns labels with those added that a selector needs.
func satisfying(set labels.Set, selector labels.Selector) labels.Set {
	if selector == nil {
		return set
	}
	grown := labels.Set{}
	maps.Copy(grown, set)
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Matches(grown) || r.Operator() == selection.NotIn || r.Operator() == selection.DoesNotExist {
			continue
		}
		// Of several values, the first is the likeliest to have a customization of its own.
		grown[r.Key()] = ""
		for _, value := range r.ValuesUnsorted() {
			grown[r.Key()] = value
		}
	}
	return grown
}

// knownLabels returns the labels that every such cluster has.
func (c cluster) knownLabels() *values.Value {
	var known *values.Value
	for _, t := range c.meets {
		known = values.Merge(known, t.written.At("clusterSelector.matchLabels"))
	}
	return known
}

func customizationsOf(options *values.Value) []*values.Value {
	return slices.Concat(options.Get("targets").Items(), options.Get("targetCustomizations").Items())
}

// targetsOf returns the targets of a GitRepo or a HelmOp, or else those that a bundle's options put in their place.
func targetsOf(owner, options *values.Value) []target {
	workspace := repo.RefOf(owner).Namespace
	written := options.Get("overrideTargets").Items()
	if len(written) == 0 {
		written = owner.At("spec.targets").Items()
	}
	if len(written) == 0 && owner != nil {
		written = []*values.Value{values.Nest([]string{"clusterGroup"}, values.NewString(owner.Pos(), "default"))}
	}
	var targets []target
	for _, v := range written {
		targets = append(targets, newTarget(v, workspace))
	}
	return targets
}

// siblings are the targets and the customizations of the bundles that may share clusters.
type siblings struct{ targets, customizations []target }

type siblingsKey string

// siblingsOf returns those of a file. Bundles in folders such as clusters/a and clusters/b share none.
func siblingsOf(r *repo.Repo, file string) siblings {
	return repo.Memo(r, siblingsKey(r.ClusterFolder(file)), func() siblings {
		var s siblings
		for _, gitRepo := range gitRepos(r) {
			if path := gitRepo.Pos().File; r.Relevant(path) {
				s.targets = append(s.targets, targetsOf(gitRepo, nil)...)
			}
		}
		for _, path := range roots(r) {
			if r.InRivalFolders(path, file) {
				continue
			}
			options, _ := optionsIn(r, path) // The bundle itself reports why it does not parse.
			s.targets = append(s.targets, targetsOf(nil, options)...)
			for _, v := range customizationsOf(options) {
				s.customizations = append(s.customizations, newTarget(v, ""))
			}
		}
		return s
	})
}

// clusters returns the clusters of a bundle: for each target, one for each customization of any
// sibling, and one for none. Siblings thus come to the same clusters, under the same titles.
func (b bundle) clusters(r *repo.Repo) ([]cluster, error) {
	s := siblingsOf(r, b.file)
	own := targetsOf(b.owner, b.options)
	customizations := slices.Clone(s.customizations)
	for _, v := range customizationsOf(b.options) {
		customizations = append(customizations, newTarget(v, ""))
	}
	bases := []cluster{{}}
	if len(own) > 0 {
		bases = refine(cluster{}, slices.Concat(s.targets, own))
	}
	var all []cluster
	for _, base := range bases {
		refined := refine(base, customizations)
		// A customization that asks for what a target does tells no cluster apart.
		refined = slices.DeleteFunc(refined, func(c cluster) bool { return len(own) > 0 && hasLike(bases, c) || hasLike(all, c) })
		if base.title == "" && len(refined) > 0 {
			base.title = "other clusters"
		}
		for _, c := range refined {
			if len(bases) > 1 {
				c.title = base.title + "/" + c.title
			}
			all = append(all, c)
		}
		if !hasLike(refined, base) {
			all = append(all, base)
		}
		if len(all) > maxClusters {
			return nil, fmt.Errorf("the targets and their customizations are over the limit of %d kinds of cluster", maxClusters)
		}
	}
	return slices.DeleteFunc(all, func(c cluster) bool { return len(own) > 0 && !isDeployed(own, c) }), nil
}

func hasLike(clusters []cluster, c cluster) bool {
	return slices.ContainsFunc(clusters, func(other cluster) bool { return isSame(c, other) })
}

func isSame(a, b cluster) bool {
	sameGroups := !slices.ContainsFunc(a.groups, func(group string) bool { return !slices.Contains(b.groups, group) }) &&
		!slices.ContainsFunc(b.groups, func(group string) bool { return !slices.Contains(a.groups, group) })
	return a.workspace == b.workspace && a.name == b.name && sameGroups && maps.Equal(a.labels, b.labels) && maps.Equal(a.groupLabels, b.groupLabels)
}

// refine returns a cluster like base for each of the targets, up to the limit. Targets that have one title or ask for the same share one.
func refine(base cluster, targets []target) []cluster {
	var clusters []cluster
	for _, t := range targets {
		c, isPossible := base.meeting(t)
		if !isPossible || len(clusters) > maxClusters || hasLike(clusters, c) {
			continue
		}
		c.title = t.title()
		if i := slices.IndexFunc(clusters, func(other cluster) bool { return other.title == c.title }); i >= 0 {
			if both, isPossible := clusters[i].meeting(t); isPossible && both.meets[len(both.meets)-2].written.Pos().File != t.written.Pos().File {
				clusters[i] = both
				continue
			}
			c.title += " (" + strings.TrimSuffix(t.criteria()+" in "+t.workspace, " in ") + ")"
		}
		clusters = append(clusters, c)
	}
	return clusters
}

// isDeployed reports whether the first target that matches a cluster deploys there.
func isDeployed(targets []target, c cluster) bool {
	i := slices.IndexFunc(targets, func(t target) bool { return t.matches(c) })
	return i >= 0 && !isTrue(targets[i].written.Get("doNotDeploy"))
}

func isTrue(v *values.Value) bool {
	holds, _ := v.Bool()
	return holds
}
