package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Truncated YAML is usually still valid, so a snapshot declares at its start that it ends with a digest.
const (
	keyEndsWith = "endsWith"
	keyDigest   = "digest"
	keyObjects  = "objects"
)

// A sum is the hash of a tree's content. It does not depend on indentation, key order or encoding.
type sum = [sha256.Size]byte

func sumOf(tree *values.Value) sum { return sha256.Sum256(appendCanonical(nil, tree)) }

func appendCanonical(b []byte, v *values.Value) []byte {
	text := v.Text()
	if on, isBool := v.Bool(); isBool {
		text = strconv.FormatBool(on)
	}
	b = appendText(b, text)
	b = binary.AppendUvarint(b, uint64(len(v.Items())+len(v.Fields())))
	for _, item := range v.Items() {
		b = appendCanonical(b, item)
	}
	fields := v.Fields()
	byKey := func(x, y values.Field) int { return strings.Compare(x.Key, y.Key) }
	if !slices.IsSortedFunc(fields, byKey) {
		fields = slices.Clone(fields)
		slices.SortFunc(fields, byKey)
	}
	for _, f := range fields {
		b = appendText(b, f.Key)
		b = appendCanonical(b, f.Value)
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// digestOf hashes the envelope without its objects and its digest, followed by the sum of each object.
func digestOf(envelope *values.Value, objects []sum) string {
	hash := sha256.New()
	hash.Write(appendCanonical(nil, envelope.Without(keyObjects).Without(keyDigest)))
	for _, object := range objects {
		hash.Write(object[:])
	}
	return "sha256:" + hex.EncodeToString(hash.Sum(nil))
}

// A Verifier checks the documents of one stream, and rejects a snapshot that is truncated or was changed.
type Verifier struct {
	// objects are the sums of a large snapshot's objects, which the stream yields before the envelope.
	objects []sum
}

// IsObject reports whether a document is one of a snapshot's objects.
func IsObject(doc input.Document) bool { return doc.Item && doc.ListKind == Kind }

// Check checks the stream's next document, given the tree or the error from parsing it.
func (v *Verifier) Check(doc input.Document, tree *values.Value, parseErr error) error {
	switch {
	case IsObject(doc) && endsInMidLine(doc):
		return errMidLine(doc)
	case parseErr != nil:
		return parseErr
	case IsObject(doc):
		v.objects = append(v.objects, sumOf(tree))
	case !doc.Item:
		defer func() { v.objects = nil }()
		return v.verify(tree, doc)
	}
	return nil
}

func (v *Verifier) verify(tree *values.Value, doc input.Document) error {
	if tree.Get("apiVersion").Text() != APIVersion {
		return nil
	}
	if tree.Get(keyEndsWith) == nil {
		if tree.Get("kind").Text() == Kind && endsInMidLine(doc) {
			return errMidLine(doc)
		}
		return nil
	}
	for _, object := range tree.Get(keyObjects).Items() {
		v.objects = append(v.objects, sumOf(object))
	}
	const wayOut = "Copy it or take it again. If you edited it on purpose, delete its line \"" + keyEndsWith + ": " + keyDigest + "\""
	want := digestOf(tree, v.objects)
	got := tree.Get(keyDigest).Text()
	switch {
	case len(got) < len(want):
		return diag.Errorf(tree.Locate(keyEndsWith), "the snapshot does not end with its digest: the file is truncated. %s", wayOut)
	case got != want:
		return diag.Errorf(tree.Locate(keyEndsWith), "the snapshot does not match its digest: the file was changed. %s", wayOut)
	}
	return nil
}

func endsInMidLine(doc input.Document) bool {
	return !doc.JSON && !bytes.HasSuffix(doc.Data, []byte("\n")) && !bytes.HasSuffix(doc.Data, []byte("\r"))
}

func errMidLine(doc input.Document) error {
	pos := diag.Pos{File: doc.File, Line: doc.Line + bytes.Count(doc.Data, []byte("\n"))}
	return diag.Errorf(pos, "the snapshot ends in the middle of a line: the file is truncated. "+
		"Copy it or take it again. If you know that it is complete, end its last line")
}
