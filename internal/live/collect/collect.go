// Package collect runs the command snapshot: it records a cluster, dumps or hosts.
package collect

import (
	"context"
	"io"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/host"
	"gpufleet.dev/gpufleet/internal/text/output"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// A Request says what to record. The live cluster is read unless there is a From or a Host.
type Request struct {
	// From are dumps and earlier snapshots: files, cm://namespace/name, or "-" for Stdin.
	From  []string
	Stdin io.Reader
	Kube  kube.Options
	Cloud cloud.Files
	Host  *HostRequest
	// Agent needs the live cluster.
	Agent *AgentRequest
}

// A HostRequest names a machine whose file system can be read at Root.
type HostRequest struct {
	// Node is empty for the machine's own host name.
	Root, Node string
}

// Snapshot takes a snapshot. The warnings say what it could not read.
func Snapshot(ctx context.Context, req Request) (s *snapshot.Snapshot, warnings []string, err error) {
	// The clouds' files are explicit input, so a bad one fails before any cluster is touched.
	ofClouds, err := req.Cloud.Read(ctx)
	if err != nil {
		return nil, nil, err
	}
	switch {
	case len(req.From) > 0:
		s, warnings, err = collectDumps(ctx, req)
	case req.Host != nil:
		s = &snapshot.Snapshot{}
	default:
		s, warnings, err = collectLive(ctx, req)
	}
	if err != nil {
		return nil, warnings, err
	}
	if req.Host != nil {
		host, hostWarnings, err := host.ReadHost(req.Host.Root, req.Host.Node)
		if err != nil {
			return nil, warnings, err
		}
		s.Measurements = s.Measurements.With(host.Measurements())
		warnings = append(warnings, hostWarnings...)
	}
	s.Measurements = cloud.Resolve(s.Measurements.With(ofClouds), nodesOf(s))
	return s, warnings, nil
}

func nodesOf(s *snapshot.Snapshot) []*site.Node {
	var nodes []*site.Node
	for _, object := range s.Objects {
		if n, isNode := object.(*corev1.Node); isNode {
			nodes = append(nodes, &site.Node{Node: n})
		}
	}
	return nodes
}

func collectLive(ctx context.Context, req Request) (*snapshot.Snapshot, []string, error) {
	cluster, err := kube.Connect(req.Kube)
	if err != nil {
		return nil, nil, err
	}
	// The cluster is read first, so that the agent's own Jobs and pods are not in the record.
	inventory, err := cluster.Read(ctx)
	if err != nil {
		return nil, nil, err
	}
	s, err := inventory.Snapshot()
	if err != nil {
		return nil, nil, err
	}
	warnings, err := recordIdentities(ctx, cluster, s)
	inventory.Warnings = append(inventory.Warnings, warnings...)
	if err != nil || req.Agent == nil {
		return s, inventory.Warnings, err
	}
	hosts, warnings, err := req.Agent.run(ctx, cluster, s)
	s.Measurements = s.Measurements.With(hosts)
	return s, append(inventory.Warnings, warnings...), err
}

// Store writes a snapshot to a file that only its owner can read, or to cm://namespace/name.
func Store(ctx context.Context, document []byte, path string, options kube.Options) error {
	if !snapshot.InConfigMap(path) {
		return output.Write(output.File{Path: path, Data: document, Mode: 0o600})
	}
	cluster, at, err := engine.ConnectTo(path, options)
	if err != nil {
		return err
	}
	return cluster.StoreSnapshot(ctx, at, document)
}
