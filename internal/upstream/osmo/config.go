// Package osmo evaluates resource validation rules in the format of NVIDIA
// OSMO, against OSMO's workflows and against Kubernetes pods.
//
// A Config is the content of the files, a Pool is the rules that apply together, and
// a Gate applies a Pool to the nodes of a cluster. None changes once it is created,
// so all are safe for concurrent use.
package osmo

import (
	"fmt"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Config is named sets of rules, and the pools that use them.
type Config struct {
	// Sets are the sets in the files, and those of OSMO's default sets that a pool uses.
	Sets map[string][]*Rule
	// Problems are the errors and warnings about the rules themselves.
	Problems []Problem

	pools map[string]*Pool
	// poolless is set if the files have sets and no pools. All the sets then apply, whichever pool is asked for.
	poolless bool
}

// A Problem is an error or a risk in the rules.
type Problem struct {
	Kind     Kind
	Severity diag.Severity
	Pos      diag.Pos
	// Fix is empty if the usual fix for the Kind applies.
	Message, Fix string
}

// A Kind is a class of Problems.
type Kind int

// The kinds of Problem.
const (
	Malformed Kind = iota
	UnknownName
	UnknownVariable
	Arithmetic
	Units
	NotPortable
	Unused
)

func (p Problem) err() error {
	if p.Fix == "" {
		return diag.Errorf(p.Pos, "%s", p.Message)
	}
	return diag.Errorf(p.Pos, "%s; %s", p.Message, p.Fix)
}

// Compile reads the three parts of OSMO's configuration, any of which can be absent.
func Compile(sets, pools, podTemplates *values.Value) *Config {
	c := &Config{Sets: map[string][]*Rule{}, pools: map[string]*Pool{}}
	r := reader{Config: c, templates: podTemplates, setProblems: map[string]error{}}
	for _, f := range r.entries(sets, "resource_validations") {
		r.set(f)
	}
	r.entries(podTemplates, "pod_templates")
	for _, f := range r.entries(pools, "pools") {
		c.pools[f.Key] = r.pool(f)
	}
	c.poolless = len(c.pools) == 0
	if c.poolless {
		c.pools[defaultName] = r.poolOfAll(sets)
	}
	r.lint(sets)
	slices.SortStableFunc(c.Problems, func(a, b Problem) int { return a.Pos.Compare(b.Pos) })
	return c
}

const defaultName = "default"

// Err returns the first Problem that is an error, or nil.
func (c *Config) Err() error { return firstError(c.Problems) }

func firstError(problems []Problem) error {
	for _, p := range problems {
		if p.Severity == diag.Error {
			return p.err()
		}
	}
	return nil
}

// Pools returns the names of the pools, sorted.
func (c *Config) Pools() []string { return slices.Sorted(maps.Keys(c.pools)) }

// Pool returns the named pool, or an error if it is malformed. An empty name means the only pool, or the one called default.
func (c *Config) Pool(name string) (*Pool, error) {
	names := c.Pools()
	p := c.pools[name]
	switch {
	case c.poolless, name == "" && len(names) == 1:
		p = c.pools[names[0]]
	case name == "":
		p = c.pools[defaultName]
		if p == nil {
			return nil, fmt.Errorf("the admission rules have several pools; name one of %s", diag.List(names))
		}
	case p == nil:
		return nil, fmt.Errorf("the admission rules have no pool %q; they have %s", name, diag.List(names))
	}
	if p.problem != nil {
		return nil, p.problem
	}
	return p, nil
}

// A reader builds a Config.
type reader struct {
	*Config
	templates   *values.Value
	setProblems map[string]error
}

func (r *reader) add(kind Kind, severity diag.Severity, pos diag.Pos, fix, format string, args ...any) {
	p := Problem{Kind: kind, Severity: severity, Pos: pos, Fix: fix, Message: fmt.Sprintf(format, args...)}
	r.Problems = append(r.Problems, p)
}

func (r *reader) malformed(pos diag.Pos, format string, args ...any) {
	r.add(Malformed, diag.Error, pos, "", format, args...)
}

// entries returns the entries of a map that are not null.
func (r *reader) entries(v *values.Value, what string) []values.Field {
	if v.IsSet() && v.Kind() != values.Map {
		r.malformed(v.Pos(), "%s must be a map, and is %s", what, v)
	}
	return slices.DeleteFunc(slices.Clone(v.Fields()), func(f values.Field) bool { return !f.Value.IsSet() })
}

// suggest returns a fix that names the nearest of the valid names.
func suggest(name string, valid []string) string {
	if nearest, typo := diag.Nearest(name, valid); typo {
		return "did you mean " + nearest + "?"
	}
	return ""
}
