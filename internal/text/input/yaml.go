package input

import (
	"bytes"
	"io"
)

// A prelude is what stands before a YAML document's content: blank lines,
// comments, directives and the "---" marker.
type prelude struct {
	size int
	// empty says that no content follows.
	empty bool
	// binding says that the content cannot be read without the prelude: there is
	// a tag directive, or content on the marker's line.
	binding bool
}

// prelude measures the prelude at the start of the window.
func (w *window) prelude() prelude {
	var p prelude
	for started := false; ; p.size += len(w.line(p.size)) {
		switch i := p.size; {
		case w.at(i) == 0, started && w.isMarker(i, "---"):
			p.empty = true
			return p
		case w.isMarker(i, "..."):
			p.size = i + len("...")
			p.empty = true
			return p
		case w.isMarker(i, "---"):
			started = true
			if !w.isBlankLine(i + len("---")) {
				p.size = i + len("---")
				p.binding = true
				return p
			}
		case w.isMarker(i, "%YAML"):
			// The parser refuses version 1.2 by name, though it reads it.
			w.text[i] = '#'
		case w.isMarker(i, "%TAG"):
			p.binding = true
		case !w.isBlankLine(i):
			return p
		}
	}
}

// isMarker reports whether the line at offset i begins with that word.
func (w *window) isMarker(i int, word string) bool {
	if w.at(i) != word[0] || !w.hasPrefix(i, word) {
		return false
	}
	next := w.at(i + len(word))
	return next == 0 || isSpace(next)
}

// isBlankLine reports whether the line holds at most a comment from offset i on.
func (w *window) isBlankLine(i int) bool {
	for w.at(i) == ' ' || w.at(i) == '\t' {
		i++
	}
	c := w.at(i)
	return c == 0 || isLineEnd(c) || c == '#'
}

// endsDocument reports whether the line at offset i is no longer part of the document before it.
func (w *window) endsDocument(i int) bool {
	return w.at(i) == 0 || w.isMarker(i, "---") || w.isMarker(i, "...") || w.isMarker(i, "%YAML") || w.isMarker(i, "%TAG")
}

// yamlEnd returns the size of the document at the start of the window, or some
// size over the limit. runsOn says that no marker ends it, but another object.
func (w *window) yamlEnd(p prelude) (end int, runsOn bool) {
	var head heading
	l := newLexer()
	lexed := p.size
	for end = p.size; end == p.size || end <= w.limit && !w.endsDocument(end); end += len(w.line(end)) {
		if !head.beginsAnother(w, end) {
			continue
		}
		for line := range bytes.Lines(w.text[lexed:end]) {
			l.scan(line)
		}
		if !l.open() {
			return end, true
		}
		lexed = end
	}
	return end, false
}

// yamlDocument takes one YAML document off the stream.
func (s *stream) yamlDocument(p prelude) error {
	end, runsOn := s.yamlEnd(p)
	if end > s.limit && !p.binding {
		return s.splitYAML(p)
	}
	if err := s.check(end, "this document"); err != nil {
		return err
	}
	if end > s.whole && !p.binding && s.canSplit(p, end) {
		return s.splitYAML(p)
	}
	d := s.take(end)
	d.RunsOn = runsOn
	return s.emit(d)
}

// canSplit tries the split on a copy of the document, since an item that has been
// yielded cannot be taken back.
func (s *stream) canSplit(p prelude, end int) bool {
	trial := stream{
		window: &window{text: bytes.Clone(s.text[:end]), limit: s.limit, end: io.EOF},
		emit:   func(Document) error { return nil },
	}
	return trial.splitYAML(p) == nil
}
