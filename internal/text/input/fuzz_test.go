package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"
)

var splitAlways = limits{document: 1 << 20, stream: 1 << 20}

func addSeeds(f *testing.F) {
	for _, tc := range streams {
		f.Add(tc.text)
	}
}

// plainText reports whether decoding leaves s as it is, and the YAML parser sees the same lines in it.
func plainText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsAny(s, "\x00\r\ufeff\u0085\u2028\u2029")
}

// For any input, each document is text, and is at the position in the file that it reports.
func FuzzPositions(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		lines := strings.Split(text, "\n")
		for d, err := range documents("f", strings.NewReader(text), limits{document: 64, stream: 1 << 20}) {
			if err != nil {
				return
			}
			if bytes.Contains(d.Data, []byte{0}) || d.JSON && !json.Valid(d.Data) {
				t.Fatalf("yielded %q", d.Data)
			}
			if d.Item && plainText(text) {
				first, _, _ := strings.Cut(string(d.Data), "\n")
				there := string([]rune(lines[d.Line-1])[d.Column-1:])
				if !d.JSON {
					there = strings.Replace(there, "-", " ", 1)
				}
				if !strings.HasPrefix(there, first) {
					t.Fatalf("%q is not at %d:%d", first, d.Line, d.Column)
				}
			}
		}
	})
}

func FuzzSplitJSON(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		var want map[string]any
		if !plainText(text) || json.Unmarshal([]byte(text), &want) != nil || want == nil || strings.Count(text, "[")+strings.Count(text, "{") > MaxDepth {
			return
		}
		got, items := map[string]any{}, []any{}
		for d, err := range documents("f", strings.NewReader(text), splitAlways) {
			var v any
			if err := errors.Join(err, json.Unmarshal(d.Data, &v)); err != nil {
				t.Fatal(err)
			}
			if d.Item {
				items = append(items, v)
			} else {
				got = v.(map[string]any)
			}
		}
		switch {
		case strings.Count(text, `"items"`)+strings.Count(text, `"objects"`) > 1:
			return
		case len(items) > 0 && got["items"] != nil:
			got["items"] = items
		case len(items) > 0:
			got["objects"] = items
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("(-whole +split):\n%s", diff)
		}
	})
}

func FuzzSplitYAML(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) { checkSplitYAML(t, text) })
}

// Random bytes seldom make a valid list, so this builds them from the pieces that mislead a splitter.
func TestSplittingAwkwardYAMLChangesNothing(t *testing.T) {
	starts := []string{"- ", "- ", "- a: ", "- a: ", "  b: ", "  b: ", "    ", "    ", "  - ", "  ", "", "c: ", "  ? ", "  : ", "objects:\n- d: "}
	words := []string{"", "", "x", "y z", "|", ">-", "|1", `"`, `'`, `"q"`, `\`, "[", "]", "{", "}", ", ", " #", "&k ", "*k", "!t ", ": ", "- ", " "}
	random := rand.New(rand.NewPCG(1, 2))
	split := 0
	for range 20000 {
		text := []string{"items:\n", "items:\n- a: 1\n", "e: &k 1\nitems:\n  - a: 1\n"}[random.IntN(3)]
		for range 1 + random.IntN(4) {
			text += starts[random.IntN(len(starts))] + words[random.IntN(len(words))] + words[random.IntN(len(words))] + "\n"
		}
		if checkSplitYAML(t, text) > 1 {
			split++
		}
	}
	if split < 200 {
		t.Errorf("only %d inputs had several items", split)
	}
}

// checkSplitYAML wants the parser to find the same values in the pieces as in the
// whole, and each item's at the same place. It returns the number of items.
func checkSplitYAML(t *testing.T, text string) (items int) {
	t.Helper()
	var want, got outline
	if !plainText(text) || want.add([]byte(text), Document{Line: 1, Column: 1}) != nil {
		return 0
	}
	for d, err := range documents("f", strings.NewReader(text), splitAlways) {
		if d.JSON || errors.Is(err, ErrEmpty) || err != nil && strings.Contains(err.Error(), "nesting") {
			return 0
		}
		if err := errors.Join(err, got.add(d.Data, d)); err != nil {
			if strings.Contains(err.Error(), "unknown anchor") && strings.Contains(text, "---") {
				// The parser lets an alias reach into an earlier document, and YAML does not.
				return 0
			}
			t.Fatalf("%q, of %q: %v", d.Data, text, err)
		}
		if d.Item {
			items++
		}
	}
	if diff := cmp.Diff(slices.Concat(want.items, want.rest), slices.Concat(got.items, got.rest)); diff != "" {
		t.Fatalf("%q (-whole +split):\n%s", text, diff)
	}
	return items
}

// An outline has a line for each YAML node, with those of list items apart.
type outline struct{ items, rest []string }

func (o *outline) add(text []byte, at Document) error {
	for parser := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := parser.Decode(&doc); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch root := doc.Content[0]; {
		case isEmpty(root):
		case at.Item:
			o.items = appendNodes(o.items, root, &at)
		case root.Kind == yaml.SequenceNode && len(root.Content) == 0:
			// An empty JSON array yields nothing.
		default:
			o.addEnvelope(root, at)
		}
	}
}

func (o *outline) addEnvelope(root *yaml.Node, at Document) {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		if list := root.Content[i+1]; isListKey(root.Content[i].Value) && list.Kind == yaml.SequenceNode && list.Style&yaml.FlowStyle == 0 {
			for _, item := range slices.DeleteFunc(list.Content, isEmpty) {
				o.items = appendNodes(o.items, item, &at)
			}
			list.Content = nil
		}
	}
	o.rest = appendNodes(o.rest, root, nil)
}

func isEmpty(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0 && n.Anchor == ""
}

// appendNodes gives positions only where at is set.
func appendNodes(lines []string, n *yaml.Node, at *Document) []string {
	line := fmt.Sprintf("%v %s %q %d", n.Kind, n.Tag, n.Value, len(n.Content))
	if at != nil && !isEmpty(n) {
		line += fmt.Sprintf(" at %d:%d", at.Line+n.Line-1, n.Column)
	}
	lines = append(lines, line)
	for _, child := range n.Content {
		lines = appendNodes(lines, child, at)
	}
	return lines
}
