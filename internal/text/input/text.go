package input

import (
	"bytes"
	"context"
)

// Text returns the bytes of a file as ReadFile would: as UTF-8 with LF line ends.
func Text(data []byte) ([]byte, error) {
	return readAll(context.Background(), "", bytes.NewReader(data), MaxDocument)
}
