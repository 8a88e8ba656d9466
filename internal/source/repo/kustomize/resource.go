package kustomize

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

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
	} else if errors.Is(why, errOutside) {
		c.outside = cmp.Or(c.outside, diag.Notef(entry.Pos(), "%v", why))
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
	c.charts = append(c.charts, sub.charts...)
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
	limit := maxIncludes
	if c.layer.isComponent {
		limit = maxUses
	}
	switch {
	case slices.Contains(c.open, file):
		if c.relevant {
			c.refusals = append(c.refusals, diag.Notef(pos, "Kustomize cannot build %s, which includes itself", file))
		}
	case len(c.open) >= limit || c.includes[file] > limit:
		c.fail(diag.Errorf(pos, "%s is over the limit of %d includes in one build", file, limit))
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
