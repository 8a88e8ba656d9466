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

// Overlays are not built. A kustomization is read for the ConfigMaps and charts
// that it makes, and for the signs that an object is not yet what a cluster gets.

// A generator is a ConfigMap that Kustomize makes.
type generator struct {
	name, namespace string
	pos             diag.Pos
	// files maps each key to a path, which begins as the kustomization's own does.
	files [][2]string
	// open is set where it has keys that are not in those files.
	open bool
}

// A patch changes the objects of a kind and name. An empty name is any.
type patch struct {
	kind, name string
	// file holds the patch, which then says what it is for.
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
		open: entry.Get("literals").IsSet() || entry.Get("envs").IsSet(),
	}
	for _, file := range entry.Get("files").Items() {
		key, name, keyed := strings.Cut(file.Text(), "=")
		if !keyed {
			key, name = path.Base(key), key
		}
		g.files = append(g.files, [2]string{key, filepath.Join(dir, name)})
	}
	if behavior := entry.Get("behavior").Text(); behavior == "merge" || behavior == "replace" {
		o.patches = append(o.patches, patch{kind: site.KindConfigMap, name: g.name, pos: entry.Pos()})
	}
	o.generators = append(o.generators, g)
}

// addInflatedChart takes an entry of helmCharts.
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
	o.addUnresolved(r, chart)
}

// addPatches takes those of a kustomization, or of the spec of a Flux Kustomization.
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
			// Repositories patch every release, for its timeouts and the like.
			if carrier := p.kind == "HelmRelease" || p.kind == "Application"; !carrier || text == nil || strings.Contains(text.Text(), "alues") || strings.Contains(text.Text(), "parameters") {
				o.patches = append(o.patches, p)
			}
		}
	}
}

// identities returns the kind and name of each object that a patch could be for.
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

// overlay marks the files whose objects a kustomization patches or leaves out,
// and gives objects the namespace of the one beside them.
func (l linker) overlay() {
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
				f.doubt(diag.Notef(pos, "a kustomization patches %s, and overlays are not built", identity))
			}
			if k := leavesOut(kustomizations, f); k != nil && f.Walked {
				f.doubt(diag.Notef(diag.Pos{File: k.Path}, "this kustomization does not list %s", f.Path))
			}
		}
		if k := kustomizations[filepath.Dir(f.Path)]; k != nil && k.proposed.namespace != "" {
			f.proposed.moveTo(k.proposed.namespace)
		}
	}
}

// leavesOut returns a kustomization in the file's directory, or in the one above, that has no part of it.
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

// doubt records why what the input says may not be what a cluster gets.
func (in *Input) doubt(why diag.Note) { in.Incomplete = cmp.Or(in.Incomplete, why) }
