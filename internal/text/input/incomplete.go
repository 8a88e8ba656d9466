package input

import (
	"os"
	"path/filepath"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// IncompleteMarker is the file that a folder holds while gpufleet puts its files in place.
const IncompleteMarker = "INCOMPLETE.gpufleet"

// CheckComplete refuses a folder whose files may be partly those of one run and partly those of another.
func CheckComplete(dir string) error {
	if _, err := os.Lstat(filepath.Join(dir, IncompleteMarker)); err == nil {
		return incomplete(dir)
	}
	return nil
}

func incomplete(dir string) error {
	return diag.Errorf(diag.Pos{File: dir}, "this folder is incomplete: the gpufleet command that writes it was interrupted, and left %s; run that command again", IncompleteMarker)
}
