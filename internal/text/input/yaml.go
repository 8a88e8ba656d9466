package input

import (
	"bytes"
	"io"
)

// A prelude is the text before a YAML document's content: blank lines, comments, directives and the "---" marker.
type prelude struct {
	size int
	// empty is set if no content follows.
	empty bool
	// required is set if the content cannot be parsed without the prelude: there is a tag
	// directive, or content on the marker's line.
	required bool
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
				p.required = true
				return p
			}
		case w.isMarker(i, "%YAML"):
			// The parser rejects the directive "%YAML 1.2" though it can read such a document, so make the line a comment.
			w.text[i] = '#'
		case w.isMarker(i, "%TAG"):
			p.required = true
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

// isBlankLine reports whether the rest of the line from offset i is empty or a comment.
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

// yamlEnd returns the size of the document at the start of the window, or some size over the
// limit if it is too large. runsOn is set if the next object follows with no marker between.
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

// yamlDocument consumes and emits one YAML document.
func (s *stream) yamlDocument(p prelude) error {
	end, runsOn := s.yamlEnd(p)
	if end > s.limit && !p.required {
		return s.splitYAML(p)
	}
	if err := s.check(end, "this document"); err != nil {
		return err
	}
	if end > s.whole && !p.required && s.canSplit(p, end) {
		return s.splitYAML(p)
	}
	d := s.take(end)
	d.NoSeparator = runsOn
	return s.emit(d)
}

// canSplit tries the split on a copy of the document, since an item that has been emitted cannot be taken back.
func (s *stream) canSplit(p prelude, end int) bool {
	trial := stream{
		window: &window{text: bytes.Clone(s.text[:end]), limit: s.limit, end: io.EOF},
		emit:   func(Document) error { return nil },
	}
	return trial.splitYAML(p) == nil
}
