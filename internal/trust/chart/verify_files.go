package chart

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Inputs are the path arguments of chart verify, sorted by kind.
type Inputs struct {
	// Archives are to be installed, and Wrappers are directories of charts.
	Archives, Wrappers []string
	// Others are fleets, values and dumps, for engine.Load.
	Others []string
}

// SortInputs tells archives and wrapper charts from fleets, values and dumps.
func SortInputs(paths []string) Inputs {
	var in Inputs
	for _, path := range paths {
		_, notChart := os.Stat(filepath.Join(path, "Chart.yaml"))
		switch {
		case strings.HasSuffix(path, ".tgz") || strings.HasSuffix(path, ".tar.gz"):
			in.Archives = append(in.Archives, path)
		case filepath.Base(path) == "Chart.yaml":
			in.Wrappers = append(in.Wrappers, filepath.Dir(path))
		case notChart == nil:
			in.Wrappers = append(in.Wrappers, path)
		default:
			in.Others = append(in.Others, path)
		}
	}
	return in
}

// Verify compares the pinned archives and all the inputs with the pins at pinsPath. kubeContext is the context of a
// cluster that was read live, or "".
func Verify(pinsPath string, in Inputs, clusters []*analysis.Result, kubeContext string) (*Verification, error) {
	pins, err := ReadPins(pinsPath)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w; name the file that chart derive wrote with --pins", err)
	case err != nil:
		return nil, err
	case len(pins.Charts) == 0:
		return nil, diag.Errorf(diag.Pos{File: pinsPath}, "it pins no chart")
	}
	v := &Verification{Pins: pins, Findings: diag.Findings{}}
	for _, p := range pins.Charts {
		source, sourceErr := readArchive(pins.Path(p.Source))
		derived, derivedErr := readArchive(pins.Path(p.Derived))
		if err := errors.Join(sourceErr, derivedErr); err != nil {
			return nil, diag.Errorf(p.At.Pos(), "the archives of %s are needed: %w", p, err)
		}
		v.Archives(p, source, derived)
	}
	for _, path := range in.Archives {
		f, err := readArchive(path)
		if err != nil {
			return nil, err
		}
		v.Copy(f)
	}
	var expectations []Expectation
	for _, c := range clusters {
		expectations = append(expectations, v.cluster(c, in, kubeContext)...)
	}
	for _, dir := range in.Wrappers {
		w, err := readWrapper(dir)
		if err != nil {
			return nil, err
		}
		v.Wrapper(w, expectations)
	}
	// Clusters share layers, and a dump is both the observed and the proposed state.
	v.Findings.Sort()
	v.Findings = slices.CompactFunc(v.Findings, func(a, b diag.Finding) bool { return reflect.DeepEqual(a, b) })
	return v, nil
}

func (v *Verification) cluster(c *analysis.Result, in Inputs, kubeContext string) (expectations []Expectation) {
	if c.Fleet != nil {
		// A misspelt or overruled setting reaches no release, and would pass unseen.
		for _, f := range c.Findings {
			if check.InvalidatesFleet(f) {
				f.Cluster = "" // As in the other findings, so that a problem in a shared layer is reported once.
				v.Findings = append(v.Findings, f)
			}
		}
		for _, r := range c.Output.Releases {
			component := c.Fleet.Operator()
			if r.Chart == site.DRAChart {
				component = c.Fleet.DRA()
			}
			e := expectationOf(r.Chart, component)
			v.Fleet(e)
			expectations = append(expectations, e)
		}
	}
	v.Proposed(c.Proposed.Site, expectations)
	if c.Observed == nil {
		v.WithoutRelease(c.Proposed.Site)
	}
	if kubeContext != "" {
		v.Observed(c.Observed.Site, diag.Pos{File: "context " + kubeContext})
	} else if c.Observed != nil {
		v.Observed(c.Observed.Site, diag.Pos{File: in.Others[len(in.Others)-1]})
	}
	return expectations
}

func expectationOf(name site.Chart, c *fleet.Component) Expectation {
	e := Expectation{Chart: name, Version: site.Given(c.Version, "version", c.Pos("version")), SHA256: site.Given(c.SHA256, "sha256", c.Pos("sha256"))}
	if o := c.Origin; o != nil {
		e.Commit = site.Given(o.Commit, "source.commit", o.Pos("commit"))
		e.TagObject = site.Given(o.TagObject, "source.tagObject", o.Pos("tagObject"))
	}
	if d := c.Derived; d != nil {
		e.DerivedVersion = site.Given(d.Version, "derived.version", d.Pos("version"))
		e.Derived = true
		e.Repository = site.Given(d.Repository, "derived.repository", d.Pos("repository"))
		e.DerivedSHA = site.Given(d.SHA256, "derived.sha256", d.Pos("sha256"))
	}
	return e
}
