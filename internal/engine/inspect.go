package engine

import (
	"gpufleet.dev/gpufleet/internal/input"
	"gpufleet.dev/gpufleet/internal/manifest"
	"gpufleet.dev/gpufleet/internal/secret"
	"gpufleet.dev/gpufleet/internal/snapshot"
	"gpufleet.dev/gpufleet/internal/values"
)

// An inspector sees each document of one stream before its reader does.
type inspector struct{ snapshots snapshot.Verifier }

// parse refuses a snapshot that is not whole, and learns the credentials that output must mask.
func (i *inspector) parse(parser *values.Parser, doc input.Document) (*values.Value, error) {
	tree, err := i.snapshots.Parse(parser, doc)
	// No message quotes the free text of a node or a pod, and a large dump has thousands.
	if !doc.Item || !manifest.Digests(tree) {
		secret.Learn(tree)
	}
	return tree, err
}
