package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	// maxLinks is Linux's limit on the symbolic links in one path.
	maxLinks = 40
	// maxHostFile leaves room for the dpkg status of a very large system.
	maxHostFile = 64 << 20
)

// A root is a machine's file system, mounted at dir. Symbolic links are resolved relative
// to dir, as that machine would resolve them, so /var/run -> /run never leads outside it.
type root struct {
	dir string
	// readErrors describe the files that exist but could not be read.
	readErrors []string
}

// locate resolves a path of the mounted machine to a local path below dir.
func (r *root) locate(name string) (string, error) {
	at := "/"
	rest := strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(filepath.Join(r.dir, next))
		if err != nil {
			at = next
			continue
		}
		links++
		if links > maxLinks {
			return "", syscall.ELOOP
		}
		rest = append(strings.Split(target, "/"), rest...)
		if path.IsAbs(target) {
			at = "/"
		}
	}
	return filepath.Join(r.dir, at), nil
}

// found reports whether err is nil. It records any error other than "no such file" in readErrors.
func (r *root) found(name string, err error) bool {
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err
		}
		r.readErrors = append(r.readErrors, fmt.Sprintf("%s: %v", name, err))
	}
	return err == nil
}

func (r *root) exists(name string) bool {
	file, err := r.locate(name)
	if err == nil {
		_, err = os.Stat(file)
	}
	return r.found(name, err)
}

// read returns the text of a file, and whether the file could be read.
func (r *root) read(name string) (string, bool) {
	file, err := r.locate(name)
	var data []byte
	if err == nil {
		data, err = readRegular(file)
	}
	return string(data), r.found(name, err)
}

func readRegular(file string) ([]byte, error) {
	info, err := os.Stat(file)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxHostFile+1))
	if len(data) > maxHostFile {
		return nil, fmt.Errorf("larger than %d MiB", maxHostFile>>20)
	}
	return data, err
}

// line returns the text of a file without surrounding white space, or "" if it cannot be read.
func (r *root) line(name string) string {
	content, _ := r.read(name)
	return strings.TrimSpace(content)
}

// glob returns the sorted files that match a pattern. Only the last path element may have wildcards.
func (r *root) glob(pattern string) []string {
	dir, last := path.Split(pattern)
	local, err := r.locate(dir)
	var entries []fs.DirEntry
	if err == nil {
		entries, err = os.ReadDir(local)
	}
	r.found(dir, err)
	var matches []string
	for _, entry := range entries {
		if match, _ := path.Match(last, entry.Name()); match {
			matches = append(matches, path.Join(dir, entry.Name()))
		}
	}
	return matches
}
