package helm

import (
	"path"
	"regexp"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var chartName = regexp.MustCompile(`gpu-operator|nvidia-device-plugin|nvidia-dra-driver-gpu|dra-driver-nvidia-gpu`)

// ChartIn returns the first of NVIDIA's charts that a text names, with hyphens or underscores.
func ChartIn(text string) (site.Chart, bool) {
	return ChartNamed(chartName.FindString(strings.ReplaceAll(text, "_", "-")))
}

// FromArguments returns a release without layers, from the name, namespace, chart, repository and version that helm install is given.
func FromArguments(arguments *values.Value) *Release {
	chart := arguments.Get("chart")
	r := &Release{}
	r.Chart, _ = ChartNamed(chart.Text())
	r.Pos = arguments.Pos()
	r.Repository = TextFact(arguments, "repository")
	r.Install = site.Install{Release: arguments.Get("name").Text(), Namespace: arguments.Get("namespace").Text(), Version: TextFact(arguments, "version")}
	if registry, _ := path.Split(chart.Text()); strings.HasPrefix(registry, "oci://") {
		r.Repository = site.Given(strings.TrimSuffix(registry, "/"), "chart", chart.Pos())
		r.Repository.Known = !strings.Contains(registry, "${")
	}
	if version := VersionIn(chart.Text()); version != "" {
		r.Version = site.Given(version, "chart", chart.Pos())
	} else if strings.HasSuffix(chart.Text(), ".tgz") || strings.HasSuffix(chart.Text(), ".tar.gz") {
		r.Version.Known = false
	}
	return r
}

// Installed returns the releases of NVIDIA's charts that come of installing a chart that was not given. A folder of the same name may be a wrapper.
func Installed(r *Release, chart *values.Value) []*Release {
	if r.Chart != "" && !strings.HasPrefix(chart.Text(), ".") {
		return []*Release{r}
	}
	return Recognise(r, r.Chart == "" && !partial.IsOpen(chart))
}
