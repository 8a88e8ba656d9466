package engine

import (
	"gpufleet.dev/gpufleet/internal/input"
	"gpufleet.dev/gpufleet/internal/snapshot"
	"gpufleet.dev/gpufleet/internal/values"
)

// An inspector sees each document of one stream before its reader does.
type inspector struct{ snapshots snapshot.Verifier }

// parse refuses a snapshot that is not whole.
func (i *inspector) parse(parser *values.Parser, doc input.Document) (*values.Value, error) {
	return i.snapshots.Parse(parser, doc)
}
