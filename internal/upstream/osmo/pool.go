package osmo

import (
	"cmp"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/jinja"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Pool is the rules that apply to a part of a cluster. It is OSMO's pool, and not a fleet's.
type Pool struct {
	Name string

	// platforms has the default one first.
	platforms       []*platform
	defaultPlatform string
	// guarantee is the most GPUs that a group may ask for at normal priority, or negative.
	guarantee    int
	topologyKeys []string
	problem      error
}

// A platform is the nodes of a pool that its pod templates select, with their rules.
type platform struct {
	name string
	// rules are the pool's rules followed by the platform's own. common counts the pool's.
	rules    []*Rule
	common   int
	defaults variables
	podTemplate
	privileged, hostNetwork bool
	mounts                  []string
}

type poolSpec struct {
	values.Source
	DefaultPlatform string                  `json:"default_platform"`
	Sets            []*values.Value         `json:"common_resource_validations"`
	Variables       *values.Value           `json:"common_default_variables"`
	Templates       []*values.Value         `json:"common_pod_template"`
	Platforms       map[string]platformSpec `json:"platforms"`
	Resources       struct {
		GPU struct {
			Guarantee *int `json:"guarantee"`
		} `json:"gpu"`
	} `json:"resources"`
	TopologyKeys []struct {
		Key string `json:"key"`
	} `json:"topology_keys"`
}

type platformSpec struct {
	values.Source
	Sets         []*values.Value `json:"resource_validations"`
	OverrideSets []*values.Value `json:"override_resource_validations"`
	Variables    *values.Value   `json:"default_variables"`
	Templates    []*values.Value `json:"override_pod_template"`
	Privileged   bool            `json:"privileged_allowed"`
	HostNetwork  bool            `json:"host_network_allowed"`
	Mounts       []string        `json:"allowed_mounts"`
}

func (r *reader) pool(f values.Field) *Pool {
	before := len(r.Problems)
	var spec poolSpec
	for _, p := range values.Decode(f.Value, "pools."+f.Key, &spec) {
		// OSMO has many keys that do not matter here, and it ignores unknown keys. So only typos are reported.
		meant, typo := diag.Nearest(p.Key, p.Valid)
		if p.Key == "" {
			r.malformed(p.Pos, "%s", p.Message)
		} else if typo {
			r.add(Unused, diag.Warning, p.Pos, "did you mean "+meant+"?", "%s.%s is ignored", p.Path, p.Key)
		}
	}
	p := &Pool{Name: f.Key, defaultPlatform: spec.DefaultPlatform, guarantee: -1}
	if g := spec.Resources.GPU.Guarantee; g != nil {
		p.guarantee = *g
	}
	for _, k := range spec.TopologyKeys {
		p.topologyKeys = append(p.topologyKeys, k.Key)
	}
	r.platforms(p, spec)
	p.problem = cmp.Or(firstError(r.Problems[before:]), p.problem)
	return p
}

func (r *reader) platforms(p *Pool, spec poolSpec) {
	names := slices.Sorted(maps.Keys(spec.Platforms))
	if i := slices.Index(names, p.defaultPlatform); i >= 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, p.defaultPlatform)
	} else if p.defaultPlatform != "" {
		r.add(UnknownName, diag.Error, spec.Pos("default_platform"), suggest(p.defaultPlatform, names), "pool %s has no platform %s", p.Name, p.defaultPlatform)
	}
	if len(names) == 0 {
		// Pods are still evaluated, on every node that the pool's own templates select.
		names = []string{""}
	}
	common := r.rules(p, spec.Sets)
	variables := r.variables(spec.Variables)
	templates := r.podTemplates(p, spec.Templates)
	for _, name := range names {
		own := spec.Platforms[name]
		if len(own.OverrideSets) > 0 {
			r.add(NotPortable, diag.Warning, own.Pos("override_resource_validations"), "call it resource_validations",
				"platform %s has override_resource_validations, which OSMO documents and ignores", name)
		}
		defaults := maps.Clone(variables)
		maps.Copy(defaults, r.variables(own.Variables))
		p.platforms = append(p.platforms, &platform{
			name:        name,
			rules:       slices.Concat(common, r.rules(p, slices.Concat(own.Sets, own.OverrideSets))),
			common:      len(common),
			defaults:    defaults,
			podTemplate: r.mergeTemplates(slices.Concat(templates, r.podTemplates(p, own.Templates)), defaults),
			privileged:  own.Privileged, hostNetwork: own.HostNetwork, mounts: own.Mounts,
		})
	}
}

// rules returns the rules of the named sets, in order.
func (r *reader) rules(p *Pool, names []*values.Value) []*Rule {
	var rules []*Rule
	for _, v := range names {
		name := v.Text()
		if builtIn := defaults().Get(keySets).Field(name); r.Sets[name] == nil && builtIn.Value != nil {
			builtIn.Value = builtIn.Value.MovedTo(v.Pos())
			r.set(builtIn)
		}
		if r.Sets[name] == nil && v.IsSet() {
			known := append(slices.Sorted(maps.Keys(r.Sets)), defaults().Get(keySets).Keys()...)
			r.add(UnknownName, diag.Error, v.Pos(), suggest(name, known), "pool %s uses the set %s, which is not defined", p.Name, v)
		}
		rules = append(rules, r.Sets[name]...)
		p.problem = cmp.Or(p.problem, r.setProblems[name])
	}
	return rules
}

// poolOfAll returns the pool for files that define none. It applies every set on every node, with OSMO's default variables.
func (r *reader) poolOfAll(sets *values.Value) *Pool {
	p := &Pool{Name: defaultName, defaultPlatform: defaultName, guarantee: -1, problem: r.Err()}
	all := &platform{
		name: defaultName, defaults: r.variables(defaults().Get(keyPools, defaultName, "common_default_variables")),
		podTemplate: podTemplate{sidecar: assumedSidecar, everywhere: true},
	}
	for _, name := range sets.Keys() {
		all.rules = append(all.rules, r.Sets[name]...)
	}
	all.common = len(all.rules)
	p.platforms = []*platform{all}
	return p
}

func (r *reader) variables(v *values.Value) variables {
	vars := variables{}
	for _, f := range r.entries(v, "the default variables") {
		vars[f.Key] = jinja.Plain(f.Value)
		if slices.Contains(nodeNames, f.Key) {
			r.add(UnknownVariable, diag.Warning, f.Pos, "remove it", "the default variable %s hides every node's own value", f.Key)
		}
	}
	return vars
}
