package kustomize

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The limits of one build.
const (
	// maxIncludes limits how often one kustomization is included, since overlays that each include the last twice double the work.
	maxIncludes = 256
	// maxUses is that limit for a component, which every application may use.
	maxUses = 4096
	// maxSteps limits the objects and changes that the library gets, whose time grows with their square.
	maxSteps = 2000
	// maxCopies limits the copies of copies that patches and replacements make.
	maxCopies = 4096
)

// A step is one entry of a kustomization, with all that it needs.
type step struct {
	// index is the step's place in the order in which Kustomize acts.
	index int
	pos   diag.Pos
	// key is that of the kustomization. It gets entry, or else the name of a file with that content, or else that of the layer.
	key         string
	entry, file *values.Value
	layer       *layer

	// ref names the object that the step makes, or has the patterns of those that it changes.
	ref repo.Ref
	// reads names the source of a replacement.
	reads repo.Ref
	// source has what the step writes, in the shape of an object.
	source *values.Value
	// unmarked is set if the objects that the step changes do not get its marker.
	unmarked bool
	// unseen is set for a patch whose content is not known, and says why.
	unseen string

	// concerns is set if the step is about NVIDIA's components, so that its failure is reported.
	concerns bool
	// blind, if set, is something unseen before the step, with which it might not fail.
	blind diag.Note
	// skipped is set once the library has refused the step, and while an earlier one is suspected.
	skipped bool
}

// A layer is a kustomization for the library.
type layer struct {
	isComponent bool
	steps       []*step
}

// A scope is what a kustomization has gathered, and so what its patches can reach.
type scope struct {
	objects []*step
	charts  []*chartEntry
	// unseen is the first resource that cannot be read.
	unseen diag.Note
	// renamed is set if a patch may have given an object any name.
	renamed bool
}

// A plan is the steps of one build.
type plan struct {
	repo *repo.Repo
	result
	// wanted are objects that a step needs, and that are kept though they are not relevant. needs are those found in this plan.
	wanted, needs []repo.Ref

	steps    []*step
	open     []string
	includes map[string]int
	copies   []copied
	// outside is the first resource that is outside the given folders.
	outside diag.Note
	// unseenConfig is set if a file of configurations cannot be read.
	unseenConfig bool
}

// A cursor is the place in a plan where one kustomization is being read.
type cursor struct {
	*plan
	*scope
	dir string
	// namespace is the one that charts inherit.
	namespace string
	// relevant is unset in a kustomization that is read only for the wanted objects.
	relevant bool
	layer    *layer
}

func (p *plan) fail(err error) { p.err = cmp.Or(p.err, err) }

// add appends a step to the current layer.
func (c *cursor) add(s *step) *step {
	s.index = len(c.steps)
	s.blind = c.unseen
	if len(c.charts) > 0 {
		s.blind = cmp.Or(s.blind, diag.Notef(c.charts[0].entry.Pos(), "a chart is not rendered"))
	}
	c.steps = append(c.steps, s)
	c.layer.steps = append(c.layer.steps, s)
	return s
}

// nextLayer begins a layer that acts on the outcome of the current one.
func (c *cursor) nextLayer() {
	inner := &step{key: "resources", layer: c.layer}
	if c.layer.isComponent {
		inner.key = "components"
	}
	c.layer = &layer{isComponent: c.layer.isComponent, steps: []*step{inner}}
}

// marker is the annotation by which an object shows that the step made or changed it. JSON patches keep annotations with this prefix.
func (s *step) marker() string { return markerPrefix + strconv.Itoa(s.index) }

const markerPrefix = "internal.config.kubernetes.io/gpufleet-"

func (s *step) mark(v *values.Value, parent string) *values.Value {
	return v.With([]string{parent, "annotations", s.marker()}, values.NewString(s.pos, "x"))
}

// root plans the directory that is built.
func (p *plan) root(dir string, options Options) *layer {
	c := &cursor{plan: p, scope: &scope{}, dir: dir, relevant: true, layer: &layer{}}
	var k *values.Value
	if file, found := File(p.repo, dir); found {
		k = p.take(file)
		p.open = append(p.open, file)
	} else if options.Generate {
		c.scan(dir, options.Pos, c.rulesAbove(dir))
	}
	for _, object := range options.Objects {
		c.object(object)
	}
	for _, f := range options.Edits.Fields() {
		edit := f.Value
		if edit.Kind() == values.List {
			edit = values.NewList(edit.Pos(), slices.Concat(k.Get(f.Key).Items(), edit.Items())...)
		}
		k = k.With([]string{f.Key}, edit)
	}
	c.kustomization(k)
	p.inflated = c.charts
	return c.layer
}

