package manifest

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// DeclaredReleases returns the releases that the dump's Applications and HelmReleases declare.
// A Site leaves them out where the dump also has the objects that they install.
func (in *Input) DeclaredReleases() []*site.Release {
	b := &builder{site: &site.Site{}, proposed: &objects{}}
	for _, chart := range []site.Chart{site.OperatorChart, site.DRAChart} {
		b.resolve(chart, in.dump.releases)
	}
	return b.site.Releases
}

// Printable returns values that were read from a cluster with only the text that a snapshot would keep.
func Printable(tree *values.Value) *values.Value { return recordSettings(tree) }
