package manifest

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// gpufleet does not build Kustomize overlays. It reads a kustomization for the ConfigMaps and charts
// that it generates, and for signs that an object will be changed before it reaches the cluster.

// A generator is a ConfigMap that Kustomize makes.
type generator struct {
	name, namespace string
	pos             diag.Pos
	files           []generatorFile
	// hasOtherKeys is set if the ConfigMap also has keys from literals or envs.
	hasOtherKeys bool
}

// A generatorFile is one key of a generated ConfigMap. Its path is joined to the kustomization's directory.
type generatorFile struct{ key, path string }

// A patch changes the objects of a kind and name. An empty name matches any object.
type patch struct {
	kind, name string
	// file is the path of the patch, if it is not inline. The file's content then identifies the objects to patch.
	file string
	pos  diag.Pos
}

func (o *objects) addKustomization(doc *values.Value) {
	dir := filepath.Dir(doc.Pos().File)
	for _, entry := range doc.Get("configMapGenerator").Items() {
		o.addGenerator(entry, dir, doc.Get("namespace").Text())
	}
	for _, entry := range doc.Get("helmCharts").Items() {
		o.addInflatedChart(entry, dir)
	}
	o.addPatches(doc, dir)
	if namespace := doc.Get("namespace").Text(); namespace != "" {
		o.namespace = namespace
	}
	for _, key := range []string{"resources", "bases", "components"} {
		for _, item := range doc.Get(key).Items() {
			o.included = append(o.included, filepath.Join(dir, item.Text()))
		}
	}
}

func (o *objects) addGenerator(entry *values.Value, dir, namespace string) {
	g := generator{
		name: entry.Get("name").Text(), namespace: cmp.Or(namespace, entry.Get("namespace").Text()), pos: entry.Pos(),
		hasOtherKeys: entry.Get("literals").IsSet() || entry.Get("envs").IsSet(),
	}
	for _, file := range entry.Get("files").Items() {
		key, name, keyed := strings.Cut(file.Text(), "=")
		if !keyed {
			name = file.Text()
			key = path.Base(name)
		}
		g.files = append(g.files, generatorFile{key: key, path: filepath.Join(dir, name)})
	}
	if behavior := entry.Get("behavior").Text(); behavior == "merge" || behavior == "replace" {
		o.patches = append(o.patches, patch{kind: site.KindConfigMap, name: g.name, pos: entry.Pos()})
	}
	o.generators = append(o.generators, g)
}

// addInflatedChart adds an entry of a kustomization's helmCharts.
func (o *objects) addInflatedChart(entry *values.Value, dir string) {
	name := entry.Get("name").Text()
	r := release{
		Release: site.Release{Pos: entry.Locate("name"), Repository: textFact(entry, "repo"), Install: site.Install{
			Release: entry.Get("releaseName").Text(), Namespace: entry.Get("namespace").Text(), Version: textFact(entry, "version"),
		}},
		object: "the kustomization's chart " + name,
	}
	local := func(file *values.Value) layer {
		return fileLayer(filepath.ToSlash(filepath.Join(dir, file.Text())), file.Pos())
	}
	if file := entry.Get("valuesFile"); file.IsSet() {
		r.layers = append(r.layers, local(file))
	}
	r.layers = append(r.layers, inlineLayer(entry.Get("valuesInline"))...)
	for _, file := range entry.Get("additionalValuesFiles").Items() {
		r.layers = append(r.layers, local(file))
	}
	chart, _ := chartNamed(name)
	o.addRelease(r, chart)
}

