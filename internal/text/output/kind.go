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
	// Name is a phrase such as "a snapshot", which completes the message "contains something other than".
	Name string
	// Is reports whether a file's content is of this kind. It gets at most the first input.MaxDocument bytes.
	Is func(content []byte) bool
}

// MayWrite returns an error if path cannot take a file, as when it is a directory, or if it
// names a file that is neither empty nor of this kind.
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
