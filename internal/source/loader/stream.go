package loader

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"regexp"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// longestWorkflow is more than a workflow has, and little to read ahead in a dump.
const longestWorkflow = 1 << 20

// nothingSupplied is what helm get values prints for a release without values.
var nothingSupplied = regexp.MustCompile(`^\s*` + manifest.HelmHeading + `:\s+null\s*$`)

// readStream tells a workflow by its bytes, because one that is a template is not yet YAML.
func readStream(ctx context.Context, in *manifest.Input, name string, r io.Reader) error {
	// Until its first byte a pipe's writer may be asking for a password, which a status would overwrite.
	var first bytes.Buffer
	_, err := io.CopyN(&first, r, 1)
	task := BeginReading(ctx, name, r)
	defer task.End()
	var head []byte
	if err == nil {
		r = task.Counting(io.MultiReader(&first, r))
		head, err = io.ReadAll(io.LimitReader(r, longestWorkflow))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return &diag.InputError{Pos: diag.Pos{File: name}, Err: err}
	}
	var text []byte
	if len(head) < longestWorkflow {
		text, _ = input.Text(head) // Reading the documents will say what is wrong.
	}
	if nothingSupplied.Match(text) {
		return in.Add(values.NewMap(diag.Pos{File: name}))
	}
	if osmo.IsWorkflow(text) {
		w, err := osmo.ReadWorkflow(name, text, nil)
		if err == nil {
			in.Workflows = append(in.Workflows, w)
		}
		return err
	}
	err = ReadDocuments(in, name, io.MultiReader(bytes.NewReader(head), r))
	if err != nil || in.Walked || in.Contributes() {
		return err
	}
	return input.ExplainStart(name, text)
}

// BeginReading gives no Task for a terminal, where somebody is typing.
func BeginReading(ctx context.Context, name string, r io.Reader) *progress.Task {
	amount := progress.Amount{Unit: progress.Bytes}
	if f, isFile := r.(*os.File); isFile {
		info, err := f.Stat()
		if err != nil || info.Mode()&os.ModeCharDevice != 0 {
			return nil
		}
		amount.Total = info.Size()
	}
	return progress.BeginCounted(ctx, "reading "+name, amount)
}

// ReadDocuments adds the documents of a YAML or JSON stream to in.
func ReadDocuments(in *manifest.Input, name string, r io.Reader) error {
	return ReadAndNote(in, name, r, func(*values.Value) {})
}

// ReadAndNote also shows note the documents, for what a Site does not keep. It may leave out those of which manifest.IsBulk holds.
func ReadAndNote(in *manifest.Input, name string, r io.Reader, note func(*values.Value)) error {
	err := each(name, r, parseBulkOrTree, func(p parsed) error {
		if p.bulk != nil {
			in.AddBulk(p.bulk)
			return nil
		}
		note(p.tree)
		if p.Item {
			return in.AddItem(p.tree)
		}
		return in.Add(p.tree)
	})
	if err != nil {
		return err
	}
	return in.Flush()
}

// EachTree parses the documents of a stream. The items of a long list come one by one, before the list.
func EachTree(name string, r io.Reader, take func(tree *values.Value, item bool) error) error {
	return each(name, r, parseTree, func(p parsed) error { return take(p.tree, p.Item) })
}

func each(name string, r io.Reader, parse func(input.Document) parsed, take func(parsed) error) error {
	var inspect inspector
	for p, err := range input.Parse(input.Documents(name, r), parse) {
		if err != nil {
			return err
		}
		if err := inspect.check(p); err != nil {
			return err
		}
		if err := take(p); err != nil {
			return err
		}
	}
	return nil
}

// ReadFile adds one file to in: the values of a chart or, where chart is empty, any documents.
func ReadFile(in *manifest.Input, path string, chart site.Chart) error {
	if chart != "" {
		tree, err := ReadValues(path)
		in.AddValues(chart, site.Install{}, tree)
		return err
	}
	r, err := input.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	return ReadDocuments(in, path, r)
}
