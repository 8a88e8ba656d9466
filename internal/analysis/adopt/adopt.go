// Package adopt writes the fleet that describes a cluster as it is today.
//
// Adoption must not disturb the cluster. So each draft fleet is evaluated against
// its source, and a node that the draft would disturb is left out of every pool.
package adopt

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/constraint"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A Source is one cluster to adopt.
type Source struct {
	// Name is the cluster's name in the fleet. Context is its kubeconfig context, if known.
	Name, Context string
	// Settings is predicted from the whole input. Observed is predicted from the dump alone, and is nil without one.
	Settings, Observed *allocation.Allocation
	// Measured is nil without a dump or a measurement.
	Measured *constraint.Measured
	// Findings are the problems that the input already has. The fleet is allowed to repeat them.
	Findings diag.Findings
}

// Today returns the best prediction of what the nodes do now. That is Observed,
// unless the dump lacks some of the operator's settings.
func (s Source) Today() *allocation.Allocation {
	if s.Observed != nil && showsSettings(s.Observed.Site) {
		return s.Observed
	}
	return s.Settings
}

// showsSettings reports whether a dump has all the operator's settings, or shows that there is no operator.
func showsSettings(s *site.Site) bool {
	op := s.Operator
	plugin := operatorPlugin(s)
	if op == nil {
		return s.HasAll(site.KindDaemonSet)
	}
	seen := func(ref site.ConfigMapRef) bool { return ref.Name.Value == "" || ref.Found != site.Unknown }
	return (op.Spec != nil || op.Release != nil) && seen(op.MIG.ConfigMap) && (plugin == nil || seen(plugin.ConfigMap))
}

// A Trial evaluates a draft fleet against the source.
type Trial func(*fleet.Cluster) (Verdict, error)

// A Verdict is what a fleet would do to its source.
type Verdict struct {
	Findings diag.Findings
	// Drained maps each node that a plan would drain to the causes.
	Drained map[string]string
	// Installed is the cluster once the render is installed, with its old configs kept. It is
	// nil without nodes. End is the cluster once the nodes are in their pools.
	Installed, End *allocation.Allocation
}

// An Adoption is one cluster of the fleet.
type Adoption struct {
	Source Source
	Fleet  *fleet.Cluster
	// Members counts each pool's nodes.
	Members map[string]int
	// Outside are the GPU nodes that are in no pool.
	Outside []Exclusion
	// Notes say what the fleet could not express, or had to assume.
	Notes []string
	// ToSupply lists what the user must add before the fleet can be rendered.
	ToSupply []string
	// Problems are the ways in which the fleet would still disturb its source.
	Problems []string

	text []byte
}

// An Exclusion lists the nodes that are left out of every pool for the same reason.
type Exclusion struct {
	Nodes []string
	Why   string
}

// concessions are the exclusions and waivers that the trials so far have shown to be needed.
type concessions struct {
	// outside gives the reason for each node to leave out.
	outside map[string]string
	// empty gives the reason for each pool without nodes to leave out. nodesOnly, if set, says why the pools must allow nothing but the nodes.
	empty     map[emptyPool]string
	nodesOnly string
	waivers   []string
}

// Adopt returns the fleet for a source.
func Adopt(source Source, try Trial) (*Adoption, error) {
	s := source.Settings.Site
	if len(s.Nodes) == 0 && slices.ContainsFunc(s.Releases, func(r *site.Release) bool { return r.Chart == site.PluginChart }) {
		return nil, fmt.Errorf("a fleet uses the GPU Operator's device plugin, and would lose the values of the chart %s; "+
			"give a dump or --live too, and its nodes are left outside the pools", site.PluginChart)
	}
	conceded := concessions{outside: map[string]string{}, empty: map[emptyPool]string{}}
	for {
		d := newDraft(source, conceded)
		a, err := d.adoption()
		if err != nil {
			return nil, err
		}
		verdict, err := try(a.Fleet)
		if err != nil {
			return nil, err
		}
		harms := d.harms(verdict)
		if changed := conceded.addFor(d, harms); !changed {
			for _, h := range harms {
				a.Problems = append(a.Problems, h.String())
			}
			if verdict.End != nil {
				a.Notes = append(a.Notes, d.templateNotes(verdict.End)...)
			}
			return a, nil
		}
	}
}

