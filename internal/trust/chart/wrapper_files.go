package chart

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func readWrapper(dir string) (w Wrapper, err error) {
	w.Chart, err = loader.ReadValues(filepath.Join(dir, "Chart.yaml"))
	if err != nil {
		return w, err
	}
	// The requirements are an older form, which Helm reads last, whatever the chart's apiVersion.
	for _, f := range []struct {
		name string
		into **values.Value
	}{{"Chart.lock", &w.Lock}, {"values.yaml", &w.Values}, {"requirements.yaml", &w.Chart}, {"requirements.lock", &w.Lock}} {
		tree, err := loader.ReadValues(filepath.Join(dir, f.name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return w, err
		}
		if f.into == &w.Values || tree.Get("dependencies") != nil {
			*f.into = tree
		}
	}
	w.Vendored, err = readSubcharts(dir, 0)
	return w, err
}

// maxChartDepth ends the walk where links make a chart its own subchart.
const maxChartDepth = 8

// readSubcharts returns the charts that Helm finds below the one in dir.
func readSubcharts(dir string, depth int) (charts []Vendored, err error) {
	if depth > maxChartDepth {
		return nil, diag.Errorf(diag.Pos{File: dir}, "charts are nested more than %d deep", maxChartDepth)
	}
	entries, err := os.ReadDir(filepath.Join(dir, "charts"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		// Helm skips these.
		if strings.IndexAny(entry.Name(), "_.") == 0 || filepath.Ext(entry.Name()) == ".prov" {
			continue
		}
		found, err := readVendored(filepath.Join(dir, "charts", entry.Name()), depth)
		if err != nil {
			return nil, err
		}
		charts = append(charts, found...)
	}
	return charts, nil
}

// readVendored returns a chart and those within it. It identifies them by their
// Chart.yaml, as Helm does, and not by the names of their files.
func readVendored(path string, depth int) ([]Vendored, error) {
	if filepath.Ext(path) != ".tgz" {
		description, err := loader.ReadValues(filepath.Join(path, "Chart.yaml"))
		if err != nil {
			return nil, err
		}
		within, err := readSubcharts(path, depth+1)
		return append(within, Vendored{Name: description.Get("name").Text(), Nested: depth > 0, File: File{Path: path}}), err
	}
	f, err := readArchive(path)
	if err != nil {
		return nil, err
	}
	archive, err := Open(f.Data)
	if err != nil {
		return nil, &diag.InputError{Pos: diag.Pos{File: path}, Err: err}
	}
	charts := []Vendored{{Name: archive.Name, Nested: depth > 0, File: f}}
	for _, name := range archive.Subcharts() {
		charts = append(charts, Vendored{Name: name, Nested: true, File: f})
	}
	return charts, nil
}
