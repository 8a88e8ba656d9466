// Package manifest turns documents into Sites. It recognises each document by
// its content: chart values, the GitOps objects that carry them, NVIDIA's
// config files and custom resources, and the objects of a cluster dump.
package manifest

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// Input gathers the documents that describe one cluster.
type Input struct {
	// Walked is set for a file that was found in a directory and not named by
	// the user. More evidence is then needed to take it for chart values.
	Walked bool

	// Incomplete says why the input may not be what a cluster gets, if there is a reason.
	Incomplete diag.Note

	// Measurements are the readings of a snapshot, a live cluster and the clouds' files.
	Measurements snapshot.Measurements
	isSnapshot   bool

	// Workflows are OSMO's, and Rules the documents that hold its admission rules.
	Workflows []*osmo.Workflow
	Rules     []*values.Value

	// dump is what exists, and loose what is proposed.
	dump, proposed objects
	fleet          *site.Fleet

	// items are those of the list that is being read.
	items    objects
	kindless []*values.Value
	listed   int

	// pages has, by kind, a list that goes on in another page.
	pages map[string]diag.Pos
	blank bool
}

// AddItem takes an item of a list whose envelope is still to come.
func (in *Input) AddItem(item *values.Value) error {
	in.listed++
	if err := checkExponents(item, false); err != nil {
		return err
	}
	if item.Get("kind") == nil {
		// The API server leaves the kind off the items of a NodeList.
		if item.Get("metadata", "name") != nil {
			in.kindless = append(in.kindless, item)
		}
		return nil
	}
	return in.items.add(item, true)
}

// Add takes a whole document, or the envelope of the items before it.
func (in *Input) Add(doc *values.Value) error {
	kind := doc.Get("kind").Text()
	switch {
	case doc.Kind() == values.List:
		return in.addList(doc.Items(), "List")
	case kind == snapshot.Kind:
		return in.addSnapshot(doc)
	case kind == "" && doc.Get("apiVersion").Text() == "v1" && doc.Get("items").Kind() == values.List:
		// Unlike JSON, YAML that is cut short is mostly still valid.
		return diag.Errorf(doc.Pos(), "the list has no kind, which kubectl writes last: the file is truncated")
	case strings.HasSuffix(kind, "List") && doc.Get("metadata", "continue").Text() != "":
		return in.addPage(doc)
	case doc.Kind() == values.Null || doc.Kind() == values.Map && len(doc.Fields()) == 0:
		in.blank = true
		return nil
	case strings.HasSuffix(kind, "List") || doc.Get("items").Kind() == values.List:
		return in.addList(doc.Get("items").Items(), kind)
	case strings.HasPrefix(doc.Get("apiVersion").Text(), "gpufleet.dev/"):
		return in.addDeclaration(doc)
	case (kind == "" && doc.Get("gpu") == nil || kind == site.KindConfigMap) && osmo.IsConfig(doc):
		in.Rules = append(in.Rules, doc)
		return nil
	case doc.Get("apiVersion") == nil && kind == "":
		in.proposed.addBare(doc.Without(HelmHeading), in.Walked)
		return nil
	case strings.HasPrefix(doc.Get("apiVersion").Text(), acmGroup) && !CameFromServer(doc):
		return in.addWrapped(doc)
	}
	return in.addObject(doc)
}

func (in *Input) addObject(doc *values.Value) error {
	if err := checkExponents(doc, false); err != nil {
		return err
	}
	if CameFromServer(doc) {
		return in.dump.add(doc, true)
	}
	stack := len(in.proposed.daemonSets)
	if err := in.proposed.add(doc, false); err != nil || len(in.proposed.daemonSets) > stack {
		return err
	}
	return in.proposed.submit(doc, in.Walked)
}

// Flush ends a file. The items of a JSON array have no envelope.
func (in *Input) Flush() error { return in.addList(nil, "List") }

func (in *Input) addSnapshot(doc *values.Value) error {
	switch err := snapshot.CheckVersion(doc.Get("apiVersion").Text()); {
	case errors.Is(err, snapshot.ErrForeign):
		return nil
	case err != nil:
		return &diag.InputError{Pos: doc.Locate("apiVersion"), Err: err}
	}
	var measurements snapshot.Measurements
	if err := doc.Get("measurements").Into(&measurements); err != nil {
		return err
	}
	in.AddMeasurements(measurements)
	in.isSnapshot = in.isSnapshot || !measurements.OnlyHosts()
	for _, item := range doc.Get("objects").Items() {
		if err := in.AddItem(item); err != nil {
			return err
		}
	}
	var count int
	if err := doc.Get("objectCount").Into(&count); err != nil {
		return err
	}
	if in.listed < count {
		return diag.Errorf(doc.Locate("objectCount"), "the snapshot has %d of its %d objects: the file is truncated. If you removed some, remove objectCount too", in.listed, count)
	}
	// A snapshot that says which kinds it read whole is taken at its word.
	if whole := doc.Get("kinds"); whole.Kind() == values.List {
		in.items.kinds = map[string]bool{}
		in.items.onlyNamed = true
		for _, kind := range whole.Items() {
			in.items.kinds[kind.Text()] = true
		}
	}
	return in.addList(nil, snapshot.Kind)
}

// WholeKinds returns the kinds of which the input holds every object.
func (in *Input) WholeKinds() map[string]bool { return in.dump.cluster.Kinds }

