package loader

import (
	"bytes"
	"errors"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// An inspector checks each document of one stream before the document is used.
type inspector struct{ snapshots snapshot.Verifier }

// A parsed document has either a bulk item, or a tree or an error.
type parsed struct {
	input.Document
	bulk *manifest.BulkItem
	tree *values.Value
	err  error
}

func parseTree(doc input.Document) parsed {
	tree, err := values.Parse(doc)
	return parsed{Document: doc, tree: tree, err: err}
}

// parseBulkOrTree decodes a document as a bulk item if it can, and otherwise as a tree. A
// snapshot's objects always get a tree, since the snapshot's digest is computed from the trees.
func parseBulkOrTree(doc input.Document) parsed {
	if !snapshot.IsObject(doc) {
		if item := manifest.DecodeBulk(doc); item != nil {
			return parsed{Document: doc, bulk: item}
		}
	}
	return parseTree(doc)
}

// check rejects a snapshot that is not intact, and text that was damaged when it
// was saved or pasted. It also records the credentials that output must mask.
func (i *inspector) check(p parsed) error {
	if p.bulk != nil {
		return nil // Every check below reads a tree.
	}
	// Skip nodes and pods: no message quotes their free text, and a large dump has thousands of them.
	if !p.Item || !manifest.IsBulk(p.tree.Get("apiVersion").Text(), p.tree.Get("kind").Text()) {
		secret.Learn(p.tree)
	}
	err := i.snapshots.Check(p.Document, p.tree, p.err)
	if err == nil {
		err = checkSaved(p.tree, p.Document)
	}
	if unreadable, ok := errors.AsType[*diag.InputError](err); ok {
		unreadable.Pos = p.InFile(unreadable.Pos)
	}
	return err
}

// checkSaved rejects a document that parses, but means something other than it appears to.
func checkSaved(tree *values.Value, doc input.Document) error {
	for _, key := range []string{"items", "objects"} {
		if f := tree.Field(key); f.Shadowed != nil && f.Value.Kind() == values.List && !doc.Item {
			return diag.Errorf(f.Pos, "%s is given twice, and only one list would be read; put each list in a document of its own", key)
		}
	}
	if doc.Item || isList(tree) || manifest.CameFromServer(tree) {
		return checkDumped(tree)
	}
	if doc.NoSeparator {
		next := diag.Pos{File: doc.File, Line: doc.Line + bytes.Count(doc.Data, []byte("\n"))}
		return diag.Errorf(next, "another object begins here, and kubectl would not apply both; put a line with --- above it")
	}
	return tree.CheckPasted()
}

func isList(tree *values.Value) bool {
	return tree.Get("items").Kind() == values.List || tree.Get("objects").Kind() == values.List
}

// checkDumped looks for characters left by pasting, but only in fields where the API
// server would not allow them. An annotation, for example, may contain any character.
func checkDumped(tree *values.Value) error {
	if err := tree.CheckPastedKeys(); err != nil {
		return err
	}
	meta := tree.Get("metadata")
	validated := []*values.Value{tree.Get("apiVersion"), tree.Get("kind"), meta.Get("namespace"), meta.Get("labels")}
	switch tree.Get("kind").Text() {
	case site.KindNode:
		validated = append(validated, meta.Get("name"), tree.Get("spec", "taints"), tree.Get("status", "allocatable"))
	case site.KindPod:
		validated = append(validated, tree.Get("spec", "nodeName"), tree.Get("status", "phase"))
	}
	for _, v := range validated {
		if err := v.CheckPasted(); err != nil {
			return err
		}
	}
	for _, item := range slices.Concat(tree.Get("items").Items(), tree.Get("objects").Items()) {
		if err := checkDumped(item); err != nil {
			return err
		}
	}
	return nil
}
