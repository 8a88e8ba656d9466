package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/ui/view"
)

// The stylesheet has this many hues and patterns. The two numbers share no
// factor, so a pair comes again only after their product.
const hues, patterns = 7, 6

// A mark stands for one class, or for one name of devices that have no class.
type mark struct {
	Name    string
	Classed bool
	// Letter is the mark's own, so that it is told apart without colour however many there are.
	Letter string
	// Style is its hue and pattern, as classes of the stylesheet.
	Style string
}

type markKey struct {
	name    string
	classed bool
}

// A legend has the marks of a whole report, so that a class looks the same in every cluster.
type legend map[markKey]*mark

func (l *legend) mark(d view.DeviceLayout) *mark {
	key := markKey{cmp.Or(d.Class, d.Name()), d.Class != ""}
	if *l == nil {
		*l = legend{}
	}
	if (*l)[key] == nil {
		(*l)[key] = &mark{Name: key.name, Classed: key.classed}
	}
	return (*l)[key]
}

// sorted returns the classes by name, and then the others.
func (l *legend) sorted() []*mark {
	return slices.SortedFunc(maps.Values(*l), func(a, b *mark) int {
		switch {
		case a.Classed == b.Classed:
			return cmp.Compare(a.Name, b.Name)
		case a.Classed:
			return -1
		}
		return 1
	})
}

// settle dresses the marks, once all are known. Beside classes, what has none is grey.
func (l *legend) settle() {
	marks := l.sorted()
	for i, m := range marks {
		m.Letter = letters(i)
		m.Style = fmt.Sprintf("p%d", i%patterns)
		if m.Classed || !marks[0].Classed {
			m.Style += fmt.Sprintf(" h%d", i%hues)
		}
	}
}

// letters counts from 0 as a spreadsheet names its columns, without the two that look like digits.
func letters(n int) string {
	const alphabet = "ABCDEFGHJKLMNPQRSTUVWXYZ"
	last := string(alphabet[n%len(alphabet)])
	if n < len(alphabet) {
		return last
	}
	return letters(n/len(alphabet)-1) + last
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
