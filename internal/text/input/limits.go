package input

import "fmt"

const (
	// MaxDocument is the size limit, in bytes, of a configuration file, a document or one item of a list.
	MaxDocument = 16 << 20
	// MaxStream is the size limit, in bytes, of a dump.
	MaxStream = 2 << 30
	// MaxDepth is the limit on the nesting of maps and lists in a document.
	MaxDepth = 200

	maxEntries = 500_000
)

// limits are sizes in bytes.
type limits struct {
	// whole is the size up to which a list is not worth splitting.
	whole    int
	document int
	stream   int64
}

var defaultLimits = limits{whole: 256 << 10, document: MaxDocument, stream: MaxStream}

// overLimit returns the error for something, named by what, that has more than limit bytes.
func overLimit(what string, limit int64) error {
	size := limit
	unit := "bytes"
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if size < 1024 || size%1024 != 0 {
			break
		}
		size /= 1024
		unit = larger
	}
	return fmt.Errorf("%s is over the limit of %d %s", what, size, unit)
}
