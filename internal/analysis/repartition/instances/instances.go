// Package instances has invented clusters with pending pods, for tests and benchmarks. Their optima are from HiGHS 1.15.1,
// on a program with a variable for each node and each layout.
package instances

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/json"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis/repartition"
	"gpufleet.dev/gpufleet/internal/model/gpu"
)

//go:embed instances.json.gz
var compressed []byte

// An Instance is a cluster in which each pod takes any one device of its class.
type Instance struct {
	Name, Why string
	Classes   map[string]Class
	// Layouts has the geometry of each GPU of a node, which is empty for a whole one.
	Layouts map[string][]gpu.Geometry
	Nodes   []Node
	// Pending counts pods by class.
	Pending map[string]int
	// Greedy is the score of a choice like that of nos, which drains nodes by name until nothing lacks.
	Optimum, Greedy repartition.Score
}

// A Class is a MIG profile, or whole GPUs, of some models.
type Class struct {
	Models []string
	MIG    string
}

// A Node is a node of an Instance.
type Node struct {
	Name, Model, Layout string
	// Running counts pods by class. Protected of them may not be evicted.
	Running   map[string]int
	Protected int
	// MIGDevices are the GPUs that may be partitioned, or nil for all.
	MIGDevices []int
}

// Partitions reports whether the GPU with that index may be partitioned.
func (n Node) Partitions(index int) bool {
	return n.MIGDevices == nil || slices.Contains(n.MIGDevices, index)
}

// All returns the instances, the smallest first.
func All() ([]Instance, error) {
	text, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	var all []Instance
	err = json.NewDecoder(text).Decode(&all)
	return all, err
}

// ClassOf returns the class of a model's profile, which is "" for a whole GPU. It returns "" if there is none.
func (in Instance) ClassOf(model, profile string) string {
	for name, c := range in.Classes {
		if c.MIG == profile && slices.Contains(c.Models, model) {
			return name
		}
	}
	return ""
}

// Geometries returns the ways to fill one GPU of a model with devices that have a class. The last may be the whole GPU.
func (in Instance) Geometries(model string) []gpu.Geometry {
	m := gpu.ByID(model)
	all := m.Geometries(slices.DeleteFunc(m.ProfileNames(), func(profile string) bool { return in.ClassOf(model, profile) == "" }))
	if in.ClassOf(model, "") != "" {
		all = append(all, nil)
	}
	return all
}

// Devices counts the devices of one GPU by class.
func (in Instance) Devices(model string, g gpu.Geometry) map[string]int {
	if len(g) == 0 {
		g = gpu.Geometry{"": 1}
	}
	devices := map[string]int{}
	for profile, n := range g {
		devices[in.ClassOf(model, profile)] += n
	}
	return devices
}

// Problem returns the instance with a supply and a demand for each class, and a kind for each model.
func (in Instance) Problem() *repartition.Problem {
	classes := slices.Sorted(maps.Keys(in.Classes))
	add := func(to repartition.Counts, byClass map[string]int, times int) {
		for class, n := range byClass {
			to[slices.Index(classes, class)] += n * times
		}
	}
	p := &repartition.Problem{Free: repartition.Counts{}}
	for i, class := range classes {
		p.Supplies = append(p.Supplies, []int{i})
		p.Pending = append(p.Pending, in.Pending[class])
	}
	var models []string
	for _, n := range in.Nodes {
		if !slices.Contains(models, n.Model) {
			models = append(models, n.Model)
			var layouts []repartition.Counts
			for i, g := range in.Geometries(n.Model) {
				layouts = append(layouts, repartition.Counts{})
				add(layouts[i], in.Devices(n.Model, g), 1)
			}
			p.Kinds = append(p.Kinds, layouts)
		}
		node := repartition.Node{
			Kind: slices.Index(models, n.Model), Reversible: true,
			Free: repartition.Counts{}, Kept: repartition.Counts{}, Running: repartition.Counts{},
		}
		if n.Protected > 0 {
			node.Free = p.Free
		}
		for i, g := range in.Layouts[n.Layout] {
			add(node.Free, in.Devices(n.Model, g), 1)
			if n.Partitions(i) {
				node.Slots++
			} else {
				add(node.Kept, in.Devices(n.Model, g), 1)
			}
		}
		add(node.Free, n.Running, -1)
		add(node.Running, n.Running, 1)
		for _, pods := range n.Running {
			node.Evictions += pods
		}
		if n.Protected == 0 {
			p.Nodes = append(p.Nodes, node)
		}
	}
	return p
}
