package engine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/internal/chart"
	"gpufleet.dev/gpufleet/internal/diag"
)

func readWrapper(dir string) (w chart.Wrapper, err error) {
	if w.Chart, err = readValues(filepath.Join(dir, "Chart.yaml")); err != nil {
		return w, err
	}
	if w.Lock, err = readValues(filepath.Join(dir, "Chart.lock")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return w, err
	}
	if w.Values, err = readValues(filepath.Join(dir, "values.yaml")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return w, err
	}
	entries, err := os.ReadDir(filepath.Join(dir, "charts"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return w, err
	}
	for _, entry := range entries {
		// Helm passes over these.
		if strings.IndexAny(entry.Name(), "_.") == 0 || filepath.Ext(entry.Name()) == ".prov" {
			continue
		}
		vendored, err := readVendored(filepath.Join(dir, "charts", entry.Name()))
		if err != nil {
			return w, err
		}
		w.Vendored = append(w.Vendored, vendored)
	}
	return w, nil
}

// readVendored knows a chart by its Chart.yaml, as Helm does, and not by its file's name.
func readVendored(path string) (chart.Vendored, error) {
	if filepath.Ext(path) != ".tgz" {
		description, err := readValues(filepath.Join(path, "Chart.yaml"))
		return chart.Vendored{Name: description.Get("name").Text(), File: chart.File{Path: path}}, err
	}
	f, err := readArchive(path)
	if err != nil {
		return chart.Vendored{}, err
	}
	archive, err := chart.Open(f.Data)
	if err != nil {
		return chart.Vendored{}, &diag.InputError{Pos: diag.Pos{File: path}, Err: err}
	}
	return chart.Vendored{Name: archive.Name, File: f}, nil
}