// take returns the kustomization in a file, or nil.
func (p *plan) take(file string) *values.Value {
	k, err := load(p.repo, file)
	if err == nil {
		p.taken = append(p.taken, file)
		if p.repo.Relevant(file) && p.includes[file] <= 1 {
			p.refusals = append(p.refusals, misspelt(p.repo, file)...)
		}
	} else if !errors.Is(err, errNotKustomization) && p.repo.Relevant(filepath.Dir(file)) {
		p.fail(err)
	}
	return k
}

// kustomization follows api/internal/target/kusttarget.go. It writes deprecated keys in their new form, of which the library does not warn.
func (c *cursor) kustomization(k *values.Value) {
	c.namespace = cmp.Or(k.Get("namespace").Text(), c.namespace)
	for _, entry := range slices.Concat(k.Get("resources").Items(), k.Get("bases").Items()) {
		c.resource(entry)
	}
	c.configure(k)
	c.generate(k)
	for _, entry := range k.Get("components").Items() {
		c.component(entry)
	}
	for _, entry := range k.Get("patchesStrategicMerge").Items() {
		c.patch(pathOrPatch(entry))
	}
	for _, entry := range k.Get("patches").Items() {
		c.patch(entry)
	}
	c.rename(k)
	if late := k.Get("patchesJson6902").Items(); len(late) > 0 {
		c.nextLayer()
		for _, entry := range late {
			c.patch(entry)
		}
	}
	for _, entry := range k.Get("replicas").Items() {
		if c.reaches(repo.Ref{Name: entry.Get("name").Text()}, true) {
			c.add(&step{pos: entry.Pos(), key: "replicas", entry: entry})
		}
	}
	for _, entry := range slices.Concat(k.Get("images").Items(), k.Get("imageTags").Items()) {
		c.add(&step{pos: entry.Pos(), key: "images", entry: entry})
		for _, chart := range c.charts {
			if strings.Contains(entry.Get("name").Text(), "nvidia") {
				chart.patches = append(chart.patches, helm.ImagePatch(entry))
			}
		}
	}
	for _, entry := range k.Get("replacements").Items() {
		c.replacements(entry)
	}
	for _, config := range c.plugins(k.Get("transformers"), c.unseenPatch) {
		c.transformer(config)
	}
}

func (c *cursor) configure(k *values.Value) {
	for _, entry := range k.Get("configurations").Items() {
		documents, err := c.documents(entry)
		c.unseenConfig = c.unseenConfig || err != nil
		if len(documents) > 0 {
			c.add(&step{pos: entry.Pos(), key: "configurations", file: documents[0]})
		}
	}
	if entry := k.Get("openapi", "path"); entry != nil {
		if documents, _ := c.documents(entry); len(documents) > 0 {
			c.add(&step{pos: entry.Pos(), key: "openapi", file: documents[0]})
		}
	}
}

func (c *cursor) rename(k *values.Value) {
	if namespace := k.Get("namespace"); namespace != nil {
		source := values.Nest([]string{"metadata", "namespace"}, namespace)
		c.add(&step{pos: namespace.Pos(), key: "namespace", entry: namespace, source: source, unmarked: true})
	}
	for _, key := range []string{"namePrefix", "nameSuffix", "commonAnnotations"} {
		if entry := k.Get(key); entry != nil {
			c.add(&step{pos: entry.Pos(), key: key, entry: entry})
		}
	}
	labels := k.Get("labels").Items()
	if pairs := k.Get("commonLabels"); pairs != nil {
		common := values.NewMap(pairs.Pos(), values.F("pairs", pairs), values.F("includeSelectors", values.NewBool(pairs.Pos(), true)))
		labels = append(slices.Clip(labels), common)
	}
	for _, entry := range labels {
		c.add(&step{pos: entry.Pos(), key: "labels", entry: entry})
	}
}
