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

// A File is one of the files that were given, with what was recognised in it.
type File struct {
	Path string
	*Input
	// Used is set by Link if another file refers to this one. The content then counts as a part of that other file.
	Used bool
}

// linker resolves the references between files.
type linker struct {
	files  []*File
	byPath map[string]*File
	// byBase indexes the files by base name, and byObject by the kind and name of the objects that they contain.
	byBase, byObject map[string][]*File
	read             func(path string) (*values.Value, error)
}

// Link resolves the references in Applications, HelmReleases and kustomizations.
// It looks only among the files that were given. read returns a file's values.
func Link(files []*File, read func(path string) (*values.Value, error)) error {
	l := linker{files: files, byPath: map[string]*File{}, byBase: map[string][]*File{}, byObject: map[string][]*File{}, read: read}
	for _, f := range files {
		l.byBase[filepath.Base(f.Path)] = append(l.byBase[filepath.Base(f.Path)], f)
		l.byPath[filepath.Clean(f.Path)] = f
	}
	for _, f := range files {
		l.generate(f)
		for _, s := range slices.Concat(f.proposed.sources, f.dump.sources) {
			l.byObject[s.ref] = append(l.byObject[s.ref], f)
		}
		for _, c := range slices.Concat(f.proposed.configMaps, f.dump.configMaps) {
			l.byObject["ConfigMap "+c.name] = append(l.byObject["ConfigMap "+c.name], f)
		}
	}
	l.applyKustomizations()
	l.readCharts()
	for _, f := range files {
		for _, o := range []*objects{&f.proposed, &f.dump} {
			if err := l.link(f, o); err != nil {
				return err
			}
		}
	}
	for _, f := range files {
		for _, r := range f.proposed.releases {
			f.markIncomplete(r.incomplete)
		}
		if f.Used {
			f.proposed.releases = slices.DeleteFunc(f.proposed.releases, func(r *release) bool { return r.object == "" })
			f.proposed.migConfigs = nil
			f.proposed.pluginConfigs = nil
		}
	}
	return nil
}

// generate makes the ConfigMaps of a kustomization.
func (l linker) generate(f *File) {
	for _, g := range f.proposed.generators {
		var data []values.Field
		if g.hasOtherKeys {
			data = append(data, values.F("${literals}", values.NewString(g.pos, "${literals}")))
		}
		for _, entry := range g.files {
			name := entry.path
			text := values.NewString(g.pos, "${"+name+"}")
			if source := l.byPath[name]; source != nil {
				if doc, err := l.read(source.Path); err == nil {
					text = values.Embed(cmp.Or(doc, values.NewMap(g.pos)))
					source.Used = source.Used || len(source.proposed.migConfigs)+len(source.proposed.pluginConfigs) > 0
				}
			}
			data = append(data, values.F(entry.key, text))
		}
		generated := &configMap{name: g.name, namespace: g.namespace, pos: g.pos, data: values.NewMap(g.pos, data...)}
		f.proposed.configMaps = append(f.proposed.configMaps, generated)
	}
}

func (l linker) link(f *File, o *objects) error {
	for _, r := range o.releases {
		l.resolveSource(f, r)
		if _, err := l.fill(f, r, true); err != nil {
			return err
		}
	}
	for _, r := range o.unresolved {
		l.resolveSource(f, r)
		used, err := l.fill(f, r, false)
		if err != nil && r.Chart != "" {
			return err
		}
		found := nvidiaReleases(r)
		for _, file := range used {
			file.Used = file.Used || len(found) > 0
		}
		o.releases = append(o.releases, found...)
	}
	o.unresolved = nil
	return nil
}

// resolveSource sets a release's repository from the source that its HelmRelease
// refers to. For a chartRef, it sets the chart and the version too.
func (l linker) resolveSource(from *File, r *release) {
	if r.source == "" {
		return
	}
	for _, f := range l.nearestFirst(from, l.byObject[r.source]) {
		for _, s := range slices.Concat(f.proposed.sources, f.dump.sources) {
			if s.ref != r.source {
				continue
			}
			r.Repository = s.url
			// A HelmRepository has many charts, and the release names its own.
			if !strings.HasPrefix(s.ref, kindHelmRepository+" ") {
				r.Chart, _ = chartNamed(path.Base(s.chart))
				r.Version = s.version
			}
			return
		}
	}
}