// AddMeasurements takes readings of the cluster, in place of earlier ones of the same subtypes.
func (in *Input) AddMeasurements(m snapshot.Measurements) {
	in.Measurements = in.Measurements.With(m)
	if server, found := m.Subtype(snapshot.TypeK8s, "server"); found {
		in.dump.cluster.Version = server.Data["version"].Text
	}
}

func (in *Input) addList(items []*values.Value, kind string) error {
	for _, item := range items {
		if err := in.AddItem(item); err != nil {
			return err
		}
	}
	for _, item := range in.kindless {
		if err := in.items.addAs(item, strings.TrimSuffix(kind, "List"), true); err != nil {
			return err
		}
	}
	// A repository also holds Lists that somebody wrote, which prove nothing absent.
	if kind == snapshot.Kind || in.items.served || !in.Walked && (kind != "List" || !in.items.unsubmitted()) {
		in.items.cluster.Kinds = in.items.kinds
		in.dump.append(&in.items)
	} else {
		for _, w := range in.items.workloads() {
			w.Walked = in.Walked
			if !in.Walked || w.UsesGPUs() {
				in.items.submitted = append(in.items.submitted, w)
			}
		}
		in.items.cluster = site.Cluster{}
		in.proposed.append(&in.items)
	}
	in.items = objects{}
	in.kindless = nil
	in.listed = 0
	return nil
}

// CameFromServer tells an object that exists from one that is proposed.
func CameFromServer(doc *values.Value) bool {
	kind := doc.Get("kind").Text()
	return kind == site.KindNode || kind == site.KindResourceSlice ||
		doc.Get("metadata", "uid").IsSet() || doc.Get("metadata", "resourceVersion").Text() != ""
}

// AddValues takes the values of a chart whose install is known.
func (in *Input) AddValues(chart site.Chart, install site.Install, tree *values.Value) {
	in.proposed.releases = append(in.proposed.releases, &release{
		Release: site.Release{Chart: chart, Install: install, Pos: tree.Pos()},
		layers:  []layer{{tree: tree}},
	})
}

// Append adds the documents of other, which lie over those already there.
func (in *Input) Append(other *Input) {
	in.doubt(other.Incomplete)
	in.Workflows = append(in.Workflows, other.Workflows...)
	in.Rules = append(in.Rules, other.Rules...)
	in.dump.append(&other.dump)
	in.proposed.append(&other.proposed)
	if in.pages == nil {
		in.pages = map[string]diag.Pos{}
	}
	maps.Copy(in.pages, other.pages)
	in.Measurements = in.Measurements.With(other.Measurements)
	in.isSnapshot = in.isSnapshot || other.isSnapshot
	if other.fleet != nil {
		mine := in.declared()
		mine.Cluster = other.fleet.Cluster
		mine.Pools = append(mine.Pools, other.fleet.Pools...)
		mine.Classes = append(mine.Classes, other.fleet.Classes...)
	}
}

// Dump returns the input less all that it proposes.
func (in *Input) Dump() *Input {
	return &Input{Walked: in.Walked, Measurements: in.Measurements, isSnapshot: in.isSnapshot, dump: in.dump}
}

// ClusterName returns the name that rendered documents give their cluster, or "".
func (in *Input) ClusterName() string {
	if in.fleet == nil {
		return ""
	}
	return in.fleet.Cluster
}

// Recognised reports whether any document had to do with GPUs or described a cluster.
func (in *Input) Recognised() bool {
	return in.HasDump() || in.Proposes() || in.Submits() || len(in.Measurements) > 0
}

// HasDump reports whether the input says what exists in a cluster.
func (in *Input) HasDump() bool {
	return in.isSnapshot || in.dump.concernsGPUs() || len(in.dump.nodes) > 0 || !in.Walked && len(in.dump.cluster.Kinds) > 0
}

// Proposes reports whether the input has values or manifests that are not in a cluster yet.
func (in *Input) Proposes() bool { return in.fleet != nil || in.proposed.concernsGPUs() }

// HasBareValues reports whether the input has values that no Application or HelmRelease carries.
func (in *Input) HasBareValues() bool {
	return slices.ContainsFunc(in.proposed.releases, func(r *release) bool { return r.object == "" })
}

// Subjects names what the input describes that a cluster has only one of. Two
// files with a subject in common describe different clusters, or one in layers.
func (in *Input) Subjects() []string {
	var subjects []string
	for _, r := range in.proposed.releases {
		// Two installs on one named cluster are a fault, and no sign of two clusters.
		if r.destination != "" && r.destination != inCluster {
			subjects = append(subjects, string(r.Chart)+" by "+r.object)
		} else {
			subjects = append(subjects, string(r.Chart))
		}
	}
	for _, d := range in.proposed.daemonSets {
		if d.role == ownPlugin {
			subjects = append(subjects, string(site.PluginChart))
		}
	}
	for _, driver := range in.proposed.drivers {
		subjects = append(subjects, "NVIDIADriver "+nameOf(driver))
	}
	if len(in.Rules) > 0 {
		subjects = append(subjects, "admission rules")
	}
	if len(in.proposed.policies) > 0 {
		subjects = append(subjects, string(site.OperatorChart))
	}
	if in.fleet != nil && len(in.fleet.Pools) > 0 {
		subjects = append(subjects, site.KindPools)
	}
	for _, kind := range slices.Sorted(maps.Keys(in.dump.cluster.Kinds)) {
		subjects = append(subjects, "dump of "+kind)
	}
	return subjects
}
