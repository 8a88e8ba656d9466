package kustomize

import (
	"cmp"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// maxFailures limits the steps of one build that are found to fail, since each takes several runs to find.
const maxFailures = 8

// A result is the outcome of a build, for any cluster.
type result struct {
	built    []*values.Value
	charts   []*chartEntry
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
	for _, chart := range r.charts {
		objects = append(objects, chart.install(d)...)
	}
	return objects
}

// build plans and runs a build. It does so once more if a step needs an object that was left out.
func build(r *repo.Repo, dir string, options Options) *result {
	p := &plan{repo: r, includes: map[string]int{}}
	p.execute(p.root(dir, options), options.Pos)
	if len(p.needs) > 0 {
		p = &plan{repo: r, includes: map[string]int{}, wanted: p.needs}
		p.execute(p.root(dir, options), options.Pos)
	}
	return &p.result
}

func (p *plan) execute(root *layer, pos diag.Pos) {
	switch {
	case p.err != nil || len(p.needs) > 0 && len(p.wanted) == 0:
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

// runAround runs the library, and leaves out each step at which it fails.
func (p *plan) runAround(root *layer, pos diag.Pos) []*values.Value {
	for range maxFailures {
		objects, err := run(root, len(p.steps))
		if err == nil {
			return objects
		}
		i := sort.Search(len(p.steps)-1, func(i int) bool {
			_, earlier := run(root, i+1)
			err = cmp.Or(earlier, err)
			return earlier != nil
		})
		p.steps[i].failed = true
		p.report(p.steps[i], err)
	}
	p.unread = append(p.unread, site.Sighting{Note: diag.Notef(pos, "Kustomize fails at %d or more entries of this build; run kustomize build to see why", maxFailures)})
	return nil
}

// wrapping matches what the library says of the way to a failure, in the names of a tree.
var wrapping = regexp.MustCompile(`(?s)^.*(path '/\d+'|from '\d+\.yaml'): |; failed to find unique target.*|\n.*| \{[A-Z].*`)

func (p *plan) report(s *step, err error) {
	if !s.concerns {
		return
	}
	if s.key != "resources" {
		p.needs = append(p.needs, cmp.Or(s.reads, s.ref))
	}
	why := secret.Hide(strings.TrimRight(wrapping.ReplaceAllString(err.Error(), ""), `"`))
	if s.blind.Message == "" || s.key == "resources" {
		p.refusals = append(p.refusals, diag.Notef(s.pos, "Kustomize cannot build this: %s", why))
		return
	}
	s.unseen = "this cannot be applied, since " + s.blind.Message
	s.unmarked = true
	if !slices.ContainsFunc(p.steps, func(other *step) bool { return other != s && other.key == "resources" && s.mayChange(other.ref) }) {
		p.unread = append(p.unread, site.Sighting{Note: diag.Notef(s.pos, "%s", s.unseen)})
	}
}

func (s *step) mayChange(ref repo.Ref) bool {
	return helm.Matches(s.ref.Kind, ref.Kind) && helm.Matches(s.ref.Name, ref.Name)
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
