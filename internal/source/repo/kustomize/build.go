package kustomize

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// maxPlans limits how often a build is planned anew, for objects that its steps turn out to need.
const maxPlans = 3

// A result is the outcome of a build, for any cluster.
type result struct {
	built    []*values.Value
	inflated []*chartEntry
	taken    []string
	unread   []site.Sighting
	refusals []diag.Note
	err      error
}

func (r *result) record(d *repo.Deployment) []*values.Value {
	d.Take(r.taken...)
	d.Fail(r.err)
	for _, s := range r.unread {
		d.Unread(s.Chart, s.Pos, "%s", s.Message)
	}
	for _, note := range r.refusals {
		d.Refuse(note.Pos, "%s", note.Message)
	}
	objects := slices.Clone(r.built)
	for _, chart := range r.inflated {
		objects = append(objects, chart.install(d)...)
	}
	return objects
}

// build plans and runs a build. It begins again if a step needs an object that may have been left out.
func build(r *repo.Repo, dir string, options Options) *result {
	var wanted []repo.Ref
	for attempt := 1; ; attempt++ {
		p := &plan{repo: r, includes: map[string]int{}, wanted: wanted}
		root := p.root(dir, options)
		if len(p.needs) == 0 || attempt == maxPlans {
			p.execute(root, options.Pos)
		}
		if len(p.needs) == 0 || attempt == maxPlans {
			p.noteOutsideBase()
			return &p.result
		}
		wanted = append(wanted, p.needs...)
	}
}

// noteOutsideBase reports a base that was not given, in a build that has configs and nothing that reads them.
func (p *plan) noteOutsideBase() {
	hasConfig := slices.ContainsFunc(p.steps, func(s *step) bool { return s.concerns })
	hasReader := len(p.inflated) > 0 || slices.ContainsFunc(p.steps, (*step).isComponent)
	if p.outside.Message != "" && hasConfig && !hasReader && len(p.unread) == 0 {
		p.unread = append(p.unread, site.Sighting{Note: p.outside})
	}
}

// isComponent reports whether the step makes an object that installs or stands for one of NVIDIA's components.
func (s *step) isComponent() bool {
	return s.concerns && s.key == "resources" && s.ref.Kind != site.KindConfigMap
}

// need asks for an object to be kept, though its file may not be relevant.
func (p *plan) need(ref repo.Ref) {
	if !slices.Contains(p.wanted, ref) && !slices.Contains(p.needs, ref) {
		p.needs = append(p.needs, ref)
	}
}

func (p *plan) execute(root *layer, pos diag.Pos) {
	if p.err != nil || !slices.ContainsFunc(p.steps, func(s *step) bool { return s.concerns || s.makesObject() }) {
		return
	}
	switch {
	case p.isCopy(root):
		for _, s := range p.steps {
			if local := s.source.Get("metadata", "annotations", konfig.IgnoredByKustomizeAnnotation); local == nil || local.Text() == "false" {
				p.built = append(p.built, s.source)
			}
		}
	case len(p.steps) > maxSteps:
		p.fail(diag.Errorf(pos, "this build is over the limit of %d objects and patches about NVIDIA's components", maxSteps))
	default:
		for _, object := range p.runAround(root, pos) {
			p.finish(object)
		}
		p.noteHashedNames()
	}
}

func (s *step) makesObject() bool {
	return s.key == "resources" || strings.HasSuffix(s.key, "Generator")
}

// isCopy reports whether a build only lists objects that differ in name, so that the library has nothing to do.
func (p *plan) isCopy(root *layer) bool {
	refs := map[repo.Ref]bool{}
	for _, s := range root.steps {
		if s.key != "resources" || s.layer != nil || refs[s.ref] {
			return false
		}
		refs[s.ref] = true
	}
	return true
}

// finish gives the values of a built object their positions, and takes off its markers.
func (p *plan) finish(object *values.Value) {
	marked := map[int]bool{}
	for _, key := range object.Get("metadata", "annotations").Keys() {
		if number, isMarker := strings.CutPrefix(key, markerPrefix); isMarker {
			index, _ := strconv.Atoi(number)
			marked[index] = true
			object = object.Without("metadata", "annotations", key)
		}
	}
	if len(object.Get("metadata", "annotations").Fields()) == 0 {
		object = object.Without("metadata", "annotations")
	}
	ref := repo.RefOf(object)
	var sources []*values.Value
	var unseen diag.Note
	for _, s := range p.steps {
		if !marked[s.index] && (!s.unmarked || len(sources) == 0 || !s.mayChange(ref) && !s.mayChange(repo.RefOf(sources[0]))) {
			continue
		}
		if s.unseen != "" {
			unseen = diag.Notef(s.pos, "%s", s.unseen)
			continue
		}
		sources = append(sources, s.source)
		if s.key == "secretGenerator" {
			object = object.With([]string{"stringData"}, repo.Data(object)).Without("data")
		}
	}
	object = values.Trace(object, sources...)
	if unseen.Message != "" {
		object = p.withUnseenPatch(object, unseen)
	}
	if object != nil {
		p.built = append(p.built, object)
	}
}

const unseenAnnotation = "gpufleet.dev/unseen-patch"

// UnseenPatch says why a built HelmRelease may differ from what it shows. Its Message is empty if it does not.
func UnseenPatch(object *values.Value) diag.Note {
	why := object.Get("metadata", "annotations", unseenAnnotation)
	return diag.Note{Pos: why.Pos(), Message: why.Text()}
}

// withUnseenPatch returns what is still known of an object that a patch may change in any way, or nil.
func (p *plan) withUnseenPatch(object *values.Value, why diag.Note) *values.Value {
	ref := repo.RefOf(object)
	if ref.Kind == "HelmRelease" {
		return object.With([]string{"metadata", "annotations", unseenAnnotation}, values.NewString(why.Pos, why.Message))
	}
	chart, concerns := chartOf(ref, object)
	if !concerns {
		return object
	}
	if ref.Kind == site.KindConfigMap {
		unknown := helm.Unknown(why.Pos, "patched")
		data := object.Get("data").Rewrite(func(*values.Value) *values.Value { return unknown })
		return object.With([]string{"data"}, data.With([]string{helm.UnknownText("other keys")}, unknown))
	}
	p.unread = append(p.unread, site.Sighting{Chart: chart, Note: diag.Notef(why.Pos, "this may change %s, and %s", ref, why.Message)})
	return nil
}

// GeneratedAs is a key that Build adds to an entry of a HelmRelease's valuesFrom, if it names a generator whose output
// has a hash in its name. Its value is that name, at the position of the generator.
const GeneratedAs = "generatedAs"

var hashSuffix = regexp.MustCompile(`-[245-9bcdfghkmt]{10}$`)

func (p *plan) noteHashedNames() {
	hashed := map[repo.Ref]*values.Value{}
	for _, object := range p.built {
		if ref := repo.RefOf(object); hashSuffix.MatchString(ref.Name) && !p.unseenConfig {
			plain := repo.Ref{Kind: ref.Kind, Name: hashSuffix.ReplaceAllString(ref.Name, "")}
			hashed[plain] = values.NewString(object.Pos(), ref.Name)
		}
	}
	for i, object := range p.built {
		if from := object.Get("spec", "valuesFrom"); from != nil {
			p.built[i] = object.With([]string{"spec", "valuesFrom"}, from.Rewrite(func(entry *values.Value) *values.Value {
				return entry.With([]string{GeneratedAs}, hashed[repo.Ref{Kind: entry.Get("kind").Text(), Name: entry.Get("name").Text()}])
			}))
		}
	}
}
