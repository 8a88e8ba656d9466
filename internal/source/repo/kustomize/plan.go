package kustomize

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The limits of one build.
const (
	// maxIncludes limits how often one kustomization is included, since overlays that each include the last twice double the work.
	maxIncludes = 256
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
	p.result.charts = c.scope.charts
	return c.layer
}

// take returns the kustomization in a file, or nil.
func (p *plan) take(file string) *values.Value {
	k, err := load(p.repo, file)
	if err == nil {
		p.taken = append(p.taken, file)
	} else if err != errNotKustomization && p.repo.Relevant(filepath.Dir(file)) { //nolint:errorlint // load does not wrap it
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
	for _, entry := range slices.Concat(k.Get("images").Items(), k.Get("imageTags").Items()) {
		c.add(&step{pos: entry.Pos(), key: "images", entry: entry})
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

func (c *cursor) resource(entry *values.Value) {
	path, err := c.locate(entry.Text())
	switch {
	case err != nil:
		c.unseenResource(entry, err)
	case c.repo.IsDir(path):
		c.base(path, entry.Pos())
	default:
		c.file(path)
	}
}

func (c *cursor) unseenResource(entry *values.Value, why error) {
	c.unseen = cmp.Or(c.unseen, diag.Notef(entry.Pos(), "%v", why))
	if chart, named := chartAt(entry.Text()); named {
		c.unread = append(c.unread, site.Sighting{Chart: chart, Note: diag.Notef(entry.Pos(), "%v", why)})
	}
}

// base plans a directory among the resources.
func (c *cursor) base(dir string, pos diag.Pos) {
	file, found := File(c.repo, dir)
	if !found {
		c.unseen = cmp.Or(c.unseen, diag.Notef(pos, "no kustomization was given in %s", dir))
		return
	}
	_, err := load(c.repo, file)
	relevant := c.repo.Relevant(file) || err != nil
	if !relevant && len(c.wanted) == 0 {
		c.unseen = cmp.Or(c.unseen, firstUnseen(c.repo, file))
		return
	}
	sub := &cursor{plan: c.plan, scope: &scope{}, dir: dir, namespace: c.namespace, relevant: relevant, layer: &layer{}}
	first := len(c.steps)
	sub.include(file, pos)
	c.objects = append(c.objects, sub.objects...)
	c.scope.charts = append(c.scope.charts, sub.scope.charts...)
	c.unseen = cmp.Or(c.unseen, sub.unseen)
	c.renamed = c.renamed || sub.renamed
	switch {
	case sub.layer.isPlain():
		c.layer.steps = append(c.layer.steps, sub.layer.steps...)
	case len(sub.objects) > 0 || sub.layer.configures():
		c.layer.steps = append(c.layer.steps, &step{
			pos: pos, key: "resources", layer: sub.layer, blind: sub.unseen,
			concerns: slices.ContainsFunc(sub.objects, func(s *step) bool { return s.concerns }),
		})
	default:
		c.steps = c.steps[:first]
	}
}

// isPlain reports whether a layer only lists resources.
func (l *layer) isPlain() bool {
	return !slices.ContainsFunc(l.steps, func(s *step) bool { return s.key != "resources" })
}

func (l *layer) configures() bool {
	return slices.ContainsFunc(l.steps, func(s *step) bool { return s.key == "configurations" || s.layer != nil && s.layer.configures() })
}

// component plans a component, relevant or not, since its patches need not name what they change.
func (c *cursor) component(entry *values.Value) {
	dir, err := c.locate(entry.Text())
	file, found := File(c.repo, dir)
	if err != nil || !found {
		c.unseenPatch(entry, err)
		return
	}
	sub := *c
	sub.dir = dir
	sub.layer = &layer{isComponent: true}
	sub.include(file, entry.Pos())
	if len(sub.layer.steps) > 0 {
		c.layer.steps = append(c.layer.steps, &step{key: "components", layer: sub.layer})
	}
}

func (c *cursor) include(file string, pos diag.Pos) {
	c.includes[file]++
	switch {
	case slices.Contains(c.open, file):
		if c.relevant {
			c.refusals = append(c.refusals, diag.Notef(pos, "Kustomize cannot build %s, which includes itself", file))
		}
	case len(c.open) >= maxIncludes || c.includes[file] > maxIncludes && !c.layer.isComponent || c.includes[file] > maxIncludes*maxIncludes/4:
		c.fail(diag.Errorf(pos, "%s is over the limit of %d includes in one build", file, maxIncludes))
	case c.err == nil:
		c.open = append(c.open, file)
		c.kustomization(c.take(file))
		c.open = c.open[:len(c.open)-1]
	}
}

// file plans the objects of a file.
func (c *cursor) file(path string) {
	relevant := c.repo.Relevant(path)
	if !relevant && !c.mayHaveWanted(path) {
		return
	}
	documents, err := c.repo.Documents(path)
	if err != nil && c.repo.Mentions(path) {
		c.taken = append(c.taken, path)
		c.fail(err)
	}
	objects := objectsIn(documents)
	if len(objects) > 0 {
		c.taken = append(c.taken, path)
	}
	for _, object := range objects {
		if relevant && c.mayMatter(object) || c.isWanted(repo.RefOf(object)) {
			c.object(object)
		}
	}
}

// mayMatter rules out the objects that make a relevant file large: CRDs, and Flux's Kustomizations of other things.
func (p *plan) mayMatter(object *values.Value) bool {
	ref := repo.RefOf(object)
	if ref.Kind != "Kustomization" {
		return ref.Kind != "CustomResourceDefinition"
	}
	dir, found := p.repo.FromTop(object.Pos().File, object.At("spec.path").Text())
	isRelevant := func(component *values.Value) bool { return p.repo.Relevant(filepath.Join(dir, component.Text())) }
	return !found || p.repo.Relevant(dir) || slices.ContainsFunc(object.At("spec.components").Items(), isRelevant) ||
		repo.IsAboutNVIDIA(object.Get("spec").Without("dependsOn"))
}

func objectsIn(documents []*values.Value) []*values.Value {
	var objects []*values.Value
	for _, doc := range documents {
		if ref := repo.RefOf(doc); strings.HasSuffix(ref.Kind, "List") && doc.Get("items") != nil {
			objects = append(objects, objectsIn(doc.Get("items").Items())...)
		} else if ref.Kind != "" && ref.Name != "" {
			objects = append(objects, doc)
		}
	}
	return objects
}

func (c *cursor) object(object *values.Value) {
	object = asKustomizeReads(object)
	_, concerns := chartOf(repo.RefOf(object), object)
	s := c.add(&step{pos: object.Pos(), key: "resources", ref: repo.RefOf(object), source: object, concerns: concerns})
	s.file = s.mark(object, "metadata")
	c.objects = append(c.objects, s)
}

// asKustomizeReads turns yes, no, on and off into text. Kustomize reads objects as YAML 1.2, and quotes these words in its output.
func asKustomizeReads(v *values.Value) *values.Value {
	if word := strings.ToLower(v.Text()); v.Kind() == values.Bool && word != "true" && word != "false" {
		return values.NewString(v.Pos(), v.Text())
	}
	return v.Rewrite(asKustomizeReads)
}

func (p *plan) mayHaveWanted(path string) bool {
	if len(p.wanted) == 0 {
		return false
	}
	text, _ := p.repo.Text(path)
	return slices.ContainsFunc(p.wanted, func(ref repo.Ref) bool { return strings.Contains(string(text), ref.Kind) })
}

// isWanted allows for the prefixes and suffixes that an object gets on its way.
func (p *plan) isWanted(ref repo.Ref) bool {
	return slices.ContainsFunc(p.wanted, func(w repo.Ref) bool {
		return helm.Matches(w.Kind, ref.Kind) && (w.Name == "" || strings.Contains(w.Name, ref.Name))
	})
}
