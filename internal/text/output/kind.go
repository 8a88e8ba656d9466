package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"gpufleet.dev/gpufleet/internal/text/input"
)

// A Kind is a kind of file that a command writes, and so may overwrite.
type Kind struct {
	// Name completes "holds something other than": "a snapshot".
	Name string
	// Is tells the kind by a file's content, of which it gets at most input.MaxDocument bytes.
	Is func(content []byte) bool
}

// MayWrite returns an error if writing a file of this kind to path would fail
// for what is there, or would overwrite a file that is neither empty nor of the kind.
func (k Kind) MayWrite(path string) error {
	r, err := replacementFor(File{Path: path})
	if errors.Is(err, errDirectory) {
		return fmt.Errorf("%s is not a regular file, but a directory", path)
	}
	if err != nil {
		return writeError(path, err)
	}
	if r == nil || r.earlier == nil {
		return nil
	}
	content, err := readHead(path)
	switch {
	case err != nil:
		return fmt.Errorf("cannot tell whether %s contains %s: %w", path, k.Name, err)
	case len(bytes.TrimSpace(content)) == 0 || k.Is(content):
		return nil
	}
	return fmt.Errorf("%s contains something other than %s, and gpufleet will not overwrite it; remove it or choose another name", path, k.Name)
}

func readHead(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, input.MaxDocument))
}
