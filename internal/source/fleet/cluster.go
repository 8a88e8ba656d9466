package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/constraint"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Cluster is one cluster of a fleet, with its layers merged and its names resolved.
type Cluster struct {
	Name string
	// Context is the kubeconfig context of the cluster, if the fleet gives one.
	Context string
	// UID is the UID of the kube-system namespace in the real cluster that this entry is tied to, or "".
	UID string
	// Ties is the Repo.Ties method of the cluster's fleet, or nil if the cluster is evaluated without its fleet.
	Ties func(uid string) []string
	// Entry is the content of File, the cluster's own file under fleet/.
	Entry *values.Value
	File  string
	// Files is the number of files that the cluster was read from.
	Files  int
	Layers []*values.Value
	Spec   Spec
	// Problems are the invalid keys and values. A pool or class with a problem is left
	// out, so that the rest can still be checked.
	Problems []values.Problem

	Profile Profile
	// Pools and Classes are in the order in which they were written.
	Pools   []*Pool
	Classes []*Class
	// models are the fleet's own, by id.
	models map[string]*gpu.Model

	// ImportID is the value of KeyImport. It is empty unless gpufleet import wrote the cluster.
	ImportID string
	// EmptyLayer is the path of a layer whose file has zero bytes, as a failed command can leave behind, or "".
	EmptyLayer string
	// unreadLayers returns the layers that no cluster reads. It is nil if the cluster was not read from a directory.
	unreadLayers func() []*values.Value
	// fleetLayers returns the layers of all the fleet's clusters. It is nil in the same case.
	fleetLayers func() []*values.Value
}

// New merges a cluster's layers, from the weakest to the strongest.
func New(name string, layers ...*values.Value) (*Cluster, error) {
	c := &Cluster{Name: name, Layers: layers}
	merged := cascade(layers)
	tree := merged.Get("gpu")
	if format, _ := tree.Get("format").Int(); format > Format {
		return nil, diag.Errorf(tree.Locate("format"), "gpu.format %d needs a newer gpufleet; this one reads format %d", format, Format)
	}
	c.Problems = values.Decode(tree, "gpu", &c.Spec)
	for i, p := range c.Problems {
		if strings.HasPrefix(p.Path, "gpu.pools.") && strings.HasSuffix(p.Path, ".gpus") {
			c.Problems[i].Fix = "write the number of GPUs on one node, such as 4, or all the numbers that a node may have, such as [1, 4]"
		}
	}
	for i, p := range c.Problems {
		if p.Key == "" && strings.HasPrefix(p.Path, "gpu.flux.") && strings.HasSuffix(p.Path, "ecretRef") {
			c.Problems[i].Fix = "write {name: NAME}, as Flux does"
		}
	}
	c.adviseMIGDevices()
	c.findMisplacedKeys(merged)
	c.validate()
	c.selectProfile()
	c.resolveModels()
	c.resolvePools()
	c.resolveClasses()
	return c, nil
}

// cascade merges the layers. A null removes what a weaker layer set. In a chart's values,
// a null that has nothing to remove is kept, so that Helm removes the chart's default.
func cascade(layers []*values.Value) *values.Value {
	var merged *values.Value
	for _, layer := range layers {
		merged = removeNulls(values.Merge(merged, layer), merged, nil)
	}
	return merged
}

func removeNulls(tree, weaker *values.Value, path []string) *values.Value {
	if tree.Kind() != values.Map || tree == weaker {
		return tree
	}
	forHelm := len(path) >= 4 && path[1] == "components" && path[3] == "values"
	var kept []values.Field
	for _, f := range tree.Fields() {
		if f.Value.IsSet() {
			f.Value = removeNulls(f.Value, weaker.Get(f.Key), append(slices.Clip(path), f.Key))
		} else if !forHelm || weaker.Get(f.Key).IsSet() {
			continue
		}
		kept = append(kept, f)
	}
	return values.NewMap(tree.Pos(), kept...)
}

func (c *Cluster) problem(pos diag.Pos, format string, args ...any) {
	c.Problems = append(c.Problems, values.Problem{Pos: pos, Message: fmt.Sprintf(format, args...)})
}

// oneOf records a problem if value is set and is not one of words.
func oneOf[T ~string](c *Cluster, pos diag.Pos, path string, value T, words ...T) {
	if value == "" || slices.Contains(words, value) {
		return
	}
	names := make([]string, len(words))
	for i, w := range words {
		names[i] = string(w)
	}
	c.problem(pos, "%s must be one of %s, and is %q", path, strings.Join(names, ", "), value)
}

// validateName records a problem if validator, which applies one of Kubernetes' naming rules, rejects text.
func (c *Cluster) validateName(pos diag.Pos, what, text string, validator func(string) []string) {
	if problems := validator(text); len(problems) > 0 {
		problem, _, _ := strings.Cut(problems[0], " (e.g.")
		c.problem(pos, "%s %q is not valid: %s", what, text, problem)
	}
}

// MIGStrategy returns how the plugin names MIG devices.
func (c *Cluster) MIGStrategy() string {
	if c.Spec.MIGStrategy == site.StrategySingle {
		return site.StrategySingle
	}
	return site.StrategyMixed
}

// Operator returns the GPU Operator's component, or nil.
func (c *Cluster) Operator() *Component {
	return cmp.Or(c.Spec.Components.Operator, c.Spec.Components.OperatorOCP)
}

// DRA returns the DRA driver's component, or nil.
func (c *Cluster) DRA() *Component { return cmp.Or(c.Spec.Components.DRA, c.Spec.Components.DRAOCP) }

// Constraints returns the fleet's own constraints and its profile's.
func (c *Cluster) Constraints() []Constraint {
	return slices.Concat(c.Spec.Constraints, c.Profile.Constraints)
}

// Parse returns the constraint ready to be evaluated.
func (k Constraint) Parse() (constraint.Constraint, error) { return constraint.Parse(k.Name, k.Value) }

// advise gives the latest problem its fix.
func (c *Cluster) advise(fix string) { c.Problems[len(c.Problems)-1].Fix = fix }
