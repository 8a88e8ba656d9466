package output

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

var errDirectory = errors.New("it is a directory")

// replacementFor prepares to replace the file at f.Path. It returns nil for a destination,
// such as a pipe, that must be written in place.
func replacementFor(f File) (*replacement, error) {
	earlier, err := os.Stat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		target, err := followLinks(f.Path)
		return &replacement{File: f, target: target}, err
	case err != nil:
		return nil, err
	case earlier.IsDir():
		return nil, errDirectory
	case !earlier.Mode().IsRegular() || standardStream(f.Path) != nil:
		return nil, nil
	}
	target, err := followLinks(f.Path)
	if err != nil {
		return nil, err
	}
	if named, _ := os.Stat(target); !os.SameFile(named, earlier) {
		return nil, nil // /dev/fd/N can lead to a file that has no name.
	}
	return &replacement{File: f, target: target, earlier: earlier}, nil
}

// followLinks is like filepath.EvalSymlinks, but the last elements of the path need not exist.
func followLinks(path string) (string, error) {
	const mostLinks = 255
	var missing string
	for range mostLinks {
		resolved, err := filepath.EvalSymlinks(cmp.Or(path, "."))
		if !errors.Is(err, fs.ErrNotExist) {
			return filepath.Join(resolved, missing), err
		}
		path = strings.TrimRight(filepath.FromSlash(path), string(filepath.Separator))
		dir, name := filepath.Split(path)
		switch link, _ := os.Readlink(path); {
		case link == "":
			path = dir
			missing = filepath.Join(name, missing)
		case filepath.IsAbs(link):
			path = link
		default:
			path = dir + link // Join would cancel a ".." against a folder that is itself a link.
		}
	}
	return "", syscall.ELOOP
}

// standardStream returns the stream that a path such as /dev/stdout refers to, or nil.
// Opening that path again would truncate a log that the shell appends to.
func standardStream(path string) *os.File {
	target, err := os.Stat(path)
	if err != nil {
		return nil
	}
	if name, _ := os.Lstat(path); os.SameFile(name, target) {
		return nil
	}
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		if info, _ := stream.Stat(); os.SameFile(info, target) {
			return stream
		}
	}
	return nil
}

func writeInPlace(f File) error {
	if stream := standardStream(f.Path); stream != nil {
		_, err := stream.Write(f.Data)
		return err
	}
	return os.WriteFile(f.Path, f.Data, f.Mode)
}
