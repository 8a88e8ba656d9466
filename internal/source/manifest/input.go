// Package manifest turns documents into Sites. It recognises each document by
// its content: chart values, NVIDIA's
// config files and custom resources, and the objects of a cluster dump.
package manifest

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
	"gpufleet.dev/gpufleet/internal/upstream/workload"
)

// Input gathers the documents that describe one cluster.
type Input struct {
	// Walked is set for a file that was found in a directory and not named by the
	// user. Such a file needs stronger evidence to be treated as chart values.
	Walked bool

	// Measurements come from a snapshot, a live cluster, or the saved output of a cloud's CLI.
	Measurements snapshot.Measurements
	isSnapshot   bool

	// Workflows are OSMO workflows, and Rules are the documents that contain OSMO's admission rules.
	Workflows []*osmo.Workflow
	Rules     []*values.Value

	// dump has the objects that exist in the cluster, and proposed has those that are not applied yet.
	dump, proposed objects
	fleet          *site.Fleet

	// items collects the items of the list that is being read. kindless are its items
	// without a kind, and listed counts them all.
	items    objects
	kindless []*values.Value
	listed   int

	// pages records, by kind, the position of a paginated list that continues on another page.
	pages map[string]diag.Pos
	blank bool
}

// AddItem adds one item of a list. The list's own document, which has its kind, must then be passed to Add.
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

// Add adds a whole document, or the list document whose items were just passed to AddItem.
func (in *Input) Add(doc *values.Value) error {
	kind := doc.Get("kind").Text()
	switch {
	case doc.Kind() == values.List:
		return in.addList(doc.Items(), "List")
	case kind == snapshot.Kind:
		return in.addSnapshot(doc)
	case !in.Walked && snapshot.IsBare(doc):
		return in.addSnapshotContent(doc)
	case kind == "" && doc.Get("apiVersion").Text() == "v1" && doc.Get("items").Kind() == values.List:
		// Unlike JSON, truncated YAML is usually still valid.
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
	case doc.Get("apiVersion") == nil && kind == "" && (in.Walked || doc.Get("metadata") == nil || doc.Get("spec") == nil):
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
	if CameFromServer(doc) || !in.Walked && hasPhase(doc) {
		return in.dump.add(doc, true)
	}
	before := len(in.proposed.daemonSets)
	if err := in.proposed.add(doc, false); err != nil {
		return err
	}
	ref := repo.RefOf(doc)
	custom := CustomKind(ref.Group, ref.Kind)
	if custom != nil {
		in.proposed.custom[len(in.proposed.custom)-1].FromDirectory = in.Walked
	} else if meant := misspeltKind(ref.Group, ref.Kind); meant != "" && !in.Walked {
		return diag.Errorf(doc.Locate("kind"), "%s has no kind %s; did you mean %s?", ref.Group, ref.Kind, meant)
	}
	if len(in.proposed.daemonSets) > before || custom != nil && !slices.Contains(workload.Kinds, custom) {
		return nil // Neither a DaemonSet of the GPU stack nor an autoscaler's or a queue's object is a workload.
	}
	return in.proposed.submit(doc, in.Walked)
}

// Flush must be called at the end of a file. It adds the items of a JSON array, which no list document follows.
func (in *Input) Flush() error { return in.addList(nil, "List") }

func (in *Input) addSnapshot(doc *values.Value) error {
	err := snapshot.CheckVersion(doc.Get("apiVersion").Text())
	if errors.Is(err, snapshot.ErrForeign) {
		return nil
	}
	if err != nil {
		return &diag.InputError{Pos: doc.Locate("apiVersion"), Err: err}
	}
	return in.addSnapshotContent(doc)
}

func (in *Input) addSnapshotContent(doc *values.Value) error {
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
		return diag.Errorf(doc.Locate("objectCount"),
			"the snapshot has %d of its %d objects: the file is truncated. If you removed some, remove objectCount too", in.listed, count)
	}
	// If the snapshot lists the kinds that it read completely, trust that list.
	if whole := doc.Get("kinds"); whole.Kind() == values.List {
		in.items.kinds = map[string]bool{}
		in.items.onlyNamed = true
		for _, kind := range whole.Items() {
			in.items.kinds[kind.Text()] = true
		}
	}
	return in.addList(nil, snapshot.Kind)
}

