// Package output writes files so that a reader never sees half of one, a failure
// leaves the earlier ones as they were, and nothing of another kind is overwritten.
package output

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"gpufleet.dev/gpufleet/internal/text/input"
)

// A File is a file to be written.
type File struct {
	Path string
	Data []byte
	// Mode is the mode of a new file, before the umask. An existing file keeps its mode, unless Mode
	// gives access to the owner alone: then the file keeps only the permissions that Mode has too.
	Mode fs.FileMode
}

// Write writes the files and creates their directories. It writes them all to temporary files first, and then
// renames those in the order given. It follows a symbolic link, and writes directly to a device or a pipe.
//
// SIGINT, SIGTERM and SIGHUP make it return ErrInterrupted, with all of the files
// in place or none.
func Write(files ...File) error { return Change{Write: files}.Apply() }

// ErrInterrupted says that a signal asked the program to end.
var ErrInterrupted = errors.New("interrupted")

// A Change is a set of files that make sense only together.
type Change struct {
	// Folders are the folders that the change completes, even if nothing in them differs. Each contains input.IncompleteMarker
	// from before the first rename until after the last removal, so a killed run leaves them marked.
	Folders []string
	Write   []File
	Remove  []string
}

// writing allows one write at a time. A temporary file found with this process's id must therefore be left from an earlier process.
var writing sync.Mutex

// Apply writes the files in c.Write as the function Write does, and then removes those in c.Remove.
func (c Change) Apply() error {
	var replacements []*replacement
	for _, f := range c.Write {
		r, err := replacementFor(f)
		if err != nil {
			return writeError(f.Path, err)
		}
		if r != nil {
			replacements = append(replacements, r)
			continue
		}
		// A write to a pipe may block forever, so it is done while signals still end the program.
		if err := writeInPlace(f); err != nil {
			return writeError(f.Path, err)
		}
	}
	writing.Lock()
	defer writing.Unlock()
	ctx, stop := catchSignals()
	defer stop()
	err := c.replace(ctx, replacements)
	if err == nil && stop() {
		return fmt.Errorf("%w after the files were written", ErrInterrupted)
	}
	return err
}

func (c Change) replace(ctx context.Context, replacements []*replacement) error {
	dirs := slices.Clone(c.Folders)
	for _, r := range replacements {
		dirs = append(dirs, r.dir())
	}
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		removeLeftovers(dir)
	}
	defer discard(replacements)
	err := stageAll(ctx, replacements)
	if ctx.Err() != nil {
		return fmt.Errorf("%w; no file was changed", ErrInterrupted)
	}
	if err != nil {
		return err
	}
	if len(replacements)+len(c.Remove) > 0 {
		if err := c.mark(); err != nil {
			return err
		}
	}
	for _, r := range replacements {
		if err := r.commit(); err != nil {
			return writeError(r.Path, err)
		}
	}
	for _, path := range slices.Concat(c.Remove, c.markers()) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (c Change) markers() []string {
	paths := make([]string, len(c.Folders))
	for i, folder := range c.Folders {
		paths[i] = filepath.Join(folder, input.IncompleteMarker)
	}
	return paths
}

const markerText = "gpufleet did not finish writing this folder. Do not install or commit it: run the same command again.\n"

// mark writes the marker into each folder. If that fails it removes the markers that it created, since no file has changed yet.
func (c Change) mark() error {
	var made []string
	for _, path := range c.markers() {
		if _, err := os.Lstat(path); err == nil {
			continue
		}
		made = append(made, path)
		err := os.MkdirAll(filepath.Dir(path), 0o777)
		if err == nil {
			err = os.WriteFile(path, []byte(markerText), 0o666)
		}
		if err != nil {
			for _, marker := range made {
				_ = os.Remove(marker)
			}
			return writeError(filepath.Dir(path), err)
		}
	}
	return nil
}

// catchSignals returns a context that a signal cancels, and a function that restores normal signal handling and reports
// whether a signal came. Unlike signal.NotifyContext, it does not lose a signal that comes just before that call.
func catchSignals() (context.Context, func() bool) {
	signals := make(chan os.Signal, 1)
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	caught := make(chan bool, 1)
	go func() {
		_, came := <-signals
		cancel()
		caught <- came
	}()
	return ctx, sync.OnceValue(func() bool {
		signal.Stop(signals)
		close(signals)
		return <-caught
	})
}

// writeError returns err with the path that the caller asked for, instead of the path of the temporary file.
func writeError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	return fmt.Errorf("write %s: %w", path, err)
}
