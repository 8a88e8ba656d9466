// Package chart derives least-privilege archives from NVIDIA's Helm charts, pins source and result by digest, and
// reports where an install differs from the pins. Archives are unpacked only in memory.
package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	// MaxArchive is the size limit of an archive's file, in bytes. It leaves room for a derived archive, which is not compressed.
	MaxArchive = 2 * maxContent
	maxContent = 32 << 20
	// maxTemplates bounds the work of Derive, which parses each rule of each template by itself.
	maxTemplates = 1 << 20
)

// An Archive is a packaged chart.
type Archive struct {
	// Name and Version come from the chart's Chart.yaml.
	Name, Version string

	tar     []byte
	members []member
}

// A member is a regular file of an archive.
type member struct {
	// path is relative to the chart's directory.
	path string
	// offset is where data begins in the tar stream. Its header is the block before.
	offset int
	data   []byte
}

// Digest returns the SHA-256 of an archive's file, in hexadecimal.
func Digest(file []byte) string { return fmt.Sprintf("%x", sha256.Sum256(file)) }

// Open reads an archive's file. It refuses anything that two programs could read as different charts: links, paths that
// are not plain, a path that occurs twice, and bytes outside any member.
func Open(file []byte) (*Archive, error) {
	stream, err := inflate(file)
	if err != nil {
		return nil, err
	}
	return openTar(stream)
}

const descriptionFile = "Chart.yaml"

func openTar(stream []byte) (*Archive, error) {
	members, err := index(stream)
	if err != nil {
		return nil, err
	}
	a := &Archive{tar: stream, members: members}
	description, found := a.member(descriptionFile)
	if !found {
		return nil, errors.New("the archive has no Chart.yaml, so it is not a packaged chart")
	}
	tree, err := values.ParseYAML(diag.Pos{File: description.path, Line: 1, Column: 1}, description.data)
	if err != nil {
		return nil, err
	}
	a.Name = tree.Get("name").Text()
	a.Version = tree.Get("version").Text()
	if a.Name == "" || a.Version == "" {
		return nil, errors.New("its Chart.yaml must give a name and a version")
	}
	return a, nil
}

func (a *Archive) member(path string) (member, bool) {
	if i := slices.IndexFunc(a.members, func(m member) bool { return m.path == path }); i >= 0 {
		return a.members[i], true
	}
	return member{}, false
}

// text returns the content of a file, or "" if there is none.
func (a *Archive) text(path string) string {
	m, _ := a.member(path)
	return string(m.data)
}

func inflate(file []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, errors.New("this is not a gzip archive, such as helm pull and helm package write")
	}
	stream, err := io.ReadAll(io.LimitReader(r, maxContent+1))
	if err != nil {
		return nil, fmt.Errorf("the archive is damaged: %w", err)
	}
	if len(stream) > maxContent {
		return nil, fmt.Errorf("the archive's content is over the limit of %d MiB", maxContent>>20)
	}
	return stream, nil
}

func index(stream []byte) ([]member, error) {
	var (
		members []member
		root    string
		seen    = map[string]bool{}
		rest    = bytes.NewReader(stream)
	)
	for r := tar.NewReader(rest); ; {
		header, err := r.Next()
		switch {
		case errors.Is(err, io.EOF) && len(bytes.Trim(stream[len(stream)-rest.Len():], "\x00")) > 0:
			return nil, errors.New("the archive has data after its end, which Helm would not read")
		case errors.Is(err, io.EOF):
			return members, nil
		case err != nil:
			return nil, fmt.Errorf("the archive is damaged: %w", err)
		case isInert(header):
			continue
		case header.Typeflag == tar.TypeXGlobalHeader:
			return nil, errors.New("the archive has a global header, which tar applies to its members and Helm does not")
		// Helm skips a file whose mode is a directory's.
		case header.Typeflag != tar.TypeReg || !header.FileInfo().Mode().IsRegular() || isSparse(header):
			return nil, fmt.Errorf("member %q is not a regular file", header.Name)
		case header.Size > int64(rest.Len()):
			return nil, fmt.Errorf("the archive is damaged: it ends within member %q", header.Name)
		}
		// Helm drops the first element of every path, whatever it is, and splits at backslashes too.
		dir, path, nested := strings.Cut(header.Name, "/")
		if root == "" {
			root = dir
		}
		switch {
		case !nested || dir != root || !fs.ValidPath(header.Name) || strings.Contains(header.Name, `\`):
			return nil, fmt.Errorf("member %q is not a plain path below the chart's directory", header.Name)
		case seen[path]:
			return nil, fmt.Errorf("member %q is in the archive twice", header.Name)
		}
		seen[path] = true
		offset := len(stream) - rest.Len()
		members = append(members, member{path: path, offset: offset, data: stream[offset : offset+int(header.Size)]})
	}
}

// isInert reports whether a header is that of a directory, or the comment that git archive writes.
func isInert(header *tar.Header) bool {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return len(header.PAXRecords) == 1 && header.PAXRecords["comment"] != ""
	}
	return header.Typeflag == tar.TypeDir && header.Size == 0
}

func isSparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return false
}

// Subcharts returns the names of the unpacked charts within a, at any depth.
func (a *Archive) Subcharts() (names []string) {
	for _, m := range a.members {
		if dir, isChart := strings.CutSuffix(m.path, "/Chart.yaml"); isChart && strings.HasPrefix(dir, "charts/") {
			// An error can be ignored, since Helm refuses a chart whose Chart.yaml it cannot read.
			description, _ := values.ParseYAML(diag.Pos{File: m.path, Line: 1, Column: 1}, m.data)
			names = append(names, description.Get("name").Text())
		}
	}
	return names
}
