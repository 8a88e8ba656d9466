// Package examples embeds the example fleets in the program, for gpufleet init.
package examples

import "embed"

// Files contains the directories campus and minimal. Their content changes from release to release.
//
//go:embed campus minimal
var Files embed.FS