// CompleteKinds returns the kinds of which the input contains every object.
func (in *Input) CompleteKinds() map[string]bool { return in.dump.cluster.Kinds }

// AddMeasurements adds measurements of the cluster, replacing earlier ones of the same subtypes.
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
		if kind == "List" && !CameFromServer(item) {
			in.items.addPodTemplates(item)
		} else if err := in.items.addAs(item, strings.TrimSuffix(kind, "List"), true); err != nil {
			return err
		}
	}
	// A repository also contains hand-written Lists. Unlike a dump, they do not prove that an object is absent.
	isDump := kind == snapshot.Kind || in.items.served || !in.Walked && (kind != "List" || !in.items.unsubmitted())
	if isDump {
		in.items.cluster.Kinds = in.items.kinds
		if kind != snapshot.Kind {
			in.items.cluster.OnlyIn = in.items.onlyIn()
		}
		in.dump.append(&in.items)
	} else {
		for _, w := range in.items.workloads() {
			w.FromDirectory = in.Walked
			if !in.Walked || w.UsesGPUs() {
				in.items.submitted = append(in.items.submitted, w)
			}
		}
		for i := range in.items.custom {
			in.items.custom[i].Live = false
			in.items.custom[i].FromDirectory = in.Walked
		}
		in.items.cluster = site.Cluster{}
		in.proposed.append(&in.items)
	}
	in.items = objects{}
	in.kindless = nil
	in.listed = 0
	return nil
}

// CameFromServer reports whether an object was read from an API server, as opposed to being a manifest to apply.
func CameFromServer(doc *values.Value) bool {
	kind := doc.Get("kind").Text()
	return kind == site.KindNode || kind == site.KindResourceSlice ||
		doc.Get("metadata", "uid").IsSet() || doc.Get("metadata", "resourceVersion").Text() != ""
}

// AddValues adds the values of a release whose chart is known.
func (in *Input) AddValues(chart site.Chart, install site.Install, tree *values.Value) {
	in.proposed.releases = append(in.proposed.releases, &helm.Release{
		Release: site.Release{Chart: chart, Install: install, Pos: tree.Pos()},
		Layers:  []helm.Layer{{Tree: tree}},
	})
}

// Append adds the documents of other, which override those already there.
func (in *Input) Append(other *Input) {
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
		if other.fleet.Versions != nil {
			mine.Versions = other.fleet.Versions
		}
		declare(mine, other.fleet.Pools, other.fleet.Classes)
	}
}

// WithoutPools returns the input without the pools and classes that rendered documents declare.
func (in *Input) WithoutPools() *Input {
	copied := *in
	if in.fleet != nil {
		declared := *in.fleet
		declared.Pools = nil
		declared.Classes = nil
		copied.fleet = &declared
	}
	return &copied
}

// Dump returns the input without the proposed values and manifests.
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

// Recognised reports whether any document relates to GPUs or describes a cluster.
func (in *Input) Recognised() bool {
	return in.HasDump() || in.Proposes() || in.Submits() || len(in.Measurements) > 0 || in.HasNodeTemplates()
}

// HasDump reports whether the input includes a dump or a snapshot of a cluster.
func (in *Input) HasDump() bool {
	return in.isSnapshot || in.dump.concernsGPUs() || len(in.dump.nodes) > 0 || !in.Walked && len(in.dump.cluster.Kinds) > 0
}

// Proposes reports whether the input has values or manifests that are not in a cluster yet.
func (in *Input) Proposes() bool {
	return in.fleet != nil || in.proposed.concernsGPUs() || len(in.proposed.refusals) > 0
}

// HasBareValues reports whether the input has values that do not belong to an Application or a HelmRelease.
func (in *Input) HasBareValues() bool {
	return slices.ContainsFunc(in.proposed.releases, func(r *helm.Release) bool { return r.Object == "" })
}

// Subjects names the things in the input that a cluster has only one of, such as a GPU Operator release.
// Two files with a subject in common either describe different clusters, or are layers of the same one.
// named says that a tool has named the cluster, so that two installs on it are a problem to report.
func (in *Input) Subjects(named bool) []string {
	var subjects []string
	for _, r := range in.proposed.releases {
		if named {
			subjects = append(subjects, string(r.Chart)+" by "+r.Object)
		} else {
			subjects = append(subjects, string(r.Chart))
		}
	}
	for _, d := range in.proposed.daemonSets {
		if d.role == standalonePlugin {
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
