package repo

import (
	"bytes"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// IsAboutNVIDIA is Mentions for a tree.
func IsAboutNVIDIA(tree *values.Value) bool {
	text, _ := tree.MarshalJSON()
	return slices.ContainsFunc(words, func(word []byte) bool { return bytes.Contains(text, word) })
}
