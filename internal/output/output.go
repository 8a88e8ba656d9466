// Package output writes files so that a reader never sees half of one, and a
// failure leaves the earlier ones as they were.
package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
)

// writers is how many files are staged at once. Each waits for the disk, which
// serves those that wait together with one flush.
const writers = 32

// A File is one to write.
type File struct {
	Path string
	Data []byte
	Mode fs.FileMode
}

// Write writes the files and makes their directories. All are written aside
// before the first takes its place.
func Write(files ...File) error {
	staged, failures := make([]string, len(files)), make([]error, len(files))
	defer func() {
		for _, temporary := range staged {
			if temporary != "" {
				_ = os.Remove(temporary)
			}
		}
	}()
	var group errgroup.Group
	group.SetLimit(writers)
	for i, f := range files {
		group.Go(func() error {
			staged[i], failures[i] = stage(f)
			return failures[i]
		})
	}
	if group.Wait() != nil {
		i := slices.IndexFunc(failures, func(err error) bool { return err != nil })
		return fmt.Errorf("write %s: %w", files[i].Path, cause(failures[i]))
	}
	for i, f := range files {
		if err := os.Rename(staged[i], f.Path); err != nil {
			return fmt.Errorf("write %s: %w", f.Path, cause(err))
		}
		staged[i] = ""
	}
	return nil
}

func stage(f File) (string, error) {
	if info, err := os.Lstat(f.Path); err == nil && !info.Mode().IsRegular() {
		return "", errors.New("it exists and is not a regular file")
	}
	dir := filepath.Dir(f.Path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	temporary, err := os.CreateTemp(dir, ".gpufleet-*")
	if err != nil {
		return "", err
	}
	_, err = temporary.Write(f.Data)
	if err = errors.Join(err, temporary.Sync(), temporary.Close(), os.Chmod(temporary.Name(), f.Mode)); err != nil {
		_ = os.Remove(temporary.Name())
		return "", err
	}
	return temporary.Name(), nil
}

// cause drops the temporary name from an error.
func cause(err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		return inner
	}
	return err
}
