package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/ui/view"
)

// The stylesheet has this many hues and patterns. The two numbers are coprime, so a
// pair repeats only after hues × patterns marks.
const (
	hues     = 7
	patterns = 6
)

// A mark is the legend's symbol for one class, or for one name of devices that have no class.
type mark struct {
	Name    string
	Classed bool
	// Letter is unique, so that any number of marks can be told apart without colour.
	Letter string
	// Style is the CSS classes for the mark's hue and pattern.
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

// sorted returns the marks of classes and then the other marks, each in order of name.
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

// assignStyles gives each mark its letter and style, and must be called once all marks are
// known. If the report has any class, the marks without a class are grey.
func (l *legend) assignStyles() {
	marks := l.sorted()
	for i, m := range marks {
		m.Letter = letters(i)
		m.Style = fmt.Sprintf("p%d", i%patterns)
		if m.Classed || !marks[0].Classed {
			m.Style += fmt.Sprintf(" h%d", i%hues)
		}
	}
}

// letters returns the name of spreadsheet column n, counted from 0. It skips I and O, which look like digits.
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
