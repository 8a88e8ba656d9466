// Package examples carries the example fleet into the program, for gpufleet init.
package examples

import "embed"

// Files holds the directory campus. Its content changes from release to release.
//
//go:embed campus
var Files embed.FS
