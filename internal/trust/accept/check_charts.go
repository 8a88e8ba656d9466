package accept

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

// installOf returns where a chart is installed, or nil.
func installOf(s *site.Site, chart site.Chart) *site.Install {
	switch {
	case chart == site.OperatorChart && s.Operator != nil:
		return &s.Operator.Install
	case chart == site.DRAChart && s.DRA != nil:
		return &s.DRA.Install
	}
	return nil
}

// Versions returns the versions of Kubernetes and of NVIDIA's charts in a cluster.
func Versions(s *site.Site) evidence.Versions {
	versions := evidence.Versions{Kubernetes: s.Cluster.Version}
	if s.Operator != nil {
		versions.Operator = s.Operator.Version.Value
	}
	if s.DRA != nil {
		versions.DRA = s.DRA.Version.Value
	}
	return versions
}

func (s Subject) charts() evidence.Observation {
	var problems, unknowns []string
	for _, want := range s.Proposed.Site.Releases {
		switch have := installOf(s.Observed.Site, want.Chart); {
		case have == nil:
			problems = append(problems, fmt.Sprintf("%s is not installed", want.Chart))
		case have.Namespace != "" && have.Namespace != want.Namespace:
			problems = append(problems, fmt.Sprintf("%s is in the namespace %s, and the fleet says %s", want.Chart, have.Namespace, want.Namespace))
		case have.Version.Value == "":
			unknowns = append(unknowns, fmt.Sprintf("%s has no label helm.sh/chart to show its version", want.Chart))
		case release(have.Version.Value) != release(want.Version.Value):
			problems = append(problems, fmt.Sprintf("%s is at %s, and the fleet says %s", want.Chart, have.Version.Value, want.Version.Value))
		}
	}
	return verdict(problems, unknowns)
}

// release drops the "v", and the build metadata that Flux adds to a chart's version.
func release(version string) string {
	version, _, _ = strings.Cut(strings.TrimPrefix(version, "v"), "+")
	return version
}

// values compares the fleet's Helm values with their visible effects in the cluster. A Helm release's own values are in
// a Secret, which gpufleet never reads. The reason gives only paths, as a value may be confidential.
func (s Subject) values() evidence.Observation {
	differ := slices.Concat(s.operatorDifferences(), s.draDifferences())
	if len(differ) == 0 {
		return verdict(nil, nil)
	}
	slices.Sort(differ)
	return verdict([]string{"installed with other values than the fleet's: " + strings.Join(differ, ", ")}, nil)
}

// operatorDifferences returns the paths of the values that differ in the ClusterPolicy. The chart copies a value there
// under the same path, if it copies it at all.
func (s Subject) operatorDifferences() (paths []string) {
	op := s.Observed.Site.Operator
	if op == nil {
		return nil
	}
	for keys, want := range s.Fleet.StatedOperatorValues() {
		have := op.Spec.Get(keys...)
		if have.IsScalar() && want.IsScalar() && want.Text() != "" && have.Text() != want.Text() && !values.Equal(have, want) {
			paths = append(paths, strings.Join(keys, "."))
		}
	}
	return paths
}

func (s Subject) draDifferences() (paths []string) {
	have := s.Observed.Site.DRA
	want := s.Proposed.Site.DRA
	if have == nil || want == nil || want.Release == nil {
		return nil
	}
	if have.DriverRoot.Known && path.Clean(have.DriverRoot.Value) != path.Clean(want.DriverRoot.Value) {
		paths = append(paths, "nvidiaDriverRoot")
	}
	for gate, on := range want.Gates {
		if have.Gates[gate].Value != on.Value {
			paths = append(paths, "featureGates."+gate)
		}
	}
	return paths
}
