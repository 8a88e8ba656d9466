package input

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	chunkSize     = 64 << 10
	byteOrderMark = "\ufeff"
)

var (
	errBinary = errors.New("binary data where YAML or JSON text was expected")
	errUTF16  = errors.New("invalid or truncated UTF-16; save the file again as UTF-8")
)

// A decoder turns text as people save it into UTF-8 with LF line ends. It never
// replaces what it cannot decode. Its output has no NUL.
type decoder struct {
	r           *bufio.Reader
	read, limit int64
	// order is the byte order of UTF-16, and nil for UTF-8.
	order      binary.ByteOrder
	transcoded []byte
	// last is the last byte before line ends were changed.
	last byte
}

func newDecoder(r io.Reader, limit int64) *decoder {
	return &decoder{r: bufio.NewReaderSize(r, chunkSize), limit: limit, last: '\n'}
}

// appendChunk appends some more text to dst. With an error, which is io.EOF at
// the end, it still appends the text that precedes the fault.
func (d *decoder) appendChunk(dst []byte) ([]byte, error) {
	raw, readErr := d.r.Peek(chunkSize)
	if readErr != nil && !errors.Is(readErr, io.EOF) {
		return dst, withoutPath(readErr)
	}
	if d.read+int64(len(raw)) > d.limit {
		return dst, overLimit("the file", d.limit)
	}
	if d.read == 0 {
		d.order = utf16Order(raw)
	}
	decode := validUTF8
	if d.order != nil {
		decode = d.fromUTF16
	}
	text, used, err := decode(raw, readErr != nil)
	if i := bytes.IndexByte(text, 0); i >= 0 {
		text, err = text[:i], errBinary
	}
	dst = d.appendLines(dst, text)
	if err != nil {
		return dst, err
	}
	d.read += int64(used)
	_, err = d.r.Discard(used)
	return dst, errors.Join(err, readErr)
}

// utf16Order recognises UTF-16 by its mark or, as YAML does, by a first character in ASCII.
func utf16Order(b []byte) binary.ByteOrder {
	switch {
	case len(b) < 2:
	case b[0] == 0xFF && b[1] == 0xFE, b[0] != 0 && b[1] == 0:
		return binary.LittleEndian
	case b[0] == 0xFE && b[1] == 0xFF, b[0] == 0 && b[1] != 0:
		return binary.BigEndian
	}
	return nil
}

// validUTF8 returns the valid prefix of raw. Unless raw is the final chunk, a
// character that its end cuts is left for the next.
func validUTF8(raw []byte, final bool) (text []byte, used int, err error) {
	for i := len(raw) - 1; !final && i > len(raw)-utf8.UTFMax; i-- {
		if utf8.RuneStart(raw[i]) {
			raw = raw[:i]
			break
		}
	}
	if utf8.Valid(raw) {
		return raw, len(raw), nil
	}
	for {
		r, size := utf8.DecodeRune(raw[used:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		used += size
	}
	if bytes.IndexByte(raw, 0) >= 0 {
		return raw[:used], used, errBinary
	}
	return raw[:used], used, fmt.Errorf("invalid UTF-8 (byte 0x%02X); save the file as UTF-8", raw[used])
}

// fromUTF16 is to UTF-16 what validUTF8 is to UTF-8.
func (d *decoder) fromUTF16(raw []byte, final bool) (text []byte, used int, err error) {
	text = d.transcoded[:0]
	for used+2 <= len(raw) {
		r := rune(d.order.Uint16(raw[used:]))
		if utf16.IsSurrogate(r) {
			if used+4 > len(raw) {
				break
			}
			if r = utf16.DecodeRune(r, rune(d.order.Uint16(raw[used+2:]))); r == utf8.RuneError {
				return text, used, errUTF16
			}
			used += 2
		}
		text, used = utf8.AppendRune(text, r), used+2
	}
	d.transcoded = text
	if final && used < len(raw) {
		return text, used, errUTF16
	}
	return text, used, nil
}

// appendLines makes every line end LF. It drops a byte order mark at the start
// of any line, because files that were joined with cat have one each.
func (d *decoder) appendLines(dst, text []byte) []byte {
	if len(text) > 0 && d.last != '\r' && bytes.IndexByte(text, '\r') < 0 && !bytes.Contains(text, []byte(byteOrderMark)) {
		d.last = text[len(text)-1]
		return append(dst, text...)
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n' && d.last == '\r':
		case c == '\r':
			dst = append(dst, '\n')
		case (d.last == '\n' || d.last == '\r') && bytes.HasPrefix(text[i:], []byte(byteOrderMark)):
			i += len(byteOrderMark) - 1
		default:
			dst = append(dst, c)
		}
		d.last = text[i]
	}
	return dst
}
