package output

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// writers is how many files are staged at once. Each waits for a sync, and the disk can serve concurrent syncs with one flush.
const writers = 32

// A replacement is a regular file that is written to a temporary file, and then renamed to its target.
type replacement struct {
	File
	// target is Path with its links followed.
	target string
	// earlier describes the existing file at target, or is nil.
	earlier fs.FileInfo
	// temporary is the path of the temporary file, from stage until commit.
	temporary string
}

func (r *replacement) dir() string { return filepath.Dir(r.target) }

// stageAll writes every temporary file. It returns the error of the first file in the list that failed.
func stageAll(ctx context.Context, replacements []*replacement) error {
	failures := make([]error, len(replacements))
	var group errgroup.Group
	group.SetLimit(writers)
	for i, r := range replacements {
		group.Go(func() error {
			if ctx.Err() == nil {
				failures[i] = r.stage()
			}
			return nil
		})
	}
	_ = group.Wait()
	for i, err := range failures {
		if err != nil {
			return writeError(replacements[i].Path, err)
		}
	}
	return nil
}

func (r *replacement) stage() error {
	if err := os.MkdirAll(r.dir(), 0o777); err != nil {
		return err
	}
	name := filepath.Join(r.dir(), fmt.Sprintf(".gpufleet-%d-%s", os.Getpid(), rand.Text()))
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, r.mode())
	if err != nil {
		return err
	}
	r.temporary = name
	if r.earlier != nil {
		// Chmod undoes the umask. Its error is ignored, since some file systems have no modes.
		_ = f.Chmod(r.mode())
	}
	_, err = f.Write(r.Data)
	return errors.Join(err, f.Sync(), f.Close())
}

func (r *replacement) mode() fs.FileMode {
	const groupAndOthers = 0o077
	switch {
	case r.earlier == nil:
		return r.Mode
	case r.Mode&groupAndOthers == 0:
		return r.earlier.Mode().Perm() & r.Mode
	}
	return r.earlier.Mode().Perm()
}

func (r *replacement) commit() error {
	if err := os.Rename(r.temporary, r.target); err != nil {
		return err
	}
	r.temporary = ""
	return nil
}

func discard(replacements []*replacement) {
	for _, r := range replacements {
		if r.temporary != "" {
			_ = os.Remove(r.temporary)
		}
	}
}

// temporaryName matches the name of a temporary file. Names written by gpufleet's first release have no process id.
var temporaryName = regexp.MustCompile(`^\.gpufleet-(?:(\d+)-[A-Z2-7]{26,}|\d+)$`)

// removeLeftovers removes the temporary files of killed runs, and leaves those of
// a run that is writing to the same folder now.
func removeLeftovers(dir string) {
	const longestWrite = time.Hour
	entries, _ := os.ReadDir(dir) // If the folder is unusable, the write will report that.
	for _, entry := range entries {
		match := temporaryName.FindStringSubmatch(entry.Name())
		if match == nil || !entry.Type().IsRegular() {
			continue
		}
		info, err := entry.Info()
		if err == nil && (!isOtherProcess(match[1]) || time.Since(info.ModTime()) > longestWrite) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func isOtherProcess(id string) bool {
	pid, err := strconv.Atoi(id)
	if err != nil || pid == os.Getpid() {
		return false
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
