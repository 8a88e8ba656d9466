package values

import (
	"encoding/json"
	"fmt"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// A Parser makes many trees, one after another. A tree is several times the size
// of its text, so for a large dump it matters that each can take the place of the last.
type Parser struct {
	assembly
	recycled store
}

// Parse reads one document of a stream.
func Parse(doc input.Document) (*Value, error) { return new(Parser).Parse(doc) }

// From returns the tree of whatever encoding/json can write, with every value
// at pos.
func From(pos diag.Pos, data any) (*Value, error) {
	v, err := new(Parser).From(data)
	return v.MovedTo(pos), err
}

// Parse reads one document of a stream.
func (p *Parser) Parse(doc input.Document) (*Value, error) {
	origin := diag.Pos{File: doc.File, Line: doc.Line, Column: doc.Column}
	if doc.JSON {
		if err := input.CheckEntries(origin, doc.Data); err != nil {
			return nil, err
		}
		return p.begin().validJSON(origin, doc.Data)
	}
	if a := p.begin(); doc.Item && input.CheckEntries(origin, doc.Data) == nil {
		if v := a.simpleYAML(origin, doc.Data); v != nil {
			return v, nil
		}
	}
	return ParseYAML(origin, doc.Data)
}

// From returns the tree of whatever encoding/json can write, without positions.
func (p *Parser) From(data any) (*Value, error) {
	text, err := json.Marshal(data)
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", data, err)
	}
	return p.begin().validJSON(diag.Pos{}, text)
}

// Recycle destroys the last tree, to make the next. The caller must hold no Value
// or Field of it. Its strings and positions stay good.
func (p *Parser) Recycle() {
	p.recycled = store{p.values.rewound(), p.maps.rewound(), p.lists.rewound()}
}

func (p *Parser) begin() *assembly {
	p.assembly, p.recycled = assembly{fields: p.fields[:0], items: p.items[:0], store: p.recycled}, store{}
	return &p.assembly
}