// A draft is one attempt at the fleet.
type draft struct {
	Source
	today    *allocation.Allocation
	conceded concessions

	profile  profile
	strategy string
	// models describe the GPUs that the catalogue lacks.
	models  []*gpu.Model
	pools   []*pool
	classes []*class
	// labelOf has the label that selects each template's nodes, and labelOfNode has it by the names of those nodes.
	labelOf     map[*site.NodeTemplate]label
	labelOfNode map[string]label
	// outside gives the reason for each GPU node that is in no pool.
	outside  map[string]string
	notes    []string
	toSupply []string
	// unversioned are the components whose version the input does not give.
	unversioned []string
	// refusal says why no fleet could stand for the source.
	refusal error
}

func newDraft(source Source, conceded concessions) *draft {
	d := &draft{Source: source, today: source.Today(), conceded: conceded, outside: map[string]string{}}
	d.chooseProfile()
	d.chooseStrategy()
	d.describeModels()
	d.formPools()
	d.nameClasses()
	return d
}

// adoption writes the draft as text and parses it again, so that the trial evaluates exactly what is written.
func (d *draft) adoption() (*Adoption, error) {
	components := d.components()
	if d.refusal != nil {
		return nil, d.refusal
	}
	quotas := d.quotasTree()
	d.noteTheRest()
	a := &Adoption{Source: d.Source, Members: map[string]int{}, Outside: d.exclusions(), Notes: d.notes, ToSupply: d.toSupply}
	for _, p := range d.pools {
		a.Members[p.name] = len(p.nodes)
	}
	a.text = d.write(components, quotas, a.Outside)
	layer, err := values.ParseLayers(diag.Pos{File: valuesPath(d.Name), Line: 1, Column: 1}, a.text)
	if err != nil {
		return nil, fmt.Errorf("read back the fleet of cluster %s: %w", d.Name, err)
	}
	// A component without a version is tried with the newest known release, but that version is never written.
	for _, component := range d.unversioned {
		layer = layer.With([]string{"gpu", "components", component, "version"}, text(nvidia.Newest(fleet.ChartOf(component)).Version))
	}
	a.Fleet, err = fleet.New(d.Name, layer)
	if err != nil {
		return nil, err
	}
	a.Fleet.UID = d.uid()
	return a, nil
}

// uid returns the UID of the Namespace kube-system, or "".
func (s Source) uid() string { return s.Settings.Site.Cluster.UID }

func (d *draft) exclusions() []Exclusion {
	var all []Exclusion
	for _, n := range d.today.Site.Nodes {
		why, left := d.outside[n.Name]
		if !left {
			continue
		}
		i := slices.IndexFunc(all, func(e Exclusion) bool { return e.Why == why })
		if i < 0 {
			i = len(all)
			all = append(all, Exclusion{Why: why})
		}
		all[i].Nodes = append(all[i].Nodes, n.Name)
	}
	return all
}

func (d *draft) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(d.notes, note) {
		d.notes = append(d.notes, note)
	}
}

// operator returns the GPU Operator's settings, preferring the given values to the dump. It may return nil.
func (d *draft) operator() *site.Operator {
	return cmp.Or(d.Settings.Site.Operator, d.today.Site.Operator)
}

// runningOperator is like operator but prefers today's settings, because the
// given values may be a change that is not installed yet.
func (d *draft) runningOperator() *site.Operator {
	return cmp.Or(d.today.Site.Operator, d.Settings.Site.Operator)
}

// nodes returns the groups of GPU nodes that exist.
func (d *draft) nodes() []*allocation.Node {
	return slices.DeleteFunc(slices.Clone(d.today.Nodes), func(n *allocation.Node) bool { return n.Seen == nil })
}

// operatorPlugin returns the device plugin that the operator runs in s, or nil.
func operatorPlugin(s *site.Site) *site.Plugin {
	if i := slices.IndexFunc(s.Plugins, func(p *site.Plugin) bool { return p.Runner == site.ByOperator }); i >= 0 {
		return s.Plugins[i]
	}
	return nil
}
