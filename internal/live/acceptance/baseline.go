package acceptance

import (
	"context"
	"errors"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/live/collect"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/accept"
)

// ReadBaseline reads snapshots or dumps of one cluster: files, or cm://namespace/name.
func ReadBaseline(ctx context.Context, paths []string, options kube.Options) (*accept.State, error) {
	all := &manifest.Input{}
	identities := accept.Identities{}
	for _, path := range paths {
		r, err := engine.OpenDump(ctx, path, options)
		if err != nil {
			return nil, err
		}
		in := &manifest.Input{}
		known := len(identities)
		err = loader.ReadAndNote(in, path, r, func(doc *values.Value) { collect.Identify(identities, doc) })
		if err := errors.Join(err, r.Close()); err != nil {
			return nil, err
		}
		if !in.HasDump() && len(identities) == known {
			return nil, diag.Errorf(diag.Pos{File: path}, "nothing in it is recognised as a dump of a cluster or a snapshot")
		}
		all.Append(in.Dump())
	}
	_, s := all.Sites("")
	return &accept.State{Site: s, Identities: identities}, nil
}
