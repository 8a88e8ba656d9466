package input

import (
	"encoding/binary"
	"math/bits"
)

// Nearly all of a dump is indentation and the insides of strings, so these
// functions cross them a word of eight bytes at a time.
const (
	wordSize = 8
	eachByte = 0x0101010101010101
)

// skipBlanks returns the first offset from i on that does not hold a space.
func skipBlanks(text []byte, i int) int {
	for ; i+wordSize <= len(text); i += wordSize {
		if others := binary.LittleEndian.Uint64(text[i:]) ^ ' '*eachByte; others != 0 {
			return i + bits.TrailingZeros64(others)/8
		}
	}
	for i < len(text) && text[i] == ' ' {
		i++
	}
	return i
}

// skipOrdinary returns the first offset from i on that holds a quote, a backslash or a control character, or the end.
func skipOrdinary(text []byte, i int) int {
	for ; i+wordSize <= len(text); i += wordSize {
		word := binary.LittleEndian.Uint64(text[i:])
		if found := below(word^'"'*eachByte, 1) | below(word^'\\'*eachByte, 1) | below(word, ' '); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] != '"' && text[i] != '\\' && text[i] >= ' ' {
		i++
	}
	return i
}

// below marks the first byte of word that is less than n. Its borrow may mark later ones too.
func below(word, n uint64) uint64 { return (word - n*eachByte) &^ word & (0x80 * eachByte) }
