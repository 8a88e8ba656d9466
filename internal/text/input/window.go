package input

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// lookahead is how far past a document of the largest size a window reaches, to see it end.
const lookahead = 64

// A window is the decoded text that has been read and not yet taken. Offsets
// count from its first byte and stay valid as it fills; slices of it do not.
// It stops growing just past the limit of a document, which bounds memory.
type window struct {
	text []byte
	// pos is where text[0] stands in the file.
	pos   diag.Pos
	limit int

	decoder *decoder
	store   []byte
	// end is what the decoder stopped at, io.EOF included.
	end error
}

func newWindow(name string, r io.Reader, l limits) *window {
	return &window{pos: diag.Pos{File: name, Line: 1, Column: 1}, limit: l.document, decoder: newDecoder(r, l.stream)}
}

// fill reads more text, and reports whether to look again.
func (w *window) fill() bool {
	if w.end != nil || len(w.text) > w.limit+lookahead {
		return false
	}
	// UTF-8 takes up to three bytes where UTF-16 takes two.
	if need := len(w.text) + 2*chunkSize; cap(w.text) < need {
		// A store that grew to tell JSON from YAML is given up once the items flow.
		if cap(w.store) < need+len(w.text)/2 || cap(w.store) > 16*need {
			w.store = make([]byte, 0, w.storeFor(need))
		}
		w.text = append(w.store, w.text...)
	}
	w.text, w.end = w.decoder.appendChunk(w.text)
	return true
}

// storeFor returns the size of a new store. A document that is large is most likely a
// whole dump, which takes the window to its limit, so the copies on the way are saved.
func (w *window) storeFor(need int) int {
	if largest := w.limit + lookahead + 2*chunkSize; need > largest/16 {
		return max(2*need, largest)
	}
	return 2 * need
}

// at returns the byte at offset i, or 0 where there is none to be had.
func (w *window) at(i int) byte {
	for i >= len(w.text) {
		if !w.fill() {
			return 0
		}
	}
	return w.text[i]
}

// hasPrefix reports whether the text at offset i begins with prefix.
func (w *window) hasPrefix(i int, prefix string) bool {
	return w.at(i+len(prefix)-1) != 0 && string(w.text[i:i+len(prefix)]) == prefix
}

// line returns the text from offset i to the end of its line, LF included.
func (w *window) line(i int) []byte {
	for searched := i; ; {
		if n := bytes.IndexByte(w.text[searched:], '\n'); n >= 0 {
			return w.text[i : searched+n+1]
		}
		if searched = len(w.text); !w.fill() {
			return w.text[i:]
		}
	}
}

// take removes the first n bytes, and returns them with their position.
func (w *window) take(n int) Document {
	d := Document{File: w.pos.File, Line: w.pos.Line, Column: w.pos.Column, Data: w.text[:n:n]}
	w.pos, w.text = w.posAt(n), w.text[n:]
	return d
}

// posAt returns where offset i stands in the file. Columns count characters.
func (w *window) posAt(i int) diag.Pos {
	pos, before := w.pos, w.text[:i]
	if lines := bytes.Count(before, []byte{'\n'}); lines > 0 {
		pos.Line, pos.Column = pos.Line+lines, 1
		before = before[bytes.LastIndexByte(before, '\n')+1:]
	}
	pos.Column += utf8.RuneCount(before)
	return pos
}

// fault returns the error of reading or decoding that cut the text short at offset i, if one did.
func (w *window) fault(i int) error {
	if i < len(w.text) || w.end == nil || errors.Is(w.end, io.EOF) {
		return nil
	}
	return &diag.InputError{Pos: w.posAt(len(w.text)), Err: w.end}
}

// check says whether the first n bytes can be taken as one whole thing.
func (w *window) check(n int, what string) error {
	if n > w.limit {
		return w.tooLarge(w.pos, what)
	}
	return w.fault(n)
}

func (w *window) tooLarge(pos diag.Pos, what string) error {
	return &diag.InputError{Pos: pos, Err: overLimit(what, int64(w.limit))}
}