// addPatches adds the patches of a kustomization, or of the spec of a Flux Kustomization.
func (o *objects) addPatches(v *values.Value, dir string) {
	for _, key := range []string{"patches", "patchesStrategicMerge", "patchesJson6902"} {
		for _, entry := range v.Get(key).Items() {
			p := patch{kind: entry.At("target.kind").Text(), name: entry.At("target.name").Text(), pos: entry.Pos()}
			text := entry.Get("patch")
			if strings.Contains(entry.Text(), "\n") {
				text = entry
			} else if file := cmp.Or(entry.Get("path").Text(), entry.Text()); file != "" {
				p.file = filepath.Join(dir, file)
			}
			if inline, _ := text.Document(); p.kind == "" {
				p.kind = inline.Get("kind").Text()
				p.name = nameOf(inline)
			}
			// Repositories commonly patch every release, for timeouts and the like. Ignore an inline patch that leaves the values alone.
			isRelease := p.kind == "HelmRelease" || p.kind == "Application"
			mayChangeValues := text == nil || strings.Contains(text.Text(), "alues") || strings.Contains(text.Text(), "parameters")
			if !isRelease || mayChangeValues {
				o.patches = append(o.patches, p)
			}
		}
	}
}

// identities returns the kind and name of each object that a patch could target.
func (o *objects) identities() []string {
	var all []string
	for _, r := range slices.Concat(o.releases, o.unresolved) {
		all = append(all, r.object)
	}
	for _, doc := range slices.Concat(o.policies, o.drivers, o.gpuClusters) {
		all = append(all, doc.Get("kind").Text()+" "+nameOf(doc))
	}
	for _, c := range o.configMaps {
		if c.containsConfig() {
			all = append(all, site.KindConfigMap+" "+c.name)
		}
	}
	for _, d := range o.daemonSets {
		all = append(all, site.KindDaemonSet+" "+d.Name)
	}
	return slices.DeleteFunc(all, func(identity string) bool { return identity == "" })
}

// applyKustomizations marks a file as incomplete input if a kustomization patches its objects or leaves
// it out. It also moves a file's objects to the namespace that the kustomization in its directory sets.
func (l linker) applyKustomizations() {
	patched := map[string]diag.Pos{}
	kustomizations := map[string]*File{}
	for _, f := range l.files {
		if len(f.proposed.included) > 0 {
			kustomizations[filepath.Dir(f.Path)] = f
		}
		for _, p := range f.proposed.patches {
			if target := l.byPath[p.file]; p.kind == "" && target != nil {
				for _, identity := range target.proposed.identities() {
					patched[identity] = p.pos
				}
			}
			patched[strings.TrimSpace(p.kind+" "+strings.TrimSuffix(p.name, ".*"))] = p.pos
		}
	}
	for _, f := range l.files {
		for _, identity := range f.proposed.identities() {
			kind, _, _ := strings.Cut(identity, " ")
			if pos := patched[identity].Or(patched[kind]); !pos.IsDefault() && f.Walked {
				f.markIncomplete(diag.Notef(pos, "a kustomization patches %s, and overlays are not built", identity))
			}
			if k := leavesOut(kustomizations, f); k != nil && f.Walked {
				f.markIncomplete(diag.Notef(diag.Pos{File: k.Path}, "this kustomization does not list %s", f.Path))
			}
		}
		if k := kustomizations[filepath.Dir(f.Path)]; k != nil && k.proposed.namespace != "" {
			f.proposed.moveTo(k.proposed.namespace)
		}
	}
}

// leavesOut returns a kustomization in the file's directory, or in its parent, that does not include the file, or nil.
func leavesOut(kustomizations map[string]*File, f *File) *File {
	child := filepath.Clean(f.Path)
	for range 2 {
		k := kustomizations[filepath.Dir(child)]
		if k != nil && k != f && !slices.ContainsFunc(k.proposed.included, func(path string) bool {
			return path == child || strings.HasPrefix(path, child+string(filepath.Separator))
		}) {
			return k
		}
		child = filepath.Dir(child)
	}
	return nil
}

func (o *objects) moveTo(namespace string) {
	for _, r := range slices.Concat(o.releases, o.unresolved) {
		if r.Controller == site.Flux && r.Namespace == r.home {
			r.Namespace = namespace
		}
		r.home = namespace
	}
	for _, c := range o.configMaps {
		c.namespace = namespace
	}
}

// markIncomplete records why the input may differ from what the cluster really gets. The first reason is kept.
func (in *Input) markIncomplete(why diag.Note) { in.Incomplete = cmp.Or(in.Incomplete, why) }
