package engine

import (
	"os"
	"strings"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/input"
)

// SourceLines returns a function that gives the line at a position, or "" where
// it cannot be read again: from a pipe, a live cluster or a very large dump.
func SourceLines() func(diag.Pos) string {
	files := map[string][]string{}
	return func(pos diag.Pos) string {
		lines, done := files[pos.File]
		if info, err := os.Stat(pos.File); !done && err == nil && info.Mode().IsRegular() && pos.Line > 0 {
			data, _ := input.ReadFile(pos.File)
			lines = strings.Split(string(data), "\n")
			files[pos.File] = lines
		}
		if pos.Line < 1 || pos.Line > len(lines) {
			return ""
		}
		return lines[pos.Line-1]
	}
}
