package sandbox

import (
	"bytes"
	"sort"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Output is the text that a template wrote, with the template line that wrote each part.
type Output struct {
	run *Run
	// source is nil if the caller needs only the text, and no positions.
	source *Template
	text   []byte
	spans  []span
}

type span struct {
	offset, line int
	// literal is set for text copied from the template, whose lines correspond to lines of the file.
	literal bool
}

// noValue is how text/template prints a missing key. Helm prints nothing.
var noValue = []byte("<no value>")

func (o *Output) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if o.source != nil {
		s := span{offset: len(o.text)}
		s.line, s.literal = o.source.lines[&p[0]]
		if !s.literal {
			s.line = o.run.line
		}
		o.spans = append(o.spans, s)
	}
	if len(o.text)+len(p) > maxText {
		return 0, errTooLong
	}
	for part := range bytes.SplitSeq(p, noValue) {
		o.text = append(o.text, part...)
	}
	return len(p), o.run.spend(float64(len(p)))
}

func (o *Output) String() string { return string(o.text) }

// Pos returns the line of the template that wrote the byte at offset.
func (o *Output) Pos(offset int) diag.Pos {
	pos := diag.Pos{File: o.source.path, Line: 1}
	next := sort.Search(len(o.spans), func(i int) bool { return o.spans[i].offset > offset })
	if next > 0 {
		s := o.spans[next-1]
		pos.Line = s.line
		if s.literal {
			pos.Line += bytes.Count(o.text[s.offset:min(offset, len(o.text))], []byte("\n"))
		}
	}
	return pos
}
