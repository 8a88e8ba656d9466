package engine

import (
	"context"
	"fmt"
	"io"
	"strings"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// OpenDump opens a file, or the snapshot at cm://namespace/name.
func OpenDump(ctx context.Context, path string, options kube.Options) (io.ReadCloser, error) {
	if !snapshot.InConfigMap(path) {
		return input.Open(path)
	}
	cluster, at, err := ConnectTo(path, options)
	if err != nil {
		return nil, err
	}
	document, err := cluster.LoadSnapshot(ctx, at)
	return io.NopCloser(strings.NewReader(document)), err
}

// ConnectTo returns the cluster and the ConfigMap of a path cm://namespace/name.
func ConnectTo(path string, options kube.Options) (*kube.Cluster, snapshot.ConfigMap, error) {
	at, err := snapshot.ParseConfigMap(path)
	if err != nil {
		return nil, at, err
	}
	cluster, err := kube.Connect(options)
	if err != nil {
		return nil, at, fmt.Errorf("%s: %w", path, err)
	}
	return cluster, at, nil
}
