package manifest

import (
	"cmp"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// isChartFile recognises a Chart.yaml.
func isChartFile(doc *values.Value) bool {
	version := doc.Get("apiVersion").Text()
	return (version == "v1" || version == "v2") && doc.Get("kind") == nil && doc.Get("name") != nil
}

// readCharts uses each Chart.yaml to interpret the values file beside it. The values either belong
// to an umbrella chart, which may disable a subchart, or are the defaults of one of NVIDIA's charts.
func (l linker) readCharts() {
	for _, f := range l.files {
		file := l.byPath[filepath.Join(filepath.Dir(f.Path), "Chart.yaml")]
		if file == nil || file.proposed.chartFile == nil {
			continue
		}
		chart := file.proposed.chartFile
		named, _ := chartNamed(chart.Get("name").Text())
		for _, r := range f.proposed.releases {
			if named == r.Chart && len(r.under) == 0 && r.object == "" && f.Walked {
				f.markIncomplete(diag.Notef(chart.Locate("name"), "these are the chart's own defaults, which an install lays its values over"))
			}
			for _, dependency := range chart.Get("dependencies").Items() {
				if len(r.under) > 0 && cmp.Or(dependency.Get("alias").Text(), dependency.Get("name").Text()) == r.under[0] {
					r.condition, _, _ = strings.Cut(dependency.Get("condition").Text(), ",")
				}
			}
		}
	}
}
