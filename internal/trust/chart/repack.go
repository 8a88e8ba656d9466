package chart

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
)

// A derived archive is pinned by its digest, so no library may choose any of its
// bytes: neither archive/tar nor compress/flate promises the same output from
// one release of Go to the next.

const tarBlock = 512

// withFiles returns an archive in which some of a's files have other content. Every other byte of the tar stream is a's,
// except for the size and checksum in those files' headers.
func (a *Archive) withFiles(changed map[string]string) (*Archive, error) {
	var stream []byte
	copied := 0
	for _, m := range a.members {
		text, isChanged := changed[m.path]
		if !isChanged || text == string(m.data) {
			continue
		}
		data := []byte(text)
		start := m.offset - tarBlock
		stream = append(stream, slices.Concat(a.tar[copied:start], resized(a.tar[start:m.offset], len(data)), data, make([]byte, padding(data)))...)
		copied = min(m.offset+len(m.data)+padding(m.data), len(a.tar))
	}
	stream = append(stream, a.tar[copied:]...)
	// An extended header can state the size again, and then overrules the one that was changed.
	members, err := index(stream)
	written := Archive{members: members}
	for _, path := range slices.Sorted(maps.Keys(changed)) {
		if err != nil || written.text(path) != changed[path] {
			return nil, fmt.Errorf("the size of %s is in an extended header, which helm package does not write", path)
		}
	}
	return openTar(stream)
}

func padding(data []byte) int { return -len(data) & (tarBlock - 1) }

// resized returns a copy of a tar header that states another size.
func resized(header []byte, size int) []byte {
	header = slices.Clone(header)
	sizeField := header[124:136]
	checksumField := header[148:156]
	copy(sizeField, fmt.Sprintf("%011o\x00", size))
	copy(checksumField, "        ")
	sum := 0
	for _, b := range header {
		sum += int(b)
	}
	copy(checksumField, fmt.Sprintf("%06o\x00 ", sum))
	return header
}

// store returns a gzip file (RFC 1952) that contains data in stored blocks (RFC
// 1951, section 3.2.4), with no name, time or operating system.
func store(data []byte) []byte {
	file := []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}
	rest := data
	for final := byte(0); final == 0; {
		n := min(len(rest), math.MaxUint16)
		if n == len(rest) {
			final = 1
		}
		file = append(file, final)
		file = binary.LittleEndian.AppendUint16(file, uint16(n))
		file = binary.LittleEndian.AppendUint16(file, ^uint16(n))
		file = append(file, rest[:n]...)
		rest = rest[n:]
	}
	file = binary.LittleEndian.AppendUint32(file, crc32.ChecksumIEEE(data))
	return binary.LittleEndian.AppendUint32(file, uint32(len(data)))
}
