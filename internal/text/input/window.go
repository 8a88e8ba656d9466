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
	// lookahead is how many bytes a window reads past the largest allowed document, in order to see where it ends.
	lookahead = 64
)

var errBinary = errors.New("binary data where YAML or JSON text was expected; if it is text, save it as UTF-8")

// A window is the decoded text that has been read but not yet consumed by take. Offsets
// count from its first byte, and stay valid as it fills. Slices of the text do not. It stops
// growing just past the size limit of a document, which bounds memory.
type window struct {
	text []byte
	// pos is the position of text[0] in the file.
	pos   diag.Pos
	limit int

	// taken counts the bytes that were consumed before text.
	taken int64

	// decoded is the stream as UTF-8. It reads from raw, which ends just past streamLimit.
	decoded     io.Reader
	raw         *io.LimitedReader
	streamLimit int64
	buffer      []byte
	// end is the error that ended reading, which may be io.EOF.
	end error
}

func newWindow(name string, r io.Reader, l limits) *window {
	raw := &io.LimitedReader{R: r, N: l.stream + 1}
	return &window{
		pos: diag.Pos{File: name, Line: 1, Column: 1}, limit: l.document, raw: raw, streamLimit: l.stream,
		decoded: transform.NewReader(bufio.NewReaderSize(raw, chunkSize), unicode.BOMOverride(transform.Nop)),
	}
}

// fill reads more text. It returns false if the stream had already ended or the window is full.
func (w *window) fill() bool {
	if w.end != nil || len(w.text) > w.limit+lookahead {
		return false
	}
	if need := len(w.text) + 2*chunkSize; cap(w.text) < need {
		// A buffer that grew large to tell JSON from YAML is released once items are consumed one at a time.
		if cap(w.buffer) < need+len(w.text)/2 || cap(w.buffer) > 16*need {
			w.buffer = make([]byte, 0, w.bufferSize(need))
		}
		w.text = append(w.buffer, w.text...)
	}
	w.readChunk()
	return true
}

// readChunk appends the next chunk to the text. It stops at a NUL byte, so that the method at can use 0 to mean the end.
func (w *window) readChunk() {
	before := len(w.text)
	text := bytes.NewBuffer(w.text)
	_, err := io.CopyN(text, w.decoded, chunkSize)
	w.text = text.Bytes()
	w.end = withoutPath(err)
	if nul := bytes.IndexByte(w.text[before:], 0); nul >= 0 {
		w.text = w.text[:before+nul]
		w.end = errBinary
	} else if w.raw.N == 0 {
		w.text = w.text[:before]
		w.end = overLimit("the file", w.streamLimit)
	}
}

// bufferSize returns the size of a new buffer. A large document is most likely a whole dump,
// which will fill the window, so it gets the full size at once to avoid repeated copying.
func (w *window) bufferSize(need int) int {
	if largest := w.limit + lookahead + 2*chunkSize; need > largest/16 {
		return max(2*need, largest)
	}
	return 2 * need
}

// at returns the byte at offset i, or 0 if i is past the end of the stream or of a full window.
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

// posAt returns the position of offset i in the file. Columns count characters.
func (w *window) posAt(i int) diag.Pos {
	pos := w.pos
	before := w.text[:i]
	if lines := bytes.Count(before, []byte{'\n'}); lines > 0 {
		pos.Line += lines
		pos.Column = 1
		before = before[bytes.LastIndexByte(before, '\n')+1:]
	}
	pos.Column += utf8.RuneCount(before)
	return pos
}

// readError returns the read or decoding error that ended the text at offset i, or nil.
func (w *window) readError(i int) error {
	if i < len(w.text) || w.end == nil || errors.Is(w.end, io.EOF) {
		return nil
	}
	return &diag.InputError{Pos: w.posAt(len(w.text)), Err: w.end}
}

// check returns an error if the first n bytes exceed the size limit or end at a read error. what names them in the message.
func (w *window) check(n int, what string) error {
	if n > w.limit {
		return w.tooLarge(w.pos, what)
	}
	return w.readError(n)
}

func (w *window) tooLarge(pos diag.Pos, what string) error {
	return &diag.InputError{Pos: pos, Err: overLimit(what, int64(w.limit))}
}
