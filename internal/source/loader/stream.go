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

// longestWorkflow is how many bytes are read ahead to recognise an OSMO workflow.
// It exceeds any workflow, and is small next to a dump.
const longestWorkflow = 1 << 20

// nothingSupplied is what helm get values prints for a release without values.
var nothingSupplied = regexp.MustCompile(`^\s*` + manifest.HelmHeading + `:\s+null\s*$`)

// readStream adds the content of r to in. It recognises an OSMO workflow by its
// raw text, because a templated workflow is not valid YAML.
func readStream(ctx context.Context, in *manifest.Input, name string, r io.Reader) error {
	// Show no progress until the first byte arrives: a pipe's writer may be prompting
	// for a password, and the progress line would overwrite the prompt.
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
		text, _ = input.Text(head) // ReadDocuments reports any error.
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
	err = readDocuments(in, name, io.MultiReader(bytes.NewReader(head), r), func(*values.Value) {})
	if err != nil || in.Walked || in.Contributes() {
		return err
	}
	return input.ExplainStart(name, text)
}

// BeginReading starts a progress task for reading r. It returns nil for a terminal, where somebody is typing.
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

// ReadDocuments adds the documents of a YAML or JSON stream to in, with the releases that they declare.
func ReadDocuments(in *manifest.Input, name string, r io.Reader) error {
	return ReadAndNote(in, name, r, func(*values.Value) {})
}

// ReadAndNote is like ReadDocuments, but also passes each document to note, so that the caller can
// read fields that a Site does not keep. It may skip note for the kinds that manifest.IsBulk accepts.
func ReadAndNote(in *manifest.Input, name string, r io.Reader, note func(*values.Value)) error {
	if err := readDocuments(in, name, r, note); err != nil {
		return err
	}
	return Reconcile(context.Background(), in)
}

func readDocuments(in *manifest.Input, name string, r io.Reader, note func(*values.Value)) error {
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

// EachTree parses the documents of a stream, and calls take for each. The items of
// a long list are passed one by one, before the list itself.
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

// ReadFile adds one file to in. It reads the file as the values of chart or, if chart is empty, as any documents.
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
