package fleet

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Ties returns the clusters whose files have that UID under KeyUID. It skips
// unreadable files; Repo.Cluster reports such a file when its cluster is read.
func (r *Repo) Ties(uid string) []string {
	var names []string
	for _, name := range r.Clusters() {
		entry, _ := r.read(r.files[name])
		if entry.Get(KeyUID).Text() == uid {
			names = append(names, name)
		}
	}
	return names
}

// OthersTiedTo returns the fleet's other clusters whose files have that UID.
func (c *Cluster) OthersTiedTo(uid string) []string {
	if uid == "" || c.Ties == nil {
		return nil
	}
	return slices.DeleteFunc(c.Ties(uid), func(name string) bool { return name == c.Name })
}

// ErrTiedElsewhere means that a cluster's file already has a different UID.
var ErrTiedElsewhere = errors.New("it has another " + KeyUID)

// WithTie returns a cluster's file with the UID added. Every other byte stays.
func WithTie(file []byte, uid string) ([]byte, error) {
	before, err := parseEntry(file)
	if err != nil {
		return nil, err
	}
	existing := before.Get(KeyUID)
	if existing.Text() == uid {
		return file, nil
	}
	if existing != nil {
		return nil, ErrTiedElsewhere
	}
	codec := encodingOf(file)
	text, err := codec.NewDecoder().Bytes(file)
	if err != nil {
		return nil, err
	}
	want := values.Merge(before, values.Nest([]string{KeyUID}, values.NewString(diag.Pos{}, uid)))
	// The right edit depends on the file's style, so use the first one that parses to the wanted tree.
	for _, edit := range tieEdits(string(text), before, uid) {
		edited, err := codec.NewEncoder().Bytes([]byte(edit))
		if err != nil {
			return nil, err
		}
		after, err := parseEntry(edited)
		if err == nil && values.Equal(after, want) {
			return edited, nil
		}
	}
	return nil, errors.New("its YAML has no safe place for another key")
}

// parseEntry parses only the first document, as other readers of the file do.
func parseEntry(file []byte) (*values.Value, error) {
	text, err := input.Text(file)
	if err != nil {
		return nil, err
	}
	return values.ParseYAML(diag.Pos{Line: 1, Column: 1}, text)
}

// encodingOf returns the encoding that the file's byte order mark states.
func encodingOf(file []byte) encoding.Encoding {
	for _, e := range []encoding.Encoding{
		unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		mark, err := e.NewEncoder().Bytes(nil)
		if err == nil && bytes.HasPrefix(file, mark) {
			return e
		}
	}
	return encoding.Nop
}

// tieEdits returns three candidate edits of text: with the key as its last line,
// as the line before its first key, and as the first key of a flow map.
func tieEdits(text string, entry *values.Value, uid string) []string {
	lineEnd := "\n"
	if strings.Contains(text, "\r\n") {
		lineEnd = "\r\n"
	}
	start := entry.Pos()
	line := strings.Repeat(" ", max(start.Column-1, 0)) + KeyUID + ": " + uid + lineEnd
	appended := text + line
	if text != "" && !strings.HasSuffix(text, "\n") {
		appended = text + lineEnd + line
	}
	lines := strings.SplitAfter(text, "\n")
	head := strings.Join(lines[:min(max(start.Line-1, 0), len(lines))], "")
	rest := text[len(head):]
	field := fmt.Sprintf("{%q: %q", KeyUID, uid)
	if len(entry.Fields()) > 0 {
		field += ", "
	}
	return []string{appended, head + line + rest, head + strings.Replace(rest, "{", field, 1)}
}
