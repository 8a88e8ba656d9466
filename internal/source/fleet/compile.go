package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// Output is the result of compiling a cluster. The positions in its values point
// to the fleet lines that they were derived from.
type Output struct {
	Cluster string
	// Releases are the GPU Operator's release, and then the DRA driver's if it is used.
	Releases []*Release
	// Objects are the Prerequisites, and then the DeviceClasses and quotas.
	Objects []*values.Value
	// Prerequisites are the objects that the charts' pods need and that no chart makes.
	Prerequisites []*values.Value
	// Pools and Offering are gpufleet's own documents.
	Pools, Offering *values.Value
	Conflicts       []Conflict
	Unsupported     []Unsupported
	// Kept describes the settings and objects that are included only because they may still be in use.
	Kept []string
	// Undeclared are the components that may still be in use, but cannot be kept
	// because the fleet no longer says which version to install.
	Undeclared []string
}

// A Release is a chart to install.
type Release struct {
	Chart site.Chart
	// Component is its key under gpu.components.
	Component string
	// Name is the chart's name in its Repository.
	Name, Repository string
	RepositoryPos    diag.Pos
	// Derived is set if Repository contains the output of gpufleet chart derive, and not the upstream chart.
	Derived bool
	site.Install
	// Values are for this release of the chart. Intended are the same without the workarounds for its templates.
	Values, Intended *values.Value
	// Reasons say why the fleet requires some of the Values.
	Reasons []Reason
}

// Upstream returns the facts that gpufleet knows about this version of the chart.
func (r *Release) Upstream() *nvidia.Release {
	release, _ := nvidia.For(r.Chart, r.Version.Value)
	return release
}

// ClaimsGPUResource reports whether the upstream chart, under these values, gives
// its own DeviceClass the device plugin's resource name.
func (r *Release) ClaimsGPUResource() bool {
	enabled, _ := r.Values.At(allocpolicy.PathDRAGPUsEnabled).Bool()
	return enabled && r.Chart == site.DRAChart && r.Upstream().ClaimsGPUResource
}

// Release returns the release of a chart, or nil.
func (o *Output) Release(chart site.Chart) *Release {
	for _, r := range o.Releases {
		if r.Chart == chart {
			return r
		}
	}
	return nil
}

// Compile returns the releases and objects that the fleet declares for the cluster, plus the old
// settings in keep. With the zero Keep, the result is the end state. A cluster without pools
// gets no releases or objects, unless its nodes still have to be taken out of earlier pools.
func (c *Cluster) Compile(keep Keep) *Output {
	out := &Output{Cluster: c.Name, Pools: c.poolsDocument(), Offering: c.offeringDocument()}
	if len(c.Pools) == 0 && !keep.managed {
		return out
	}
	if component := c.Operator(); component != nil {
		out.add(c.releaseOf(site.OperatorChart, component), c.operatorValues(component, keep))
	} else if keep.managed {
		out.Undeclared = append(out.Undeclared, allocpolicy.ComponentGPUOperator)
	}
	if component := c.DRA(); component != nil {
		if d := c.draValues(component, keep); d != nil {
			out.add(c.releaseOf(site.DRAChart, component), d)
		}
	} else if keep.dra {
		out.Undeclared = append(out.Undeclared, allocpolicy.ComponentDRADriver)
	}
	c.lock(out)
	kept := c.keptClasses(keep)
	out.Prerequisites = append(c.criticalQuotas(out.Releases), out.Prerequisites...)
	out.Objects = slices.Concat(out.Prerequisites, c.deviceClasses(kept), c.quotas(kept, keep.quotas))
	for _, class := range kept {
		if aliasedClass(class) != "" {
			out.Kept = append(out.Kept, fmt.Sprintf("the resource %s, as DeviceClass %s", class.Resource.Value, class.Name))
		} else {
			out.Kept = append(out.Kept, "DeviceClass "+class.Name)
		}
	}
	c.recordFenceScope(out)
	return out
}

func (o *Output) add(r *Release, d *derivation) {
	r.Intended = d.tree
	if r.Chart == site.OperatorChart {
		o.Prerequisites = append(o.Prerequisites, d.adaptOperator(r)...)
	}
	o.Unsupported = append(o.Unsupported, d.dropUnsupported(r)...)
	r.Values = d.tree
	r.Reasons = d.reasons
	o.Releases = append(o.Releases, r)
	o.Conflicts = append(o.Conflicts, d.conflicts...)
	o.Kept = append(o.Kept, d.kept...)
}

// releaseOf returns a component's release without its values: the chart's source, and where it is installed.
func (c *Cluster) releaseOf(chart site.Chart, component *Component) *Release {
	upstream, _ := nvidia.For(chart, component.Version)
	r := &Release{Chart: chart, Name: upstream.ChartName, Repository: upstream.Repository}
	for _, entry := range allocpolicy.Descriptor() {
		if c.component(entry.Component) == component {
			r.Component = entry.Component
		}
	}
	r.Version = site.Given(component.Version, "version", component.Pos("version"))
	defaultName := "gpu-operator"
	if chart == site.DRAChart {
		defaultName = "nvidia-dra-driver-gpu"
	}
	r.Release = cmp.Or(component.Release, defaultName)
	r.Namespace = cmp.Or(component.Namespace, defaultName)
	r.Repository = cmp.Or(component.Repository, r.Repository)
	r.RepositoryPos = component.Pos("repository")
	if component.Derived != nil {
		r.RepositoryPos = component.Derived.Pos("repository")
		r.Repository = component.Derived.Repository
		r.Derived = true
		r.DerivedVersion = component.Derived.Version
	}
	return r
}

// Input returns the output as a manifest.Input, so that the same code evaluates a
// fleet and the files that are rendered from it.
func (o *Output) Input() (*manifest.Input, error) {
	in := &manifest.Input{}
	for _, r := range o.Releases {
		in.AddValues(r.Chart, r.Install, r.Values)
	}
	for _, doc := range append([]*values.Value{o.Pools, o.Offering}, o.Objects...) {
		if err := in.Add(doc); err != nil {
			return nil, err
		}
	}
	return in, nil
}

// firstPool returns the first pool for which want is true, or nil.
func (c *Cluster) firstPool(want func(*Pool) bool) *Pool {
	if i := slices.IndexFunc(c.Pools, want); i >= 0 {
		return c.Pools[i]
	}
	return nil
}

func advertisedBy(a site.Advertiser) func(*Pool) bool {
	return func(p *Pool) bool { return p.Advertiser == a }
}

// because returns a note, positioned at one of the pool's keys, that explains a derived value.
func (p *Pool) because(key, what string) diag.Note {
	return diag.Notef(p.Pos(key), "pool %s %s", p.Name, what)
}
