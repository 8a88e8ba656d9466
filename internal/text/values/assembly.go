package values

import "gpufleet.dev/gpufleet/internal/text/diag"

// An assembly builds one tree for a parser, in few allocations.
type assembly struct {
	// The entries of the open maps and lists wait here until their number is known.
	fields []Field
	items  []*Value

	store
}

// A store is the memory that a tree is made of.
type store struct {
	values pile[Value]
	maps   pile[Field]
	lists  pile[*Value]
}

func (a *assembly) newValue(pos diag.Pos) *Value {
	v := &a.values.take(1)[0]
	v.pos = pos
	return v
}

// endList makes v the list of the items from first on.
func (a *assembly) endList(v *Value, first int) {
	v.kind, v.items, a.items = List, a.lists.copyOf(a.items[first:]), a.items[:first]
}

// endMap makes v the map of the fields from first on.
func (a *assembly) endMap(v *Value, first int) {
	v.kind, v.fields, a.fields = Map, a.maps.copyOf(a.fields[first:]), a.fields[:first]
	if ascending(v.fields) {
		return
	}
	m := mapBuilder{fields: v.fields[:0]}
	for _, f := range v.fields {
		m.write(f)
	}
	v.fields = m.fields
}

// ascending is the cheap proof that no key is given twice. Kubernetes sorts the keys that it writes.
func ascending(fields []Field) bool {
	for i := 1; i < len(fields); i++ {
		if fields[i-1].Key >= fields[i].Key {
			return false
		}
	}
	return true
}

// A pile hands out the parts of a block, and then of a larger one.
type pile[T any] struct {
	block []T
	used  int
}

func (p *pile[T]) take(n int) []T {
	const smallest, largest = 8, 1024
	if p.used+n > len(p.block) {
		p.block, p.used = make([]T, max(n, smallest, min(2*len(p.block), largest))), 0
	}
	p.used += n
	return p.block[p.used-n : p.used : p.used]
}

func (p *pile[T]) copyOf(parts []T) []T {
	if len(parts) == 0 {
		return nil
	}
	return append(p.take(len(parts))[:0], parts...)
}

// rewound takes back what was handed out of the last block.
func (p *pile[T]) rewound() pile[T] {
	clear(p.block[:p.used])
	return pile[T]{block: p.block}
}
