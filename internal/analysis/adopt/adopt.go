// Package adopt writes the fleet that describes a cluster as it is today.
//
// Adoption must disturb nothing. So each draft is put on trial against its own
// source, and a node that it would disturb is left outside every pool.
package adopt

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/constraint"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A Source is one cluster to adopt.
type Source struct {
	// Name is the cluster's name in the fleet, and Context its kubeconfig context, if that is known.
	Name, Context string
	// Settings is all of the input, and Observed its dump alone, or nil.
	Settings, Observed *allocation.Allocation
	// Measured is nil without a dump or a measurement.
	Measured *constraint.Measured
	// Findings are the input's own. The fleet may repeat them.
	Findings diag.Findings
}

// Today returns the best account of what the nodes do: the dump's, unless it
// lacks the settings that other input has.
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

// A Trial judges a fleet against the source.
type Trial func(*fleet.Cluster) (Verdict, error)

// A Verdict is what a fleet would do to its source.
type Verdict struct {
	Findings diag.Findings
	// Drained gives the causes for each node that a plan drains.
	Drained map[string]string
	// Installed is the cluster under the widened render, and End once the nodes
	// are in their pools. Installed is nil without nodes.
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
	// ToSupply says what the fleet lacks, and cannot be rendered without.
	ToSupply []string
	// Problems are the ways in which the fleet would still disturb its source.
	Problems []string

	text []byte
}

// An Exclusion is the nodes that are in no pool for one reason.
type Exclusion struct {
	Nodes []string
	Why   string
}

// concessions are what the trials so far have shown to be needed.
type concessions struct {
	// outside gives the reason for each node to leave out.
	outside map[string]string
	waivers []string
}

// Adopt returns the fleet for a source.
func Adopt(source Source, try Trial) (*Adoption, error) {
	conceded := concessions{outside: map[string]string{}}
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
		if !conceded.yield(d, harms) {
			for _, h := range harms {
				a.Problems = append(a.Problems, h.String())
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
	pools    []*pool
	classes  []*class
	// outside gives the reason for each GPU node that is in no pool.
	outside  map[string]string
	notes    []string
	toSupply []string
	// unversioned are the components whose version the input does not give.
	unversioned []string
}

func newDraft(source Source, conceded concessions) *draft {
	d := &draft{Source: source, today: source.Today(), conceded: conceded, outside: map[string]string{}}
	d.chooseProfile()
	d.chooseStrategy()
	d.formPools()
	d.nameClasses()
	return d
}

// adoption reads the draft back from its text, so that what is tried is what is written.
func (d *draft) adoption() (*Adoption, error) {
	components := d.components()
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
	for _, component := range d.unversioned {
		layer = layer.With([]string{"gpu", "components", component, "version"}, text(nvidia.Newest(charts[component]).Version))
	}
	a.Fleet, err = fleet.New(d.Name, layer)
	if err != nil {
		return nil, err
	}
	a.Fleet.UID = d.uid()
	return a, nil
}

// uid returns that of the namespace kube-system, or "".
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

// operator returns the GPU Operator as the strongest input has it, or nil.
func (d *draft) operator() *site.Operator {
	return cmp.Or(d.Settings.Site.Operator, d.today.Site.Operator)
}

// running returns the GPU Operator as it is today, or failing that as it
// will be, or nil. Given values may be a change that is still to come.
func (d *draft) running() *site.Operator {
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
