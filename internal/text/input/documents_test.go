package input

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// eager splits every list, however small.
var eager = limits{document: 1 << 10, stream: 1 << 20}

// describe returns a line for each document, and a last one for an error.
func describe(r io.Reader, l limits) []string {
	var got []string
	for d, err := range documents("f", r, l) {
		if err != nil {
			if _, ok := errors.AsType[*diag.InputError](err); !ok {
				return append(got, "not an InputError: "+err.Error())
			}
			return append(got, err.Error())
		}
		s := fmt.Sprintf("%d:%d", d.Line, d.Column)
		if d.JSON {
			s += " json"
		}
		if d.Item {
			s += " item" + d.ListKind
		}
		got = append(got, s+"|"+string(d.Data))
	}
	return got
}

var streams = []struct {
	name, text string
	want       []string
}{
	{"nothing", " \n", []string{"f: " + ErrEmpty.Error()}},
	{"empty documents", "# c\n---\n--- # c\n\n...\n---", nil},
	{"several documents", "a: 1\n---\n---\nb: 2\n...\nc: 3", []string{"1:1|a: 1\n", "3:1|---\nb: 2\n", "6:1|c: 3"}},
	{"what only looks like a marker", "a: |\n  ---\n---b: 1\n", []string{"1:1|a: |\n  ---\n---b: 1\n"}},
	{"content on the marker's line", "--- {a: 1}\n--- b\n", []string{"1:1|--- {a: 1}\n", "2:1|--- b\n"}},
	{"directives", "%YAML 1.2\n---\na: 1\n%TAG !e! tag:e,\n---\nitems:\n- !e!x {}\n", []string{
		"1:1|#YAML 1.2\n---\na: 1\n", "4:1|%TAG !e! tag:e,\n---\nitems:\n- !e!x {}\n"}},
	{"a kubectl list", "apiVersion: v1\nitems:\n- a: 1\n  b:\n  - 2\n# c\n-\n- c: 3\nkind: List\n", []string{
		"3:1 item|  a: 1\n  b:\n  - 2\n# c\n", "8:1 item|  c: 3\n", "1:1|apiVersion: v1\nitems: []\nkind: List\n"}},
	{"an indented list", "kind: Snapshot\nobjects: # c\n\n  - a: 1\n  -\n    b: 2", []string{
		"4:1 itemSnapshot|    a: 1\n", "5:1 itemSnapshot|   \n    b: 2", "1:1|kind: Snapshot\nobjects: []\n"}},
	{"a dash inside quotes", "items:\n- a: \"x\n- y\"\n- b: [1,\n2]\n", []string{
		"2:1 item|  a: \"x\n- y\"\n", "4:1 item|  b: [1,\n2]\n", "1:1|items: []\n"}},
	{"quotes and stars inside text", "items:\n- a: it's *x\n    \"y\n  b: |\n    '\n    *z\n- c: 1\n", []string{
		"2:1 item|  a: it's *x\n    \"y\n  b: |\n    '\n    *z\n", "7:1 item|  c: 1\n", "1:1|items: []\n"}},
	{"a list inside quotes", "a: '\nitems:\n- b: 1\n'\n", []string{"1:1|a: '\nitems:\n- b: 1\n'\n"}},
	{"an alias within an item", "items:\n- a: &x 1\n  b: *x\n", []string{"2:1 item|  a: &x 1\n  b: *x\n", "1:1|items: []\n"}},
	{"an alias between items", "items:\n- a: &id001 {}\n- a: *id001\n", []string{"1:1|items:\n- a: &id001 {}\n- a: *id001\n"}},
	{"an alias from the envelope", "items:\n- a: &x 1\nb: *x\n", []string{"1:1|items:\n- a: &x 1\nb: *x\n"}},
	{"a list of text", "items:\n- |1\n  a\n", []string{"1:1|items:\n- |1\n  a\n"}},
	{"text under its dash", "items:\n-\n|\n a\n", []string{"1:1|items:\n-\n|\n a\n"}},
	{"a flow list", "items: [{a: 1}]\n", []string{"1:1|items: [{a: 1}]\n"}},
	{"items that are no list", "items:\n  a: 1\n", []string{"1:1|items:\n  a: 1\n"}},
	{"a JSON list", "{\"kind\": \"NodeList\", \"items\": [\n  {\"é\": 1}, {\"items\": [2]}\n], \"z\": null}\n", []string{
		`2:3 json itemNodeList|{"é": 1}`, `2:13 json itemNodeList|{"items": [2]}`, `1:1 json|{"kind": "NodeList", "items": [], "z": null}`}},
	{"concatenated JSON", "{}{\"a\":-1.5e+3}\n {\"items\":[]}", []string{"1:1 json|{}", `1:3 json|{"a":-1.5e+3}`, `2:2 json|{"items":[]}`}},
	{"JSON arrays", `[] [{"a":"\u00e9\""},true]`, []string{`1:5 json item|{"a":"\u00e9\""}`, "1:22 json item|true"}},
	{"JSON among YAML", "---\n{\"a\": 1}\n---\nb: 2\n", []string{`2:1 json|{"a": 1}`, "3:1|---\nb: 2\n"}},
	{"YAML that begins like JSON", "{\"items\": [1, b]}\n---\n[1]: 2\n---\n{} # c\n", []string{
		"1:1|{\"items\": [1, b]}\n", "2:1|---\n[1]: 2\n", "4:1|---\n{} # c\n"}},
	{"a mark, and CRLF", "\ufeff# c\r\n\r\n---\r\n---\r\nitems:\r\n\r\n- a: 1\r\n\r\n-\r\n  b: 2\r\n...\r\n{}\r\n---\r\n", []string{
		"7:1 item|  a: 1\r\n\r\n", "9:1 item| \r\n  b: 2\r\n", "4:1|---\r\nitems: []\n", "12:1 json|{}"}},
	{"CR alone", "# c\ra: 1\r---\rb: 2\r", []string{"1:1|# c\ra: 1\r", "1:10|---\rb: 2\r"}},
	{"truncated JSON", "{\"items\": [\n{},\n{\"a\": \"b", []string{"f:3:9: unexpected end of JSON: the file is truncated"}},
	{"a NUL", "a: 1\nb\x00", []string{"f:2:2: " + errBinary.Error()}},
	{"gzip", "\x1f\x8b\x08\x00", []string{"f:1:4: " + errBinary.Error()}},
	{"UTF-16 without its mark", "a\x00:\x00", []string{"f:1:2: " + errBinary.Error()}},
}

