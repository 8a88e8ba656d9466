package chart

import (
	"cmp"
	"fmt"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Wrapper is a user's chart that has NVIDIA's charts as dependencies.
type Wrapper struct {
	// Chart and Lock are the files that state and lock its dependencies. Lock and Values may be nil.
	Chart, Lock, Values *values.Value
	// Vendored are the charts in its charts directory. Helm installs them whatever Chart says.
	Vendored []Vendored
}

// Vendored is a chart within a wrapper.
type Vendored struct {
	Name string
	// Nested is set for a chart that is inside another of the wrapper's subcharts.
	Nested bool
	// File has no Data where the chart is a directory.
	File
}

// Wrapper compares a wrapper's dependencies with the pins, and with a fleet's expectations if there are any.
func (v *Verification) Wrapper(w Wrapper, expectations []Expectation) {
	declared := map[string]bool{}
	for _, dependency := range w.Chart.Get("dependencies").Items() {
		name := dependency.Get("name").Text()
		r := reductions[name]
		if r == nil || len(v.Pins.Of(r.chart)) == 0 {
			continue
		}
		declared[name] = true
		if r.chart == site.OperatorChart {
			v.operatorValues(w.Values.Get(cmp.Or(dependency.Get("alias").Text(), name)))
		}
		v.locked(dependency, w.Lock)
		p := v.derivedPinOf(r.chart, ruleWrapper, "the wrapper", field(dependency, "version"))
		if p == nil {
			continue
		}
		vendored := v.vendored(*p, w.Vendored)
		compared := v.compareWithFleet(*p, dependency, expectations)
		v.repository(*p, field(dependency, "repository"), vendored || compared)
	}
	for _, c := range w.Vendored {
		if r := reductions[c.Name]; r != nil && len(v.Pins.Of(r.chart)) > 0 && (c.Nested || !declared[c.Name]) {
			v.add(diag.Error, ruleWrapper, fmt.Sprintf("the wrapper contains a copy of %s that is not one of its own dependencies, and Helm installs it", c.Name),
				"remove it, or make the derived chart a dependency of the wrapper itself", diag.Note{Pos: diag.Pos{File: c.Path}})
		}
	}
	if len(declared) == 0 {
		v.add(diag.Error, ruleWrapper, "the wrapper depends on none of the pinned charts", "name the derived chart under dependencies",
			diag.Note{Pos: w.Chart.Locate("dependencies")})
	}
}

func field(dependency *values.Value, key string) site.Fact[string] {
	return site.Given(dependency.Get(key).Text(), key, dependency.Locate(key))
}

func (v *Verification) locked(dependency, lock *values.Value) {
	for _, entry := range lock.Get("dependencies").Items() {
		if entry.Get("name").Text() != dependency.Get("name").Text() {
			continue
		}
		for _, key := range []string{"version", "repository"} {
			locked := field(entry, key)
			asked := field(dependency, key)
			if !alike(locked.Value, asked.Value) {
				v.add(diag.Error, ruleWrapper, fmt.Sprintf("the wrapper's lock has another %s than its Chart.yaml", key), "run helm dependency update",
					locked.Note(), asked.Note())
			}
		}
	}
}

// alike compares two versions or two repositories, ignoring a leading "v" and a trailing slash.
func alike(a, b string) bool {
	plain := func(s string) string { return strings.TrimSuffix(strings.TrimPrefix(s, "v"), "/") }
	return plain(a) == plain(b)
}

// vendored checks the wrapper's copies of the chart against the pin, and reports whether there are any.
func (v *Verification) vendored(p Pin, charts []Vendored) (found bool) {
	for _, c := range charts {
		switch {
		case c.Name != p.Name || c.Nested:
			continue
		case c.Data == nil:
			v.add(diag.Error, ruleWrapper, fmt.Sprintf("the wrapper contains %s unpacked, which no digest covers", p.Name),
				"put the derived archive in its place", diag.Note{Pos: diag.Pos{File: c.Path}})
		default:
			v.copyOf([]Pin{p}, ruleWrapper, c.File)
		}
		found = true
	}
	return found
}

// compareWithFleet checks the dependency against the expectations, and reports whether one of them covered its repository.
func (v *Verification) compareWithFleet(p Pin, dependency *values.Value, expectations []Expectation) (compared bool) {
	version := field(dependency, "version")
	repository := field(dependency, "repository")
	for _, c := range expectations {
		if c.Chart != p.Chart() {
			continue
		}
		if !alike(c.Version.Value, site.UpstreamVersion(version.Value)) {
			v.add(diag.Error, ruleWrapper, fmt.Sprintf("the wrapper depends on another version of %s than the fleet", p.Name),
				"make them agree, or pick the wrapper's cluster with --cluster", version.Note(), c.Version.Note())
		}
		// Without a repository Helm takes the vendored copy alone.
		if !c.Derived || repository.Value == "" {
			continue
		}
		compared = true
		if !alike(c.Repository.Value, repository.Value) {
			v.add(diag.Error, ruleWrapper, fmt.Sprintf("the wrapper takes %s from another repository than the fleet", p.Name),
				"name the repository of the derived chart", repository.Note(), c.Repository.Note())
		}
	}
	return compared
}

func (v *Verification) repository(p Pin, repository site.Fact[string], checked bool) {
	if isUpstream(repository.Value) {
		v.add(diag.Error, ruleWrapper, fmt.Sprintf("the wrapper takes %s from upstream, where it is not the derived chart", p.Name),
			"name the repository of the derived chart, or none and vendor it", repository.Note())
	} else if !checked {
		v.add(diag.Warning, ruleWrapper, fmt.Sprintf("nothing shows that the wrapper gets the derived archive of %s", p),
			"run helm dependency build first, or give the fleet too", repository.Note())
	}
}
