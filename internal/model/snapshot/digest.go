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

// YAML that is cut short is mostly still valid. So a snapshot says at its
// start that it ends with a digest.
const (
	keyEndsWith = "endsWith"
	keyDigest   = "digest"
	keyObjects  = "objects"
)

// A sum is the hash of what a tree means, however it is indented, ordered or encoded.
type sum = [sha256.Size]byte

// A summer reuses its buffer from one tree to the next.
type summer struct{ buffer []byte }

func (s *summer) sum(tree *values.Value) sum {
	s.buffer = appendCanonical(s.buffer[:0], tree)
	return sha256.Sum256(s.buffer)
}

func appendCanonical(b []byte, v *values.Value) []byte {
	text := v.Text()
	if on, isBool := v.Bool(); isBool && v.Kind() == values.Bool {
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
		b = appendCanonical(appendText(b, f.Key), f.Value)
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// digestOf covers the envelope, less its objects and its digest, and then each object.
func digestOf(envelope *values.Value, objects []sum) string {
	hash := sha256.New()
	hash.Write(appendCanonical(nil, envelope.Without(keyObjects).Without(keyDigest)))
	for _, object := range objects {
		hash.Write(object[:])
	}
	return "sha256:" + hex.EncodeToString(hash.Sum(nil))
}

// A Verifier parses the documents of one stream, and refuses a snapshot that is not whole.
type Verifier struct {
	summer summer
	// objects are those of a long snapshot, which come before its envelope.
	objects []sum
}

// Parse returns the tree of the stream's next document.
func (v *Verifier) Parse(parser *values.Parser, doc input.Document) (*values.Value, error) {
	isObject := doc.Item && doc.ListKind == Kind
	if isObject && endsInMidLine(doc) {
		return nil, errMidLine(doc)
	}
	tree, err := parser.Parse(doc)
	switch {
	case err != nil:
		return nil, err
	case isObject:
		v.objects = append(v.objects, v.summer.sum(tree))
	case !doc.Item:
		err = v.verify(tree, doc)
		v.objects = nil
	}
	return tree, err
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
		v.objects = append(v.objects, v.summer.sum(object))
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
	return !doc.JSON && !bytes.HasSuffix(doc.Data, []byte("\n"))
}

func errMidLine(doc input.Document) error {
	pos := diag.Pos{File: doc.File, Line: doc.Line + bytes.Count(doc.Data, []byte("\n"))}
	return diag.Errorf(pos, "the snapshot ends in the middle of a line: the file is truncated. Copy it or take it again. If you know that it is whole, end its last line")
}
