package repo

import (
	"errors"
	"io/fs"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Deployment records what one root, or one object, sends to one cluster.
type Deployment struct {
	// Repo is empty for an object of a dump, since the files that were given are not known to be those that it ran.
	*Repo
	// Root is the file from which this all began.
	Root string
	// Cluster names the cluster, and is empty while no tool has named one.
	Cluster string
	// Live is set if the object came from an API server.
	Live bool

	tool string
	run  *run
	out  *output
}

// An output is all that one call of Read or Reconcile recorded.
type output struct {
	parts []*Part
	taken map[string]bool
	err   error
}

// A Part is what one root sends to one cluster.
type Part struct {
	Cluster  string
	Objects  []*values.Value
	Releases []*helm.Release
	// Refusals say why a tool will fail to deploy one of NVIDIA's components.
	Refusals []diag.Note
	// Unset are the sources that still name a placeholder of gpufleet's for a repository.
	Unset []diag.Note
	// Unread are the releases that were seen and not understood, and Unused those that are not deployed.
	Unread, Unused []site.Sighting
	// Depth is how many tools and controllers, one after another, show that the part is deployed.
	Depth int
}

func partFor(parts *[]*Part, cluster string) *Part {
	i := slices.IndexFunc(*parts, func(p *Part) bool { return p.Cluster == cluster })
	if i < 0 {
		i = len(*parts)
		*parts = append(*parts, &Part{Cluster: cluster})
	}
	return (*parts)[i]
}

func (d *Deployment) part() *Part { return partFor(&d.out.parts, d.Cluster) }

// To returns a Deployment to the cluster of that name, which is what the report and --cluster call it.
// Whatever goes to the same name is one cluster, from whichever root.
func (d *Deployment) To(cluster string) *Deployment {
	other := *d
	other.Cluster = cluster
	return &other
}

// Take records that the files were taken in. None of them is then a root, or judged by itself.
func (d *Deployment) Take(paths ...string) {
	for _, path := range paths {
		if path, given := d.Path(path); given {
			d.out.taken[path] = true
		}
	}
}

// Apply sends objects to the cluster, where the Controllers act on them.
func (d *Deployment) Apply(objects ...*values.Value) {
	part := d.part()
	for _, object := range objects {
		if items := object.Get("items"); items.Kind() == values.List {
			d.Apply(items.Items()...)
		} else if object.Get("kind") != nil {
			part.Objects = append(part.Objects, object)
			if RefOf(object).Kind == site.KindClusterPolicy {
				d.wantConfigs(object.Get("spec"))
			}
		}
	}
}

// Install records releases of NVIDIA's charts. It fills in their Tool, and adds the files of their layers to their Files.
func (d *Deployment) Install(releases ...*helm.Release) {
	for _, r := range releases {
		installed := *r
		installed.Tool = d.tool
		for _, patch := range r.Patches {
			installed.PostRender(patch)
		}
		installed.Files = filesOf(&installed)
		all := r.Merge().All
		secret.Learn(all)
		d.wantConfigs(all)
		part := d.part()
		part.Releases = append(part.Releases, &installed)
	}
}

// filesOf returns the files in which a release and its values are written, with its own first.
func filesOf(r *helm.Release) []string {
	var files []string
	add := func(file string) {
		if file != "" && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	add(r.Pos.File)
	add(r.Version.Pos.File)
	for _, l := range r.Layers {
		add(l.Tree.Pos().File)
		for _, f := range l.Tree.Walk() {
			add(f.Value.Pos().File)
		}
		if l.Set != nil {
			add(l.Set.Pos.File)
		}
	}
	for _, file := range r.Files {
		add(file)
	}
	return files
}

// ValuesFile takes in a file of values, which is named at pos. One that was not given is a missing layer.
func (d *Deployment) ValuesFile(pos diag.Pos, path string) (helm.Layer, error) {
	path, _ = d.Path(path)
	text, err := d.Text(path)
	if errors.Is(err, fs.ErrNotExist) {
		return helm.Missing(pos, "the values file %s was not given", path), nil
	}
	if err != nil {
		return helm.Layer{}, err
	}
	d.Take(path)
	tree, err := values.ParseLayers(diag.Pos{File: path, Line: 1, Column: 1}, text)
	return helm.Layer{Tree: tree}, err
}

// Refuse records an error that the input proves: the tool will fail to deploy one of NVIDIA's components.
func (d *Deployment) Refuse(pos diag.Pos, format string, args ...any) {
	part := d.part()
	part.Refusals = append(part.Refusals, diag.Notef(pos, format, args...))
}

// Unset records a source that still names a placeholder of gpufleet's for a repository.
func (d *Deployment) Unset(pos diag.Pos, format string, args ...any) {
	part := d.part()
	part.Unset = append(part.Unset, diag.Notef(pos, format, args...))
}

// Unread records a release that is or may be deployed, and cannot be judged. chart is empty if it is not known
// which of NVIDIA's it is. The reason should say what would let it be judged.
func (d *Deployment) Unread(chart site.Chart, pos diag.Pos, format string, args ...any) {
	part := d.part()
	part.Unread = append(part.Unread, site.Sighting{Chart: chart, Note: diag.Notef(pos, format, args...)})
}

// Unused records a release that is declared and not deployed, such as one that is turned off.
func (d *Deployment) Unused(chart site.Chart, pos diag.Pos, format string, args ...any) {
	part := d.part()
	part.Unused = append(part.Unused, site.Sighting{Chart: chart, Note: diag.Notef(pos, format, args...)})
}

// Fail records that a file of one of NVIDIA's releases does not parse, or is past a limit. If
// the root is deployed, that ends the command. A nil error does nothing.
func (d *Deployment) Fail(err error) {
	if d.out.err == nil {
		d.out.err = err
	}
}

// Find returns the object that the cluster has under that name, or nil if the input does not show which it is.
// It may return nil at first: Read or Reconcile is called again once the object is known.
func (d *Deployment) Find(ref Ref) *values.Value {
	if ref.Name == "" {
		return nil
	}
	found := d.run.lookUp(d.Cluster, ref)
	if len(found) == 0 || slices.ContainsFunc(found[1:], func(other *values.Value) bool { return !values.Equal(other, found[0]) }) {
		return nil
	}
	return found[0]
}

// MayHave reports whether the input has an object of that name for the cluster, or several that differ.
func (d *Deployment) MayHave(ref Ref) bool {
	return ref.Name != "" && len(d.run.lookUp(d.Cluster, ref)) > 0
}

// FindAll is like Find, for all the objects of a kind in a namespace, or in any if that is empty.
func (d *Deployment) FindAll(group, kind, namespace string) []*values.Value {
	return d.run.lookUp(d.Cluster, Ref{Group: group, Kind: kind, Namespace: namespace})
}
