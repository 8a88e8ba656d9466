package edit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func change(path, value string) Change {
	return Change{Keys: strings.Split(path, "."), Value: values.MustParse(value)}
}

func TestApplyKeepsTheRestOfTheText(t *testing.T) {
	for _, c := range []struct{ name, text, path, value, want string }{
		{"an empty file", "", "a.b", "[x]", "a:\n  b: [x]\n"},
		{"only comments", "# none", "a", "1", "# none\na: 1\n"},
		{"a new entry, at the file's indentation", "a:\n    b: 1  # one\n\n# c\nc: 2\n", "a.d", "{e: [{f: 1}]}",
			"a:\n    b: 1  # one\n    d:\n        e:\n            - {f: 1}\n\n# c\nc: 2\n"},
		{"after a block scalar", "a:\n  b: |\n    text\nc: 2\n", "a.d", "1", "a:\n  b: |\n    text\n  d: 1\nc: 2\n"},
		{"after a compact list", "a:\n  b:\n  - x\nc: 2\n", "a.d", "1", "a:\n  b:\n  - x\n  d: 1\nc: 2\n"},
		{"entries set apart by blank lines", "a: {x: 1}\n\nb: {x: 1}\n", "c", "{x: 1}", "a: {x: 1}\n\nb: {x: 1}\n\nc:\n  x: 1\n"},
		{"into braces", "a: {é: 'x', b: [1]} # end\n", "a.c", "{d: z}", "a: {é: 'x', b: [1], c: {d: z}} # end\n"},
		{"into empty braces", "a: {}\n", "a.c", "1", "a: {c: 1}\n"},
		{"a value in braces", "a: {b: [{c: 1}], d: 2}\n", "a.b", "[{c: 3}]", "a: {b: [{c: 3}], d: 2}\n"},
		{"out of braces", "a: {b: {c: \"\"}, d: 2}\n", "a.b", "", "a: {d: 2}\n"},
		{"the last out of braces", "a: {b: 1, d: 2}\n", "a.d", "", "a: {b: 1}\n"},
		{"names in brackets", "a: [p, 'q', r, s] # four\n", "a", "[q, t]", "a: ['q', t] # four\n"},
		{"names on lines", "a:\n  - p # flaky\n  - q\n  - r\n", "a", "[r, s]", "a:\n  # - p # flaky\n  - r\n  - s\n"},
		{"the last name", "a:\n  - p\n", "a", "[]", "a: []\n"},
		{"names in brackets on lines", "a: [\n  p,\n  q, # slow\n  r,\n]\n", "a", "[q]", "a: [\n  q, # slow\n]\n"},
		{"an entry with a comment above", "# old\na:\n  b: 1\nc: 2\n", "a", "", "# old\n# a:\nc: 2\n"},
		{"an alias", "x: &all [p, q]\na: *all\n", "a", "[p]", "x: &all [p, q]\na: [p]\n"},
		{"text that looks like another type", "a: []\n", "a", "['1', 'no', 'x,y']", "a: [\"1\", \"no\", \"x,y\"]\n"},
		{"Windows line ends", "\uFEFFa: 1\r\n", "b", "2", "\uFEFFa: 1\r\nb: 2\r\n"},
		{"the last document", "a: 1\n---\n", "a", "2", "a: 1\n---\na: 2\n"},
		{"a key that is absent", "a: 1\n", "b.c", "", "a: 1\n"},
	} {
		got, err := Apply([]byte(c.text), change(c.path, c.value))
		if err != nil || string(got) != c.want {
			t.Errorf("%s: got %q (%v), want %q", c.name, got, err, c.want)
		}
	}
}

func TestAnyListInBracketsGetsTheNamesAndKeepsItsComments(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		text := "a: [" + []string{"", " ", "\n  "}[r.IntN(3)]
		var want []string
		count := r.IntN(6)
		for i := range count {
			name := fmt.Sprint("n", i)
			text += fmt.Sprintf([]string{"%s", "'%s'"}[r.IntN(2)], name)
			if i < count-1 || r.IntN(3) == 0 {
				text += []string{",", ", ", ",\n  ", ", # note\n  "}[r.IntN(4)]
			}
			if r.IntN(2) == 0 {
				want = append(want, name)
			}
		}
		text += "]\nb: 1\n"
		for i := range r.IntN(3) * 15 {
			want = append(want, fmt.Sprint("new", i))
		}
		got, err := Apply([]byte(text), Change{Keys: []string{"a"}, Value: values.NewStrings(diag.Pos{}, want)})
		tree, _ := values.ParseYAML(diag.Pos{}, got)
		var names []string
		for _, item := range tree.Get("a").Items() {
			names = append(names, item.Text())
		}
		if err != nil || tree.Get("b") == nil || !slices.Equal(names, want) || strings.Count(string(got), "#") != strings.Count(text, "#") {
			t.Errorf("seed %d: %q with %v became %q (%v)", seed, text, want, got, err)
		}
	}
}

func TestLineBreaksAreKeptOrRefused(t *testing.T) {
	change := Change{Keys: []string{"a", "c"}}
	if got, err := Apply([]byte("a:\r  b: 1 # one\r  c: 2\r"), change); err != nil || string(got) != "a:\r  b: 1 # one\r" {
		t.Errorf("got %q and %v", got, err)
	}
	for _, text := range []string{"a:\r  b: 1\n  c: 2\n", "# one\u2028# two\na:\n  c: 2\n"} {
		if got, err := Apply([]byte(text), change); !errors.Is(err, ErrLineBreaks) {
			t.Errorf("%q gives %q and %v", text, got, err)
		}
	}
}
