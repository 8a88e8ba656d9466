package input

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func transcript(docs iter.Seq2[Document, error], most int) (lines []string) {
	for d, err := range docs {
		if lines = append(lines, fmt.Sprintf("%d:%d %t %t %s %v", d.Line, d.Column, d.JSON, d.Item, d.Data, err)); len(lines) == most {
			break
		}
	}
	return lines
}

// The bubble fails the test if a goroutine is left behind.
func TestParsingOnEveryCoreKeepsTheOrder(t *testing.T) {
	var long strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&long, "{\"item%d\": %q}\n", i, strings.Repeat("x", i%2000))
	}
	texts := []string{long.String(), long.String() + `{"truncated": `}
	for _, tc := range streams {
		texts = append(texts, tc.text)
	}
	synctest.Test(t, func(t *testing.T) {
		for _, text := range texts {
			for _, most := range []int{1, 1500, -1} {
				want := transcript(Documents("f", strings.NewReader(text)), most)
				if got := transcript(Parse(Documents("f", strings.NewReader(text)), func(d Document) Document { return d }), most); !slices.Equal(got, want) {
					t.Errorf("%.40q: the %d documents differ from the %d of a plain read", text, len(got), len(want))
				}
			}
		}
	})
}
