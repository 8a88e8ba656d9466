// Package examples embeds the example fleet in the program, for gpufleet init.
package examples

import "embed"

// Files contains the directory campus. Its content changes from release to release.
//
//go:embed campus
var Files embed.FS
