package engine

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/accept"
)

// ReadBaseline reads snapshots or dumps of one cluster: files, or cm://namespace/name.
func ReadBaseline(ctx context.Context, paths []string, options kube.Options) (*accept.State, error) {
	all, identities := &manifest.Input{}, accept.Identities{}
	for _, path := range paths {
		r, err := openDump(ctx, path, options)
		if err != nil {
			return nil, err
		}
		in, known := &manifest.Input{}, len(identities)
		err = readAndNote(in, path, r, func(doc *values.Value) { identify(identities, doc) })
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

func identify(identities accept.Identities, doc *values.Value) {
	for _, item := range slices.Concat(doc.Items(), doc.Get("items").Items(), doc.Get("objects").Items()) {
		identify(identities, item)
	}
	switch kind := doc.Get("kind").Text(); kind + " " + doc.Get("apiVersion").Text() {
	case accept.KindNamespace + " v1", accept.KindRuntimeClass + " node.k8s.io/v1", site.KindClusterPolicy + " nvidia.com/v1":
		identities[accept.Object{Kind: kind, Name: doc.At("metadata.name").Text()}] = types.UID(doc.At("metadata.uid").Text())
	}
}
