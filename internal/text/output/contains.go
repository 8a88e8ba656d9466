package output

import (
	"bytes"
	"os"
)

// Contains reports whether the file at path has exactly that data, so that writing it would change nothing.
func Contains(path string, data []byte) bool {
	info, err := os.Stat(path)
	if err != nil || info.Size() != int64(len(data)) {
		return false
	}
	have, err := os.ReadFile(path)
	return err == nil && bytes.Equal(have, data)
}
