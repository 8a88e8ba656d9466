// Package cloud has what is known of each provider of managed Kubernetes, a file for each.
package cloud

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

const maxCloudFile = 1 << 20

// CloudFiles names files that hold the output of the clouds' command lines. An
// empty name is no file.
type CloudFiles struct{ AKS, GKE, EKS, OKE string }

// A Cloud is one provider's source of readings.
type Cloud struct {
	// Subtype holds the readings, under TypeK8s. The flag that takes the file has the same name.
	Subtype string
	// Keys are the readings that the subtype can hold.
	Keys []string
	// Command prints the file.
	Command string
	// PoolLabel is the label that names a node's pool, where the file lists pools.
	PoolLabel string

	file    func(CloudFiles) string
	project func(content []byte) (snapshot.Data, error)
}

// Clouds returns every provider.
func Clouds() []Cloud { return []Cloud{aks, gke, eks, oke} }

// GPUPools returns the names of the provider's pools that have GPUs, if m has its readings.
func (c Cloud) GPUPools(m snapshot.Measurements) []string {
	var names []string
	readings, _ := m.Subtype(snapshot.TypeK8s, c.Subtype)
	for entry := range strings.SplitSeq(readings.Data[KeyPools].Text, ",") {
		if name, _, found := strings.Cut(entry, "="); found {
			names = append(names, name)
		}
	}
	return names
}

// PoolSizes returns, for the pools whose file settles it, the most devices that the cloud gives one node.
func (c Cloud) PoolSizes(m snapshot.Measurements) map[string]int {
	sizes := map[string]int{}
	readings, _ := m.Subtype(snapshot.TypeK8s, c.Subtype)
	for entry := range strings.SplitSeq(readings.Data[KeyPoolSizes].Text, ",") {
		name, text, _ := strings.Cut(entry, "=")
		if size, err := strconv.Atoi(text); err == nil {
			sizes[name] = size
		}
	}
	return sizes
}

// Paths returns the files that are named.
func (f CloudFiles) Paths() []string {
	return slices.DeleteFunc([]string{f.AKS, f.GKE, f.EKS, f.OKE}, func(path string) bool { return path == "" })
}

// Read reads each file once, and returns a subtype for each. One bad file fails them all.
func (f CloudFiles) Read(ctx context.Context) (snapshot.Measurements, error) {
	var m snapshot.Measurements
	for _, c := range Clouds() {
		path := c.file(f)
		if path == "" {
			continue
		}
		data, err := c.read(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", c.Subtype, err)
		}
		m = m.With(snapshot.K8s(snapshot.Subtype{Name: c.Subtype, Data: data}))
	}
	return m, nil
}

func (c Cloud) read(ctx context.Context, path string) (snapshot.Data, error) {
	content, err := input.ReadExplicit(ctx, path, maxCloudFile)
	if err != nil {
		return nil, err
	}
	pos := diag.Pos{File: path}
	if len(bytes.TrimSpace(content)) == 0 {
		return nil, diag.Errorf(pos, "the file is empty; write it with: %s", c.Command)
	}
	data, err := c.project(content)
	if err == nil {
		return data, nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		pos.Line = 1 + bytes.Count(content[:max(syntax.Offset-1, 0)], []byte{'\n'})
		err = fmt.Errorf("invalid JSON: %w", err)
		if why := input.ExplainJSONLine(diag.Pos{File: path, Line: 1}, content, pos.Line); why != nil {
			return nil, why
		}
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("unexpected %s", strings.TrimSuffix(mismatch.Value+" for "+mismatch.Field, " for "))
	}
	return nil, diag.Errorf(pos, "%w; write the file with: %s", err, c.Command)
}

// decodePools reads a JSON array of objects. Null is refused, since it would read as "no GPU pools".
func decodePools[T any](content []byte) ([]*T, error) {
	var pools []*T
	err := json.Unmarshal(content, &pools)
	if _, malformed := errors.AsType[*json.SyntaxError](err); !malformed && (pools == nil || slices.Contains(pools, nil)) {
		return nil, errors.New("expected a JSON array of node pools")
	}
	return pools, err
}

// The readings that every provider of node pools gives.
const (
	// KeyPoolCount counts the pools with NVIDIA GPUs.
	KeyPoolCount = "gpu-pool-count"
	// KeyPools lists them as name=mode.
	KeyPools = "gpu-pools"
	// KeyPoolSizes lists, as name=count, the most GPUs, MIG devices or replicas that the cloud gives one node.
	KeyPoolSizes = "gpu-pool-sizes"
)

const keyDriver = "gpu-driver"

// A roster collects who installs the driver in each GPU pool.
type roster struct{ entries, modes, sizes []string }

// add takes a size of 0 for one that is unknown.
func (r *roster) add(pool, mode string, size int) {
	r.entries = append(r.entries, pool+"="+mode)
	r.modes = append(r.modes, mode)
	if size > 0 {
		r.sizes = append(r.sizes, pool+"="+strconv.Itoa(size))
	}
}

// data leaves modeKey out where there is no GPU pool, so that no constraint on it holds.
func (r *roster) data(modeKey string) snapshot.Data {
	d := snapshot.Data{KeyPoolCount: snapshot.Integer(len(r.entries))}
	if len(r.entries) > 0 {
		d[KeyPools] = snapshot.Text(strings.Join(slices.Sorted(slices.Values(r.entries)), ","))
		d[modeKey] = snapshot.Text(commonMode(r.modes))
	}
	if len(r.sizes) > 0 {
		d[KeyPoolSizes] = snapshot.Text(strings.Join(slices.Sorted(slices.Values(r.sizes)), ","))
	}
	return d
}

func commonMode(modes []string) string {
	if slices.Min(modes) != slices.Max(modes) {
		return "Mixed"
	}
	return modes[0]
}
