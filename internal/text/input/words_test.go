package input

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestWordsStopWhereSingleBytesWould(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for name, tc := range map[string]struct {
		skip  func([]byte, int) int
		stops func(byte) bool
	}{
		"blanks":   {skipBlanks, func(c byte) bool { return c != ' ' }},
		"ordinary": {skipOrdinary, func(c byte) bool { return c == '"' || c == '\\' || c < ' ' }},
	} {
		for range 50000 {
			text := slices.Repeat([]byte{' '}, r.IntN(30))
			for range r.IntN(1 + len(text)) {
				text[r.IntN(len(text))] = byte(r.IntN(256))
			}
			from := r.IntN(1 + len(text))
			want := from
			for want < len(text) && !tc.stops(text[want]) {
				want++
			}
			if got := tc.skip(text, from); got != want {
				t.Fatalf("%s: from %d in %q it stops at %d, want %d", name, from, text, got, want)
			}
		}
	}
}
