package input

import (
	"os"
	"path/filepath"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// IncompleteMarker is the name of a file that exists in a folder while gpufleet replaces the folder's files.
const IncompleteMarker = "INCOMPLETE.gpufleet"

// CheckComplete returns an error if dir contains IncompleteMarker, since its files may then come from two different runs.
func CheckComplete(dir string) error {
	if _, err := os.Lstat(filepath.Join(dir, IncompleteMarker)); err == nil {
		return incomplete(dir)
	}
	return nil
}

func incomplete(dir string) error {
	return diag.Errorf(diag.Pos{File: dir},
		"this folder is incomplete: the gpufleet command that writes it was interrupted, and left %s; run that command again", IncompleteMarker)
}
