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
	// Used is set by Link on a file that another refers to. Its content then counts there.
	Used bool
}

// linker resolves the references between files.
type linker struct {
	files  []*File
	byPath map[string]*File
	// byBase is by a file's name, and byObject by the kind and name of what it holds.
	byBase, byObject map[string][]*File
	read             func(path string) (*values.Value, error)
}

// Link finds what Applications, HelmReleases and kustomizations refer to among
// the files that were given, and nowhere else. read returns a file's values.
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
	l.overlay()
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
			f.doubt(r.doubt)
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
		if g.open {
			data = append(data, values.F("${literals}", values.NewString(g.pos, "${literals}")))
		}
		for _, entry := range g.files {
			key := entry[0]
			name := entry[1]
			text := values.NewString(g.pos, "${"+name+"}")
			if source := l.byPath[name]; source != nil {
				if doc, err := l.read(source.Path); err == nil {
					text = values.Embed(cmp.Or(doc, values.NewMap(g.pos)))
					source.Used = source.Used || len(source.proposed.migConfigs)+len(source.proposed.pluginConfigs) > 0
				}
			}
			data = append(data, values.F(key, text))
		}
		f.proposed.configMaps = append(f.proposed.configMaps, &configMap{name: g.name, namespace: g.namespace, pos: g.pos, data: values.NewMap(g.pos, data...)})
	}
}

func (l linker) link(f *File, o *objects) error {
	for _, r := range o.releases {
		l.nameChart(f, r)
		if _, err := l.fill(f, r, true); err != nil {
			return err
		}
	}
	for _, r := range o.unresolved {
		l.nameChart(f, r)
		used, err := l.fill(f, r, false)
		if err != nil && r.Chart != "" {
			return err
		}
		found := settle(r)
		for _, file := range used {
			file.Used = file.Used || len(found) > 0
		}
		o.releases = append(o.releases, found...)
	}
	o.unresolved = nil
	return nil
}

// nameChart takes the repository from the source that a HelmRelease names, and under chartRef the chart and its version too.
func (l linker) nameChart(from *File, r *release) {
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

// settle returns the releases of NVIDIA's charts that a carrier makes: those
// under its umbrella, or else its own.
func settle(r *release) []*release {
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
		chart = "" // a chart of another name has keys of its own
	}
	r.Chart = cmp.Or(r.Chart, chart)
	if r.Chart != "" && (own || len(found) == 0) {
		return []*release{r}
	}
	return found
}

// fill reads the layers that are in other files, and returns those files.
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

// fillFromFile finds a path whose beginning is not known: the root of a
// repository may lie above or below the directory that was given. A bare name
// is too common to be looked for anywhere but above the file that refers to it.
func (l linker) fillFromFile(from *File, layer *layer) (*File, error) {
	wanted := "/" + strings.TrimLeft(layer.file, "./")
	origin := slashed(from.Path)
	var best *File
	for _, f := range l.nearestFirst(from, l.byBase[path.Base(layer.file)]) {
		root, matches := strings.CutSuffix(slashed(f.Path), wanted)
		above := strings.HasPrefix(origin, root+"/")
		switch {
		case !matches || !above && f.Walked && !strings.Contains(wanted[1:], "/"):
		case best == nil, above && layer.fromRoot && len(slashed(f.Path)) < len(slashed(best.Path)):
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

// nearestFirst orders files by how many directories they share with from, since
// a repository of several clusters repeats its names.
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

// Destinations splits a file's input by the Argo CD destination of its
// releases. All else in the file is under "".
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
