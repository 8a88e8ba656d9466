package rancher

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A bundle is a directory with the options of its fleet.yaml.
type bundle struct {
	dir, file string
	options   *values.Value
	// owner is the GitRepo or the HelmOp, if any.
	owner *values.Value
}

// An install is a bundle on one cluster.
type install struct {
	bundle
	d       *repo.Deployment
	cluster cluster
	engine  *gotemplate.Engine
	// applied are the bundle's options and the customizations that match, from the weakest to the strongest.
	applied []*values.Value
}

func (b bundle) deploy(d *repo.Deployment) {
	clusters, err := b.clusters(d.Repo)
	if err != nil {
		d.Fail(&diag.InputError{Pos: b.pos(), Err: err})
		return
	}
	var customizations []target
	for _, v := range customizationsOf(b.options) {
		customizations = append(customizations, newTarget(v, ""))
	}
	for _, o := range append(customizationsOf(b.options), b.options) {
		for _, name := range o.At("helm.valuesFiles").Items() {
			d.Take(b.path(name))
		}
	}
	engine := gotemplate.New(gotemplate.Options{Left: "${", Right: "}", Strict: true})
	isDeployed := false
	for _, c := range clusters {
		in := install{bundle: b, d: b.to(d, c), cluster: c, engine: engine, applied: []*values.Value{b.options}}
		for _, t := range customizations {
			if t.matches(c) && (len(in.applied) == 1 || b.options.Get("targetCustomizationMode").Text() == "AllMatches") {
				in.applied = append(in.applied, t.written)
			}
		}
		if !slices.ContainsFunc(in.applied, func(o *values.Value) bool { return isTrue(o.Get("doNotDeploy")) }) {
			isDeployed = true
			in.run()
		}
	}
	if named, found := helm.ChartNamed(b.options.At("helm.chart").Text()); found && !isDeployed {
		d.Unread(named, b.pos(), "no target is known to deploy the bundle")
	}
}

func (b bundle) pos() diag.Pos { return b.options.Pos().Or(b.owner.Pos()).Or(diag.Pos{File: b.file}) }

func (b bundle) path(name *values.Value) string {
	return filepath.Join(b.dir, filepath.FromSlash(name.Text()))
}

// to returns the Deployment to a cluster. Bundles in folders such as clusters/a and clusters/b may use the same titles for other clusters.
func (b bundle) to(d *repo.Deployment, c cluster) *repo.Deployment {
	if c.title == "" {
		return d
	}
	if folder := d.ClusterFolder(b.file); folder != "" && b.owner == nil {
		return d.To(filepath.Base(folder) + "/" + c.title)
	}
	return d.To(c.title)
}

// option returns the strongest setting of an option.
func (in install) option(path string) *values.Value {
	for _, o := range slices.Backward(in.applied) {
		if v := o.At(path); v.Text() != "" {
			return v
		}
	}
	return nil
}

func (in install) namespace() string {
	return cmp.Or(in.owner.At("spec.targetNamespace").Text(), in.option("namespace").Text(), in.option("defaultNamespace").Text(), "default")
}

func (in install) run() {
	name := cmp.Or(in.option("helm.chart"), in.option("helm.repo"))
	isLocal := in.dir != "" && in.option("helm.repo") == nil
	dir := in.path(name)
	switch {
	case isLocal && chart.Is(in.d.Repo, dir):
		r := in.release(name)
		if !in.d.Relevant(dir) && !repo.IsAboutNVIDIA(r.Merge().All) {
			return
		}
		in.apply(in.postRender(r))
		in.apply(chart.Build(in.d, dir, r))
	case isLocal && strings.HasPrefix(name.Text(), ".") && !in.d.IsDir(dir):
		chart.Install(in.d, dir, in.release(name))
	case name != nil && (!isLocal || !in.d.IsDir(dir)):
		in.installRemote(name)
	case in.kustomization() != "":
		in.apply(kustomize.Build(in.d, filepath.Dir(in.kustomization()), kustomize.Options{Pos: in.pos()}))
	case in.dir != "":
		in.apply(in.manifests())
	}
}

func (in install) apply(objects []*values.Value) {
	// Unlike defaultNamespace, namespace moves the objects that name another.
	if in.owner.At("spec.targetNamespace").Text() != "" || in.option("namespace") != nil {
		objects = slices.Clone(objects)
		for i, object := range objects {
			objects[i] = object.Without("metadata", "namespace")
		}
	}
	in.d.Apply(repo.WithDefaultNamespace(objects, in.namespace())...)
}

func (in install) installRemote(name *values.Value) {
	address, query, _ := strings.Cut(name.Text(), "?")
	named, isNamed := helm.ChartNamed(address)
	isAbout := func(o *values.Value) bool {
		return repo.IsAboutNVIDIA(o.Get("helm")) || slices.ContainsFunc(o.At("helm.valuesFiles").Items(), func(file *values.Value) bool { return in.d.Mentions(in.path(file)) })
	}
	if !isNamed && !slices.ContainsFunc(in.applied, isAbout) {
		return
	}
	r := in.release(name)
	r.Chart = named
	if version := helm.VersionIn(address); version != "" {
		r.Version = site.Given(version, "helm.chart", r.Pos)
	} else if query != "" {
		r.Version.Known = false // It is that of a revision in Git.
	}
	in.apply(in.postRender(r))
	in.d.Install(helm.Recognise(r, !isNamed)...)
}

// release returns the bundle's release, without its chart.
func (in install) release(name *values.Value) *helm.Release {
	r := &helm.Release{Object: "bundle " + filepath.Base(in.dir), Layers: in.layers()}
	if in.dir == "" {
		r.Object = repo.RefOf(in.owner).String()
	}
	r.Pos = name.Pos().Or(in.pos())
	r.Install = site.Install{Release: cmp.Or(in.option("helm.releaseName"), in.options.Get("name")).Text(), Namespace: in.namespace(), Version: in.fact("helm.version")}
	r.Repository = in.fact("helm.repo")
	return r
}

func (in install) fact(path string) site.Fact[string] {
	v := in.option(path)
	return site.Fact[string]{Value: v.Text(), Known: !v.IsPlaceholder(), Path: path, Pos: v.Pos().Or(in.options.Locate("helm"))}
}
