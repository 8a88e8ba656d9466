// Package explain says where a value of a fleet comes from: which layer set it, which
// values it overrode, and whether a pool derives it or a profile locks it.
package explain

import (
	"cmp"
	"slices"
	"strconv"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Report explains one key in each cluster. Its JSON form is part of the command line's contract.
type Report struct {
	// Key is spelled as the user wrote it.
	Key string `json:"key"`
	// Groups has the clusters grouped by value, the most common value first.
	Groups   []Group  `json:"groups"`
	Clusters []Answer `json:"clusters"`
}

// A Group lists the clusters in which a key has the same value.
type Group struct {
	Value    *values.Value `json:"value"`
	Clusters []string      `json:"clusters"`
}

// An Answer explains a key in one cluster.
type Answer struct {
	Cluster string `json:"name"`
	// Key is the full path, in the syntax of --set.
	Key string `json:"key"`
	// Value is nil if the key has no value.
	Value *values.Value `json:"value"`
	// Origins has one entry for a scalar or a list. For a map it has one for each scalar or list below it.
	Origins []Origin `json:"origins"`
}

// An Origin says where one value comes from.
type Origin struct {
	Key    string        `json:"key"`
	Value  *values.Value `json:"value"`
	Source Source        `json:"source"`
	diag.Pos
	// Reasons explain a value that is derived or that comes from a profile.
	Reasons []diag.Note `json:"reasons"`
	// LockedBy names the profile that forbids layers to change the value, if any.
	LockedBy string `json:"lockedBy,omitempty"`
	// Overrode lists the values in the weaker layers, the strongest first.
	Overrode []LayerValue `json:"overrode"`
}

// Source is what decided a value.
type Source string

// The sources of a value.
const (
	Layer        Source = "layer"
	Derived      Source = "derived"
	Profile      Source = "profile"
	Default      Source = "default"
	ChartDefault Source = "chart-default"
	// Removed means that a layer deleted the value, and Unset that no layer set it.
	Removed Source = "removed"
	Unset   Source = "unset"
)

// An LayerValue is one layer's value for a key, or for a parent of that key.
type LayerValue struct {
	diag.Pos
	Key   string        `json:"key"`
	Value *values.Value `json:"value"`
}

// Key explains a key in each of the clusters. It fails if no cluster has the key.
func Key(key string, clusters []Cluster) (*Report, error) {
	report := &Report{Key: key}
	var best match
	for _, c := range clusters {
		t := newTrees(c)
		m := t.find(key)
		if m.betterThan(best) {
			best = m
		}
		report.Clusters = append(report.Clusters, t.answer(m))
	}
	if !best.whole() {
		return nil, best.miss(key)
	}
	for i, a := range report.Clusters {
		if a.Origins[0].Source == Unset {
			report.Clusters[i].Key = spell(best.path)
			a.Origins[0].Key = spell(best.path)
		}
	}
	report.Groups = group(report.Clusters)
	return report, nil
}

func group(answers []Answer) []Group {
	var groups []Group
	places := map[string]int{}
	for _, a := range answers {
		key := string(fingerprint(nil, a.Value))
		i, found := places[key]
		if !found {
			i = len(groups)
			places[key] = i
			groups = append(groups, Group{Value: a.Value})
		}
		groups[i].Clusters = append(groups[i].Clusters, a.Cluster)
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(len(b.Clusters), len(a.Clusters)) })
	return groups
}

// fingerprint appends an encoding of v that ignores the order of map keys.
// It distinguishes 1.1 from 1.10, as gpufleet's own settings do.
func fingerprint(b []byte, v *values.Value) []byte {
	b = append(b, byte(v.Kind()), '(')
	if on, isBool := v.Bool(); isBool {
		v = values.NewBool(v.Pos(), on)
	}
	b = strconv.AppendQuote(b, v.Text())
	for _, item := range v.Items() {
		b = fingerprint(b, item)
	}
	for _, f := range slices.SortedFunc(slices.Values(v.Fields()), func(x, y values.Field) int { return cmp.Compare(x.Key, y.Key) }) {
		b = fingerprint(strconv.AppendQuote(b, f.Key), f.Value)
	}
	return append(b, ')')
}
