// Package explain says why a value of a fleet is what it is: which layer set
// it, what that overrode, and whether a pool derives it or a profile locks it.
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
	// Key is as the user wrote it.
	Key string `json:"key"`
	// Groups are the clusters by their value, the most common first.
	Groups   []Group  `json:"groups"`
	Clusters []Answer `json:"clusters"`
}

// A Group is the clusters in which a key has one value.
type Group struct {
	Value    *values.Value `json:"value"`
	Clusters []string      `json:"clusters"`
}

// An Answer explains a key in one cluster.
type Answer struct {
	Cluster string `json:"name"`
	// Key is the whole path, as --set takes it.
	Key string `json:"key"`
	// Value is nil where the key has none.
	Value *values.Value `json:"value"`
	// Origins has one entry for a scalar or a list, and one for each of those below a map.
	Origins []Origin `json:"origins"`
}

// An Origin says where one value comes from.
type Origin struct {
	Key    string        `json:"key"`
	Value  *values.Value `json:"value"`
	Source Source        `json:"source"`
	diag.Pos
	// Reasons are those for a value that is derived or a profile's.
	Reasons []diag.Note `json:"reasons"`
	// LockedBy is the profile under which no layer may change it.
	LockedBy string `json:"lockedBy,omitempty"`
	// Overrode is what the layers below it say, the strongest first.
	Overrode []Earlier `json:"overrode"`
}

// Source is what decided a value.
type Source string

// The sources.
const (
	Layer        Source = "layer"
	Derived      Source = "derived"
	Profile      Source = "profile"
	Default      Source = "default"
	ChartDefault Source = "chart-default"
	// Removed is for a value that a layer took away, and Unset for one that none gave.
	Removed Source = "removed"
	Unset   Source = "unset"
)

// An Earlier is what one layer says of a key, or of a map above it.
type Earlier struct {
	diag.Pos
	Key   string        `json:"key"`
	Value *values.Value `json:"value"`
}

// Key explains a key in each of the clusters. It fails where none of them knows it.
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
			places[key] = len(groups)
			groups = append(groups, Group{Value: a.Value})
		}
		groups[i].Clusters = append(groups[i].Clusters, a.Cluster)
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(len(b.Clusters), len(a.Clusters)) })
	return groups
}

// fingerprint is the same for two maps that differ only in the order of their
// keys. It tells 1.1 from 1.10, as gpufleet's own settings do.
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
