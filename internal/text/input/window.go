package input

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

const (
	chunkSize = 64 << 10
	// lookahead is how far past a document of the largest size a window reaches, to see it end.
	lookahead = 64
)

var errBinary = errors.New("binary data where YAML or JSON text was expected; if it is text, save it as UTF-8")

// A window is the decoded text that has been read and not yet taken. Offsets
// count from its first byte and stay valid as it fills; slices of it do not.
// It stops growing just past the limit of a document, which bounds memory.
type window struct {
	text []byte
	// pos is where text[0] stands in the file.
	pos   diag.Pos
	limit int

	// taken counts the bytes before text.
	taken int64

	// decoded is the stream as UTF-8. It reads from raw, which ends just past streamLimit.
	decoded     io.Reader
	raw         *io.LimitedReader
	streamLimit int64
	store       []byte
	// end is the error that reading stopped at, io.EOF included.
	end error
}

func newWindow(name string, r io.Reader, l limits) *window {
	raw := &io.LimitedReader{R: r, N: l.stream + 1}
	return &window{
		pos: diag.Pos{File: name, Line: 1, Column: 1}, limit: l.document, raw: raw, streamLimit: l.stream,
		decoded: transform.NewReader(bufio.NewReaderSize(raw, chunkSize), unicode.BOMOverride(transform.Nop)),
	}
}

// fill reads more text, and reports whether to look again.
func (w *window) fill() bool {
	if w.end != nil || len(w.text) > w.limit+lookahead {
		return false
	}
	if need := len(w.text) + 2*chunkSize; cap(w.text) < need {
		// A store that grew to tell JSON from YAML is given up once the items flow.
		if cap(w.store) < need+len(w.text)/2 || cap(w.store) > 16*need {
			w.store = make([]byte, 0, w.storeFor(need))
		}
		w.text = append(w.store, w.text...)
	}
	w.readChunk()
	return true
}

// readChunk appends to the text. It stops at a NUL, so that at can return 0 for the end.
func (w *window) readChunk() {
	before := len(w.text)
	buffer := bytes.NewBuffer(w.text)
	_, err := io.CopyN(buffer, w.decoded, chunkSize)
	w.text = buffer.Bytes()
	w.end = withoutPath(err)
	if nul := bytes.IndexByte(w.text[before:], 0); nul >= 0 {
		w.text = w.text[:before+nul]
		w.end = errBinary
	} else if w.raw.N == 0 {
		w.text = w.text[:before]
		w.end = overLimit("the file", w.streamLimit)
	}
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

// line returns the text from offset i to the end of its line, with the line end.
func (w *window) line(i int) []byte {
	for searched := i; ; {
		if n := bytes.IndexAny(w.text[searched:], "\r\n"); n >= 0 {
			end := searched + n + 1
			if w.hasPrefix(end-1, "\r\n") {
				end++
			}
			return w.text[i:end]
		}
		searched = len(w.text)
		if !w.fill() {
			return w.text[i:]
		}
	}
}

func (w *window) skipSpace(i int) int {
	for isSpace(w.at(i)) {
		i++
	}
	return i
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || isLineEnd(c) }

func isLineEnd(c byte) bool { return c == '\n' || c == '\r' }

// take removes the first n bytes, and returns them with their position.
func (w *window) take(n int) Document {
	d := Document{File: w.pos.File, Line: w.pos.Line, Column: w.pos.Column, Data: w.text[:n:n]}
	w.pos = w.posAt(n)
	w.text = w.text[n:]
	w.taken += int64(n)
	return d
}

// posAt returns where offset i stands in the file. Columns count characters.
func (w *window) posAt(i int) diag.Pos {
	pos := w.pos
	before := w.text[:i]
	if lines := bytes.Count(before, []byte{'\n'}); lines > 0 {
		pos.Line = pos.Line + lines
		pos.Column = 1
		before = before[bytes.LastIndexByte(before, '\n')+1:]
	}
	pos.Column += utf8.RuneCount(before)
	return pos
}

// problem returns the error of reading or decoding that cut the text short at offset i, if one did.
func (w *window) problem(i int) error {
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
	return w.problem(n)
}

func (w *window) tooLarge(pos diag.Pos, what string) error {
	return &diag.InputError{Pos: pos, Err: overLimit(what, int64(w.limit))}
}