func TestDocuments(t *testing.T) {
	for _, tc := range streams {
		t.Run(tc.name, func(t *testing.T) {
			if diff := cmp.Diff(tc.want, describe(strings.NewReader(tc.text), eager)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestSmallListsComeWhole(t *testing.T) {
	got := describe(strings.NewReader("items:\n- a: 1\n---\n{\"items\":[1]}"), defaultLimits)
	if diff := cmp.Diff([]string{"1:1|items:\n- a: 1\n", `4:1 json|{"items":[1]}`}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func encodeUTF16(s string, order binary.AppendByteOrder) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

// The shifts put every kind of character across the edge of a chunk.
func TestEncodingsGiveTheSameText(t *testing.T) {
	for shift := range 16 {
		text := "a" + strings.Repeat("b", shift) + ":\n" + strings.Repeat(" é€😀\n", chunkSize/10)
		const mark = "\ufeff"
		for name, saved := range map[string]string{
			"UTF-8":         text,
			"UTF-8, BOM":    mark + text,
			"UTF-16LE, BOM": encodeUTF16(mark+text, binary.LittleEndian),
			"UTF-16BE, BOM": encodeUTF16(mark+text, binary.BigEndian),
		} {
			if got := describe(iotest.HalfReader(strings.NewReader(saved)), defaultLimits); len(got) != 1 || got[0] != "1:1|"+text {
				t.Errorf("%s, shifted by %d: got %.80q", name, shift, got)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	const n = 20000
	big := strings.Repeat("x", 200<<10)
	yamlItems, jsonItems := strings.Repeat("- a: 1\n", n), strings.Repeat("{\"a\": 1},\n", n)
	for _, tc := range []struct {
		name, text string
		count      int
		last       string
	}{
		{"a long YAML list", "items:\n" + yamlItems + "kind: List", n + 1, "1:1|items: []\nkind: List"},
		{"a long JSON list", `{"items":[` + jsonItems + `{}],"kind":"List"}`, n + 2, `1:1 json|{"items":[],"kind":"List"}`},
		{"a long JSON array", "[" + jsonItems + "{}]", n + 1, "20001:1 json item|{}"},
		{"a document at the limit", "a: " + big[:1020] + "\n---\nb: 1", 2, "2:1|---\nb: 1"},
		{"a document a byte over it", "a: " + big[:1021] + "\n---\nb: 1", 1, "f:1:1: this document is over the limit of 1 KiB"},
		{"a large document", "a: " + big, 1, "f:1:1: this document is over the limit of 1 KiB"},
		{"a large comment", "#" + big + "\na: 1", 1, "f:1:1: this document is over the limit of 1 KiB"},
		{"a large JSON document", `{"a": "` + big + `"}`, 1, "this document is over the limit of 1 KiB"},
		{"a large YAML item", "items:\n- a: 1\n- a: " + big, 2, "f:3:1: this item is over the limit of 1 KiB"},
		{"a large JSON item", `[1,"` + big + `"]`, 2, "f:1:4: this item is over the limit of 1 KiB"},
		{"a long list with shared anchors", "items:\n- &x {}\n- *x\n" + yamlItems, 2, "f:3:1: the document is over the limit of 1 KiB, and cannot be read item by item because an alias"},
		{"a long list, truncated", `{"items":[` + jsonItems, n + 1, "f:20001:1: unexpected end of JSON"},
		{"a long list, broken early", "{\"items\":[\noops" + jsonItems, 1, "f:2:1: invalid JSON: unexpected 'o'"},
		{"a long list, broken late", `{"items":[` + jsonItems + "]}", n + 1, "f:20000:9: invalid JSON: unexpected ','"},
		{"a long list with a bad byte", "[" + jsonItems + "\"\xff\"]", n + 1, "f:20001: invalid UTF-8"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := describe(strings.NewReader(tc.text), eager)
			if last := got[len(got)-1]; len(got) != tc.count || !strings.Contains(last, tc.last) {
				t.Errorf("got %d results ending in %.200q, want %d ending in %q", len(got), last, tc.count, tc.last)
			}
		})
	}
}

func TestAStreamEndsAtItsLimit(t *testing.T) {
	got := describe(strings.NewReader(strings.Repeat("---\n", 1<<18+1)), eager)
	if len(got) != 1 || !strings.Contains(got[0], "the file is over the limit of 1 MiB") {
		t.Errorf("got %q", got)
	}
}

func TestAFailedReadIsNotTheEndOfTheFile(t *testing.T) {
	got := describe(io.MultiReader(strings.NewReader("a: 1\n"), iotest.ErrReader(io.ErrUnexpectedEOF)), eager)
	if len(got) != 1 || !strings.Contains(got[0], "unexpected EOF") {
		t.Errorf("got %q", got)
	}
}

func TestAConsumerCanStopEarly(t *testing.T) {
	for _, tc := range streams {
		calls := 0
		documents("f", strings.NewReader(tc.text), eager)(func(Document, error) bool {
			calls++
			return false
		})
		if calls != min(1, len(tc.want)) {
			t.Errorf("%s: yielded %d times", tc.name, calls)
		}
	}
}

func TestTheWindowStaysSmallOnALongList(t *testing.T) {
	text := "items:\n" + strings.Repeat("- a: "+strings.Repeat("x", 500)+"\n", 8000)
	s := stream{window: newWindow("f", strings.NewReader(text), limits{document: 1 << 10, stream: MaxStream})}
	s.emit = func(Document) error { return nil }
	if err := s.read(); err != nil || cap(s.buffer) > 8*chunkSize {
		t.Errorf("buffered %d bytes of %d (error: %v)", cap(s.buffer), len(text), err)
	}
}