// nvidiaReleases returns the releases of NVIDIA's charts that an unresolved
// release installs: the release itself, or the subcharts of its umbrella chart.
func nvidiaReleases(r *release) []*release {
	all, _, _ := r.merged(new([]diag.Note))
	var found []*release
	chart, own := chartOf(all, true)
	for _, s := range subcharts(all) {
		nested := *r
		nested.Chart = s.chart
		nested.under = s.keys
		nested.Version = site.Fact[string]{}
		found = append(found, &nested)
	}
	if r.foreign {
		chart = "" // A chart with another name is not NVIDIA's, even if its keys look alike.
	}
	r.Chart = cmp.Or(r.Chart, chart)
	if r.Chart != "" && (own || len(found) == 0) {
		return []*release{r}
	}
	return found
}

// fill reads the layers that are in other files, and returns those files. If mark is set, it marks them as Used.
func (l linker) fill(from *File, r *release, mark bool) (used []*File, err error) {
	for i := range r.layers {
		var file *File
		switch layer := &r.layers[i]; {
		case layer.file != "":
			file, err = l.fillFromFile(from, layer)
		case layer.configMap != "":
			file, err = l.fillFromConfigMap(from, layer, r.home)
		}
		if err != nil {
			return nil, err
		}
		if file != nil {
			used = append(used, file)
			file.Used = file.Used || mark
		}
	}
	return used, nil
}

// fillFromFile fills a layer from the file whose path ends with the layer's path. Only the end can be
// matched, since the repository's root may be above or below the directory that was given. A bare file name
// is so common that a file found in a directory matches it only if it is beside or above the referring file.
func (l linker) fillFromFile(from *File, layer *layer) (*File, error) {
	wanted := "/" + strings.TrimLeft(layer.file, "./")
	origin := slashed(from.Path)
	bareName := !strings.Contains(wanted[1:], "/")
	var best *File
	for _, f := range l.nearestFirst(from, l.byBase[path.Base(layer.file)]) {
		root, matches := strings.CutSuffix(slashed(f.Path), wanted)
		above := strings.HasPrefix(origin, root+"/")
		if !matches || bareName && f.Walked && !above {
			continue
		}
		if best == nil || above && layer.fromRoot && len(slashed(f.Path)) < len(slashed(best.Path)) {
			best = f
		}
	}
	if best == nil {
		return nil, nil
	}
	tree, err := l.read(best.Path)
	layer.tree = tree
	layer.missing = diag.Note{}
	return best, err
}

func slashed(name string) string {
	absolute, _ := filepath.Abs(name)
	return filepath.ToSlash(absolute)
}

func (l linker) fillFromConfigMap(from *File, layer *layer, namespace string) (*File, error) {
	for _, f := range l.nearestFirst(from, l.byObject["ConfigMap "+layer.configMap]) {
		for _, c := range slices.Concat(f.proposed.configMaps, f.dump.configMaps) {
			text := c.data.Get(layer.key)
			if c.name != layer.configMap || text == nil || !c.in(namespace) {
				continue
			}
			if layer.set != nil {
				layer.set = &assignment{pos: text.Pos(), path: layer.target, text: text.Text()}
				return f, nil
			}
			tree, err := text.Document()
			if text.IsPlaceholder() && tree.Kind() != values.Map {
				return f, nil
			}
			layer.tree = tree
			layer.missing = diag.Note{}
			return l.fileOf(tree, f), err
		}
	}
	return nil, nil
}

// fileOf returns the file that a tree was read from, which for a generated
// ConfigMap is not the kustomization.
func (l linker) fileOf(tree *values.Value, fallback *File) *File {
	return cmp.Or(l.byPath[filepath.Clean(tree.Pos().File)], fallback)
}

// nearestFirst orders files by how many leading directories they share with from,
// since a repository with several clusters uses the same names for each.
func (l linker) nearestFirst(from *File, files []*File) []*File {
	dirs := func(f *File) []string { return strings.Split(filepath.Dir(f.Path), string(filepath.Separator)) }
	mine := dirs(from)
	shared := make(map[*File]int, len(files))
	for _, f := range files {
		for i, dir := range dirs(f) {
			if i >= len(mine) || dir != mine[i] {
				break
			}
			shared[f]++
		}
	}
	return slices.SortedStableFunc(slices.Values(files), func(a, b *File) int { return cmp.Compare(shared[b], shared[a]) })
}

// Destinations splits a file's input by the destination cluster of its releases.
// Everything else in the file is under the key "".
func (in *Input) Destinations() map[string]*Input {
	rest := *in
	rest.proposed.releases = nil
	parts := map[string]*Input{"": &rest}
	for _, r := range in.proposed.releases {
		if parts[r.destination] == nil {
			parts[r.destination] = &Input{Walked: in.Walked, Incomplete: in.Incomplete}
		}
		parts[r.destination].proposed.releases = append(parts[r.destination].proposed.releases, r)
	}
	return parts
}
