package repo

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Script gathers what a tool with conditions of its own, such as Terraform or Ansible, sends to a cluster.
// Releases that may exclude one another are not judged together.
type Script struct {
	Steps   []Step
	Objects []*values.Value
}

// A Step installs a release.
type Step struct {
	Release *helm.Release
	// Label tells the step from the others.
	Label string
	// Unsure is set if it has a condition that the files do not settle.
	Unsure bool
	// Local, if set, installs the release from a chart in the repository.
	Local func(*Deployment)
}

func (s Step) install(d *Deployment) {
	s.Release.Conditional = s.Unsure
	// A value inside an embedded config may come from a file that no other value does.
	for _, f := range s.Release.Merge().All.Walk() {
		if strings.Contains(f.Value.Text(), "\n") {
			config, _ := f.Value.Document()
			s.Release.Files = append(s.Release.Files, filesOf(&helm.Release{Layers: []helm.Layer{{Tree: config}}})...)
		}
	}
	if s.Local != nil {
		s.Local(d)
	} else {
		d.Install(s.Release)
	}
}

// SameRelease reports whether two steps install under one name.
func (s Step) SameRelease(other Step) bool {
	a := s.Release
	b := other.Release
	return a.Chart == b.Chart && a.Namespace == b.Namespace && a.Install.Release == b.Install.Release
}

func (s Step) repeats(other Step) bool {
	return s.SameRelease(other) && s.Release.Version.Value == other.Release.Version.Value && values.Equal(s.Release.Merge().All, other.Release.Merge().All)
}

// Repeats reports whether two scripts deploy the same.
func (s *Script) Repeats(other *Script) bool {
	return slices.EqualFunc(s.Steps, other.Steps, Step.repeats) && slices.EqualFunc(s.Objects, other.Objects, values.Equal)
}

// Apply adds an object. It replaces an earlier one of its name or, if it has an unknown condition, leaves unknown where they differ.
func (s *Script) Apply(object, condition *values.Value) {
	ref := RefOf(object)
	i := slices.IndexFunc(s.Objects, func(other *values.Value) bool { return RefOf(other) == ref })
	switch {
	case i < 0:
		s.Objects = append(s.Objects, object)
	case condition != nil:
		s.Objects[i] = partial.Either(condition, s.Objects[i], object)
	default:
		s.Objects[i] = object
	}
}

// Run records a script. A release that is unsure beside others, or has the name of another, gets a cluster of its own.
func (d *Deployment) Run(s *Script) {
	var steps, together []Step
	for _, step := range s.Steps {
		if i := slices.IndexFunc(steps, step.repeats); i >= 0 {
			steps[i].Unsure = steps[i].Unsure && step.Unsure
		} else {
			steps = append(steps, step)
		}
	}
	for _, step := range steps {
		if step.Unsure && len(steps) > 1 || slices.ContainsFunc(together, step.SameRelease) {
			apart := d.To(fmt.Sprintf("%s (%s)", d.Cluster, step.Label))
			step.install(apart)
			apart.Apply(s.Objects...)
		} else {
			together = append(together, step)
			step.install(d)
		}
	}
	if len(together) > 0 || len(steps) == 0 {
		d.Apply(s.Objects...)
	}
}

// ChartOf returns the chart that an object installs or, for a ClusterPolicy, stands for. It is "" for any other.
func ChartOf(object *values.Value) site.Chart {
	if ref := RefOf(object); ref.Group == "nvidia.com" && ref.Kind == "ClusterPolicy" {
		return site.OperatorChart
	}
	for _, f := range object.Get("spec").Walk() {
		if chart, named := helm.ChartNamed(f.Value.Text()); named && f.Key == "chart" {
			return chart
		}
	}
	return ""
}

var carrier = regexp.MustCompile(`(?m)^\s*kind: *["']?(HelmChart|HelmRelease|Application|ClusterPolicy)`)

// CarriesValues reports whether a text that does not parse has an object of a kind that configures a chart.
func CarriesValues(text string) bool { return carrier.MatchString(text) }

// IsComponent reports whether an object installs or configures one of NVIDIA's components.
func IsComponent(object *values.Value) bool {
	ref := RefOf(object)
	switch {
	case ref.Group == "nvidia.com" || ref.Group == "resource.nvidia.com":
		return true
	case ref.Kind == "RuntimeClass":
		return strings.HasPrefix(ref.Name, "nvidia")
	case slices.ContainsFunc(object.Get("data").Fields(), func(f values.Field) bool { return helm.IsPluginConfigText(f.Value) }):
		return true
	}
	return (IsForControllers(ref) || ref.Kind == "DaemonSet") && IsAboutNVIDIA(object)
}
