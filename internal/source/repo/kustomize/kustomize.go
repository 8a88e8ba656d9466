// Package kustomize builds kustomizations with Kustomize's own library.
//
// The library fetches URLs and runs git and helm by itself, whatever file system it is given. So it never sees a user's
// kustomization: each is first turned into steps, which hold their content in place of a path, and leave out all that cannot reach
// one of NVIDIA's components.
package kustomize

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Reader deploys the kustomizations that nothing else takes in.
var Reader = repo.Reader{Tool: "Kustomize", Roots: roots, Read: read, Implicit: true, Links: links}

// Options are what a tool adds to the directory that it builds.
type Options struct {
	// Pos is where the directory is named.
	Pos diag.Pos
	// Edits has keys of a kustomization. As with kustomize edit, its lists are appended and its other values replace.
	Edits *values.Value
	// Generate makes a kustomization for a directory without one, as Flux does.
	Generate bool
	// Objects are further resources.
	Objects []*values.Value
}

// Build returns the objects of a directory that may matter to NVIDIA's components, for the caller to apply.
// It records all else in d: the files that it takes in, the releases of helmCharts, and what it cannot build.
func Build(d *repo.Deployment, dir string, options Options) []*values.Value {
	type key struct {
		dir, edits string
		pos        diag.Pos
		generate   bool
	}
	dir, _ = d.Path(dir)
	compute := func() *result { return build(d.Repo, dir, options) }
	if len(options.Objects) > 0 {
		return compute().record(d)
	}
	edits, _ := options.Edits.MarshalJSON()
	return repo.Memo(d.Repo, key{dir, string(edits), options.Pos, options.Generate}, compute).record(d)
}

// File returns the kustomization of a directory.
func File(r *repo.Repo, dir string) (path string, found bool) {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if path := filepath.Join(dir, name); r.IsFile(path) {
			return r.Path(path)
		}
	}
	return "", false
}

func isFileName(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

// errNotKustomization is for a file that only has the name of one, as Flux's own Kustomizations often do.
var errNotKustomization = errors.New("not a kustomization")

// keys are those of a kustomization, which Kustomize reads in any case.
var keys = strings.Fields(`kind resources bases components configurations openapi generatorOptions configMapGenerator secretGenerator helmGlobals
	helmCharts helmChartInflationGenerator generators patchesStrategicMerge patches namespace namePrefix nameSuffix labels commonLabels
	commonAnnotations patchesJson6902 replicas images imageTags replacements transformers`)

// otherKeys are those that change no object that matters here.
var otherKeys = strings.Fields("apiVersion metadata buildMetadata sortOptions validators vars crds")

func load(r *repo.Repo, path string) (*values.Value, error) {
	documents, err := r.Documents(path)
	if err != nil || len(documents) == 0 {
		return nil, err
	}
	if group := repo.RefOf(documents[0]).Group; group != "" && group != "kustomize.config.k8s.io" {
		return nil, errNotKustomization
	}
	var fields []values.Field
	for _, f := range documents[0].Fields() {
		if i := slices.IndexFunc(keys, func(key string) bool { return strings.EqualFold(key, f.Key) }); i >= 0 && f.Value.IsSet() {
			f.Key = keys[i]
			fields = append(fields, f)
		}
	}
	return values.NewMap(documents[0].Pos(), fields...), nil
}

// misspelt returns why Kustomize refuses a kustomization for a key that is nearly one of its own. Any other key may be newer than those known.
func misspelt(r *repo.Repo, path string) []diag.Note {
	documents, _ := r.Documents(path)
	var notes []diag.Note
	for _, f := range values.Merge(documents...).Fields() {
		isOwn := slices.ContainsFunc(slices.Concat(keys, otherKeys), func(key string) bool { return strings.EqualFold(key, f.Key) })
		if nearest, typo := diag.Nearest(f.Key, keys); typo && !isOwn {
			notes = append(notes, diag.Notef(f.Pos, "Kustomize refuses the unknown key %s, which looks meant for %s", f.Key, nearest))
		}
	}
	return notes
}

func roots(r *repo.Repo) []string {
	var paths []string
	for _, path := range r.Files() {
		if !isFileName(path) || !r.Relevant(path) {
			continue
		}
		if _, err := load(r, path); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

func read(d *repo.Deployment) {
	k, _ := load(d.Repo, d.Root)
	if k.Get("kind").Text() == types.ComponentKind {
		readComponent(d, k)
		return
	}
	d.Apply(Build(d, filepath.Dir(d.Root), Options{Pos: k.Pos()})...)
}

// readComponent keeps the files of a component that nothing uses from being judged by themselves.
func readComponent(d *repo.Deployment, k *values.Value) {
	files := slices.DeleteFunc(links(d.Repo, d.Root).Paths, isFileName)
	d.Take(files...)
	var patches []*values.Value
	for _, file := range files {
		documents, _ := d.Documents(file) // A broken file of an unused component does no harm.
		patches = append(patches, documents...)
	}
	for _, entry := range k.Get("patches").Items() {
		inline, _ := documentsIn(entry.Get("patch"))
		patches = append(append(patches, entry.Get("target")), inline...)
	}
	for _, p := range patches {
		ref := repo.RefOf(p)
		if p.Get("metadata") == nil {
			ref = selected(p)
		}
		if chart, concerns := chartOf(ref, p); concerns {
			d.Unused(chart, k.Locate("kind"), "no kustomization uses this component")
			return
		}
	}
}

// links takes every line of text in a kustomization for a path.
func links(r *repo.Repo, path string) repo.Links {
	var l repo.Links
	if !isFileName(path) {
		return l
	}
	k, _ := load(r, path)
	dir := filepath.Dir(path)
	for _, name := range namesIn(k.Without("helmGlobals")) {
		target := filepath.Join(dir, name)
		if file, found := File(r, target); found {
			l.Paths = append(l.Paths, file)
		} else if r.IsFile(target) {
			l.Paths = append(l.Paths, target)
		}
	}
	for _, entry := range k.Get("helmCharts").Items() {
		l.Paths = append(l.Paths, chartDir(dir, k.Get("helmGlobals"), entry))
	}
	for _, g := range generatorKinds {
		for _, entry := range k.Get(g.key).Items() {
			l.Generates = append(l.Generates, repo.Ref{Kind: g.kind, Name: entry.Get("name").Text()})
		}
	}
	return l
}

func namesIn(v *values.Value) []string {
	var names []string
	for _, item := range v.Items() {
		names = append(names, namesIn(item)...)
	}
	for _, f := range v.Fields() {
		if !slices.Contains([]string{"name", "namespace", "releaseName", "target", "valuesInline", "literals"}, f.Key) {
			names = append(names, namesIn(f.Value)...)
		}
	}
	if text := v.Text(); text != "" && !strings.Contains(text, "\n") {
		names = append(names, text[strings.IndexByte(text, '=')+1:])
	}
	return names
}
