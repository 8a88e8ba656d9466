package chart

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	whyGPUCluster   = "a GPUCluster makes the operator write an admission policy, which the derived chart does not let it"
	whyNVIDIADriver = "the reduced rights are established only for a driver that the ClusterPolicy manages, not an NVIDIADriver"
)

// safeSettings are the switches of the operator's chart that must stay at their defaults.
var safeSettings = []struct {
	path string
	on   bool
	why  string
}{
	{"gpuCluster.deployCR", false, whyGPUCluster},
	{"driver.nvidiaDriverCRD.enabled", false, whyNVIDIADriver},
	{"clusterPolicy.deployCR", true, "the reduced rights are established only for the ClusterPolicy that the chart makes"},
	{"operator.cleanupCRD", false, "the cleanup hook deletes CRDs as the operator, which the derived chart does not let it, so an uninstall would hang"},
}

// Proposed compares the releases that the input installs with the pins, and checks that their values work with the
// derived chart. A version that a fleet expects is checked by Fleet instead.
func (v *Verification) Proposed(s *site.Site, expectations []Expectation) {
	for _, conflict := range s.Conflicts {
		if len(v.Pins.Of(conflict.Chart)) > 0 {
			v.add(diag.Error, rulePin, fmt.Sprintf("%s is installed twice, and only the first was compared with the pins", conflict.Chart),
				"remove one, or verify each by itself", conflict.Second, conflict.First)
		}
	}
	for _, r := range s.Releases {
		if len(v.Pins.Of(r.Chart)) > 0 {
			v.release(r, expectations)
		}
		if r.Chart != site.OperatorChart || !v.reducesOperator() {
			continue
		}
		v.operatorValues(r.Values)
		if len(r.Missing) > 0 {
			v.add(diag.Warning, ruleUnsafe, "not all of the operator's values were given, so they may be unsafe", "give the rest of the values too", r.Missing...)
		}
	}
	if op := s.Operator; op != nil && op.Release == nil && v.reducesOperator() {
		v.operatorObjects(op)
	}
}

// WithoutRelease reports each pinned chart for which the input has objects but no release, as with the output of helm
// template or a Policy that installs through OLM.
func (v *Verification) WithoutRelease(s *site.Site) {
	report := func(chart site.Chart, release *site.Release, at diag.Pos) {
		if release == nil && len(v.Pins.Of(chart)) > 0 {
			v.add(diag.Warning, rulePin, fmt.Sprintf("the input has objects of %s and no release, so nothing shows that the derived chart is used", chart),
				"give the archive or the release that they come from; an operator from OLM is never the derived one", diag.Note{Pos: at})
		}
	}
	if op := s.Operator; op != nil {
		report(site.OperatorChart, op.Release, op.Pos)
	}
	if dra := s.DRA; dra != nil {
		report(site.DRAChart, dra.Release, dra.Pos)
	}
}

// release checks a release's version and repository. A bare values file states neither.
func (v *Verification) release(r *site.Release, expectations []Expectation) {
	checkedByFleet := slices.ContainsFunc(expectations, func(c Expectation) bool {
		return c.Chart == r.Chart && c.Version.Value == r.Version.Value && c.DerivedVersion.Value == r.DerivedVersion
	})
	bareValues := r.Version.Path == "" && r.Repository.Path == ""
	if !checkedByFleet && !bareValues {
		if r.Version.Known {
			asked := r.Version
			asked.Value = r.ChartVersion()
			v.derivedPinOf(r.Chart, rulePin, "this release", asked)
		} else {
			v.add(diag.Warning, rulePin, fmt.Sprintf("the input does not show which version of %s this release installs", r.Chart),
				"give it with its version filled in, or pull the chart and give that archive", diag.Note{Pos: r.Pos})
		}
	}
	if r.Repository.Path == "" {
		return
	}
	switch {
	case isUpstream(r.Repository.Value):
		v.add(diag.Error, rulePin, fmt.Sprintf("this release takes %s from upstream, where it is not the derived chart", r.Chart),
			"name the repository of the derived chart", r.Repository.Note())
	case !r.Repository.Known || r.Repository.Value == "":
		v.add(diag.Warning, rulePin, fmt.Sprintf("the input does not show whether this release takes %s from upstream", r.Chart),
			"verify the fleet that it was rendered from, or pull the chart and give that archive", diag.Note{Pos: r.Repository.Pos})
	}
}

// Observed checks that a cluster's own objects work with the derived chart.
func (v *Verification) Observed(s *site.Site, source diag.Pos) {
	if !v.reducesOperator() {
		return
	}
	if s.Operator != nil {
		v.operatorObjects(s.Operator)
	}
	if !s.HasAll("GPUCluster") && (s.Operator == nil || site.On(s.Operator.GPUCluster) != site.Yes) {
		v.add(diag.Warning, ruleUnsafe, "the input does not show whether the cluster has a GPUCluster",
			"give a snapshot, or --live with the right to list gpuclusters.nvidia.com", diag.Note{Pos: source})
	}
}

func (v *Verification) reducesOperator() bool { return len(v.Pins.Of(site.OperatorChart)) > 0 }

func (v *Verification) operatorObjects(op *site.Operator) {
	if site.On(op.GPUCluster) == site.Yes {
		v.add(diag.Error, ruleUnsafe, whyGPUCluster, "remove the GPUCluster first, or keep the upstream chart",
			diag.Notef(op.GPUCluster.Pos, "%s", op.GPUCluster.Path))
	} else if site.On(op.Driver.ByResource) == site.Yes {
		v.add(diag.Error, ruleUnsafe, whyNVIDIADriver, "move the driver to the ClusterPolicy first, or keep the upstream chart", op.Driver.ByResource.Note())
	}
}

var extraKind = regexp.MustCompile(`\bkind["']?:\s*["']?(GPUCluster|NVIDIADriver)\b`)

func (v *Verification) operatorValues(tree *values.Value) {
	for _, s := range safeSettings {
		if given, set := setting(tree, s.path); set && truthy(given) != s.on {
			v.add(diag.Error, ruleUnsafe, s.why, fmt.Sprintf("set %s to %t, without quotes, or keep the upstream chart", s.path, s.on),
				diag.Notef(given.Pos(), "%s: %s", s.path, given))
		}
	}
	why := map[string]string{"GPUCluster": whyGPUCluster, "NVIDIADriver": whyNVIDIADriver}
	for _, object := range tree.Get("extraObjects").Items() {
		kind := object.Get("kind").Text()
		// An entry may be the text of a template.
		if match := extraKind.FindStringSubmatch(object.Text()); match != nil {
			kind = match[1]
		}
		if why[kind] != "" {
			v.add(diag.Error, ruleUnsafe, why[kind], "take it out, or keep the upstream chart", diag.Notef(object.Pos(), "extraObjects has a %s", kind))
		}
	}
}

// setting returns the value at path, or the null above it that removes the chart's default.
func setting(tree *values.Value, path string) (given *values.Value, set bool) {
	for key := range strings.SplitSeq(path, ".") {
		tree = tree.Get(key)
		if tree == nil || !tree.IsSet() {
			break
		}
	}
	return tree, tree != nil
}

// truthy reports whether a template's "if" treats v as true. Any non-empty string is true, even "false".
func truthy(v *values.Value) bool {
	switch v.Kind() {
	case values.Bool:
		b, _ := v.Bool()
		return b
	case values.Number:
		n, whole := v.Int()
		return !whole || n != 0
	case values.String:
		return v.Text() != ""
	}
	return len(v.Items())+len(v.Fields()) > 0
}
