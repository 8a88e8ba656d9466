// Package change works out what installing a render would do to a cluster, apart from
// moving its nodes: what differs from what is installed, and what that restarts.
package change

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Diff is how a render differs from what is installed. Its JSON form is part of the command line's contract.
type Diff struct {
	Differences []Difference `json:"changes,omitzero"`
	// Pruned is what a render keeps until --narrow, as nodes may still use it.
	Pruned []Difference `json:"pruned,omitzero"`
	// PruneOutdatesDriver is set if pruning changes the driver's pod, so that the nodes need another apply.
	PruneOutdatesDriver bool  `json:"pruneOutdatesDriver"`
	Gaps                []Gap `json:"notCompared,omitzero"`
}

// NoDiff returns an empty Diff, in whose JSON no list is null.
func NoDiff() Diff { return Diff{Differences: []Difference{}, Pruned: []Difference{}, Gaps: []Gap{}} }

// A Kind is a kind of thing that a render installs.
type Kind string

// The kinds, in the order in which a Diff lists them.
const (
	KindChart        Kind = "chart"
	KindValue        Kind = "value"
	KindPluginConfig Kind = "plugin-config"
	KindMIGConfig    Kind = "mig-config"
	KindClass        Kind = "class"
	KindQuota        Kind = "quota"
	// KindController is gpufleet controller with its fleet. Before and After are their revisions.
	KindController Kind = "controller"
	// KindSetting is a key of the fleet that only a GitOps controller's objects show. Only a comparison of two fleets has it.
	KindSetting Kind = "setting"
)

// A Difference is one thing that is installed otherwise than it is rendered. It contains no credential.
type Difference struct {
	Kind Kind `json:"kind"`
	// Name is a chart, a config's key, a DeviceClass, or a quota's namespace, which has the quota's name added unless that is gpufleet.
	Name string `json:"name"`
	// Key is the path of a chart's value, the field of a DeviceClass, or the resource of a quota.
	Key string `json:"key,omitempty"`
	// Before and After are empty where the thing is absent.
	Before string `json:"before"`
	After  string `json:"after"`
	// ByDefault is set for a value that differs only because the two releases have different defaults.
	ByDefault bool `json:"byDefault,omitempty"`
	// Used is what a quota's namespace has of the resource, if that is known. OverQuota is set if it exceeds After.
	Used      *int `json:"used,omitempty"`
	OverQuota bool `json:"overQuota,omitempty"`

	// Pos is the line of the fleet that decides After, if there is one.
	Pos diag.Pos `json:"-"`
}

// Subject names the thing that differs, as in "quota ml requests.nvidia.com/gpu".
func (d Difference) Subject() string {
	noun := map[Kind]string{KindPluginConfig: "plugin config", KindMIGConfig: "MIG config", KindClass: "DeviceClass"}[d.Kind]
	subject := cmp.Or(noun, string(d.Kind)) + " " + d.Name
	if d.Kind == KindValue && d.Name == string(site.OperatorChart) {
		subject = string(d.Kind)
	}
	if d.Key != "" {
		subject += " " + d.Key
	}
	return subject
}

// Sentence says how a cluster differs from its fleet in this thing.
func (d Difference) Sentence() string {
	isConfig := d.Kind == KindPluginConfig || d.Kind == KindMIGConfig
	switch {
	case d.Before == "" && d.Key == "":
		return d.Subject() + " is not installed"
	case d.After == "" && d.Key == "":
		return d.Subject() + " is not in the fleet"
	case d.Kind == KindController:
		return d.Subject() + " was installed from another version of the fleet"
	case isConfig:
		return d.Subject() + " has other content than in the fleet"
	}
	return fmt.Sprintf("%s is %s, and in the fleet %s", d.Subject(), cmp.Or(Short(d.Before), "unset"), cmp.Or(Short(d.After), "unset"))
}

// Short cuts a Difference's Before or After to what fits in a line.
func Short(text string) string {
	const longest = 160
	if runes := []rune(text); len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return text
}

// A Gap is something that the render has and that the input does not show.
type Gap struct {
	Message string `json:"message"`
	// Whole is set if it is a whole chart or kind of object. The cluster is then not known to match.
	Whole bool `json:"whole"`
}

// Incomplete reports whether a whole chart or kind of object could not be compared.
func (d Diff) Incomplete() bool {
	return slices.ContainsFunc(d.Gaps, func(g Gap) bool { return g.Whole })
}

// Of returns the differences of some kinds.
func (d Diff) Of(kinds ...Kind) []Difference {
	return slices.DeleteFunc(slices.Clone(d.Differences), func(x Difference) bool { return !slices.Contains(kinds, x.Kind) })
}

// A Side is what is installed: a cluster, or the render of an earlier fleet.
type Side struct {
	*site.Site
	// Declared are the releases according to the cluster's Argo CD and Flux objects.
	Declared []*site.Release
}

// isRender reports whether the side is a fleet's, and so has every value as it was written.
func (s Side) isRender() bool { return s.Fleet != nil }

func (s Side) hasAll(kind string) bool { return s.isRender() || s.HasAll(kind) }

// Compare returns how a render differs from what is installed. rendered is the Site of the render alone.
func Compare(installed Side, rendered *site.Site) Diff {
	c := &comparison{installed: installed, rendered: rendered, Diff: NoDiff()}
	c.chart(site.OperatorChart)
	c.chart(site.DRAChart)
	c.configs()
	c.classes()
	c.quotas()
	order := []Kind{KindChart, KindValue, KindPluginConfig, KindMIGConfig, KindClass, KindQuota}
	slices.SortStableFunc(c.Differences, func(a, b Difference) int { return slices.Index(order, a.Kind) - slices.Index(order, b.Kind) })
	return c.Diff
}

type comparison struct {
	Diff
	installed Side
	rendered  *site.Site
}

func (c *comparison) add(d Difference) { c.Differences = append(c.Differences, d) }

func (c *comparison) gapf(whole bool, format string, args ...any) {
	c.Gaps = append(c.Gaps, Gap{Message: fmt.Sprintf(format, args...), Whole: whole})
}

// lacks says why a kind of object is unknown.
func (c *comparison) lacks(kind string) string {
	if c.installed.Cluster.Live {
		return "the cluster would not list any " + kind
	}
	return "the dump lists no " + kind
}
