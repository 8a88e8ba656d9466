// Package client gives a Go program two of gpufleet's commands: CollectSnapshot records a
// cluster, and Check finds the problems in a fleet, Helm values or a snapshot.
package client

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/live/collect"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// SnapshotOptions say what to record. The zero value is the current context of the default kubeconfig.
type SnapshotOptions struct {
	// Kubeconfig and Context work like kubectl's --kubeconfig and --context.
	Kubeconfig, Context string
	// From lists dumps or snapshots to read instead of the live cluster. Each is a file, or cm://namespace/name.
	From []string
	// These fields name files with the output of the clouds' command lines. A bad file fails the
	// call before any cluster is contacted.
	AKSGPUPools, GKEGPUPools, EKSGPUPools, OKEAddons string
}

// A Snapshot is the record of a cluster. It contains no Secrets, and no environment variables of workloads.
type Snapshot struct {
	// YAML is the document, which every gpufleet command takes as a dump.
	YAML []byte
	// Warnings say what could not be read, and is recorded as unknown.
	Warnings []string
}

// CollectSnapshot does what "gpufleet snapshot" does. It never writes to a cluster.
func CollectSnapshot(ctx context.Context, o SnapshotOptions) (*Snapshot, error) {
	if slices.Contains(o.From, "-") {
		return nil, errStdin
	}
	s, warnings, err := collect.Snapshot(ctx, collect.Request{
		From: o.From, Kube: kube.Options{Kubeconfig: o.Kubeconfig, Context: o.Context},
		Cloud: cloud.Files{"aks-gpu-pools": o.AKSGPUPools, "gke-gpu-pools": o.GKEGPUPools, "eks-gpu-pools": o.EKSGPUPools, "oke-addons": o.OKEAddons},
	})
	if err != nil {
		return nil, err
	}
	document, err := s.YAML()
	if err != nil {
		return nil, err
	}
	return &Snapshot{YAML: document, Warnings: warnings}, nil
}

var errStdin = errors.New(`the path "-" is standard input, which only the command line reads`)

// CheckOptions say what to check. They need Paths, a Snapshot or both.
type CheckOptions struct {
	// Paths name a fleet, other directories and files.
	Paths []string
	// Cluster selects one cluster of the input by name. Empty means all of them.
	Cluster string
	// Snapshot is the existing cluster that Paths would change. A finding in the snapshot has the File "<stdin>".
	Snapshot *Snapshot
}

// Severity says how certain a finding is.
type Severity string

// An Error is a problem that the input proves. A Warning is a risk, or a possible problem that the input cannot confirm.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// A Finding is one problem, however many nodes it affects.
type Finding struct {
	// Rule is stable. The wording of Message and Fix is not.
	Rule         string
	Severity     Severity
	Message, Fix string
	// File, Line and Column are the place to start fixing. Each is zero if it does not apply.
	File         string
	Line, Column int
	// Cluster is empty where the input does not name its clusters.
	Cluster string
	Nodes   []string
}

// Check does what "gpufleet check" does, and opens no connection. It returns each problem in
// the input as a Finding. An error means that the input cannot be read.
func Check(ctx context.Context, o CheckOptions) ([]Finding, error) {
	switch {
	case slices.Contains(o.Paths, "-"):
		return nil, errStdin
	case slices.ContainsFunc(o.Paths, snapshot.InConfigMap):
		return nil, errors.New("a cm:// path is in a cluster: read it with CollectSnapshot")
	case len(o.Paths) == 0 && o.Snapshot == nil:
		return nil, errors.New("there is nothing to check: give Paths or a Snapshot")
	}
	request := engine.Request{Paths: o.Paths, Cluster: o.Cluster}
	if o.Snapshot != nil {
		request.Paths = append(slices.Clip(o.Paths), "-")
		request.Stdin = bytes.NewReader(o.Snapshot.YAML)
	}
	result, err := engine.Load(ctx, request)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	for _, f := range result.Findings() {
		findings = append(findings, exported(f))
	}
	return findings, nil
}

func exported(f diag.Finding) Finding {
	return Finding{
		Rule: f.Rule, Severity: Severity(f.Severity), Message: secret.Hide(f.Message), Fix: secret.Hide(f.Fix),
		File: f.File, Line: f.Line, Column: f.Column, Cluster: f.Cluster, Nodes: f.Nodes,
	}
}
