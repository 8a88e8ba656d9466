package engine

import (
	"path/filepath"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// readEarlier predicts what an earlier render of the cluster describes, or returns nil.
func readEarlier(dir, cluster string, target render.Target) (*allocation.Allocation, error) {
	names, err := render.Earlier(dir, cluster, target)
	names = slices.DeleteFunc(names, func(name string) bool {
		return filepath.Ext(name) == ".sh" || target == render.TargetACM && name != render.GPUElementFile
	})
	if err != nil || len(names) == 0 {
		return nil, err
	}
	in := &manifest.Input{}
	charts := map[string]site.Chart{render.OperatorFile: site.OperatorChart, render.DRAFile: site.DRAChart}
	for _, name := range names {
		if err := readRendered(in, filepath.Join(dir, cluster, name), charts[name]); err != nil {
			return nil, err
		}
	}
	_, s := in.Sites(cluster)
	return allocation.Predict(s), nil
}

func readRendered(in *manifest.Input, path string, chart site.Chart) error {
	if chart != "" {
		tree, err := readValues(path)
		in.AddValues(chart, site.Install{}, tree)
		return err
	}
	r, err := input.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	return readDocuments(in, path, r)
}
