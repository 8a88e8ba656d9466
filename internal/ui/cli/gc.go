package cli

import (
	"os"
	"runtime/debug"
)

// defaultGOGC sets how far the heap grows between collections, unless the user has set GOGC.
func defaultGOGC(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}
