package input

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Open opens a file or a pipe for Documents.
func Open(path string) (io.ReadCloser, error) { return open(path, MaxStream) }

func open(path string, limit int64) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	if err := checkOpened(f, limit); err != nil {
		return nil, fileError(path, errors.Join(err, f.Close()))
	}
	return f, nil
}

func checkOpened(f *os.File, limit int64) error {
	info, err := f.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return errDirectory
	case info.Size() > limit:
		return overLimit("the file", limit)
	}
	return nil
}

// ReadFile returns a configuration file as UTF-8.
func ReadFile(path string) ([]byte, error) {
	f, err := open(path, MaxDocument)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return readAll(context.Background(), path, f, MaxDocument)
}

// Text decodes the content of a file to UTF-8, as ReadFile does.
func Text(data []byte) ([]byte, error) {
	return readAll(context.Background(), "", bytes.NewReader(data), MaxDocument)
}

// ReadRegular returns, as UTF-8, a file whose content is trusted as a record of fact. It must be a regular
// file of at most limit bytes, and not a symbolic link. A pipe is refused without waiting for its writer.
func ReadRegular(ctx context.Context, path string, limit int64) ([]byte, error) {
	if err := regular(os.Lstat(path)); err != nil {
		return nil, fileError(path, err)
	}
	// The path may have been replaced since Lstat, so the opened file is checked again.
	f, err := os.OpenFile(path, os.O_RDONLY|explicitFlags, 0)
	if err != nil {
		return nil, fileError(path, err)
	}
	defer func() { _ = f.Close() }()
	if err := regular(f.Stat()); err != nil {
		return nil, fileError(path, err)
	}
	return readAll(ctx, path, f, limit)
}

var errDirectory = errors.New("is a directory, not a file")

func regular(info fs.FileInfo, err error) error {
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return errDirectory
	case info.Mode()&fs.ModeSymlink != 0:
		return errors.New("is a symbolic link; name the regular file that it points to")
	case !info.Mode().IsRegular():
		return errors.New("is a pipe, socket or device; save the output to a regular file first")
	}
	return nil
}

func readAll(ctx context.Context, path string, r io.Reader, limit int64) ([]byte, error) {
	w := newWindow(path, r, limits{stream: limit})
	for w.end == nil {
		if err := ctx.Err(); err != nil {
			return nil, fileError(path, err)
		}
		w.readChunk()
	}
	if err := w.readError(len(w.text)); err != nil {
		return nil, err
	}
	return w.text, nil
}

func fileError(path string, err error) error {
	if path == "" {
		return diag.Errorf(diag.Pos{}, "the file name is empty")
	}
	return diag.Errorf(diag.Pos{File: path}, "%w", withoutPath(err))
}

// withoutPath drops the system call and the path, which the position already gives.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
