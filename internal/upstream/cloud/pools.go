package cloud

import (
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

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

// GPUPools returns the names of the provider's pools that have GPUs, if m has its readings.
func (c Provider) GPUPools(m snapshot.Measurements) []string {
	var names []string
	measured, _ := m.Subtype(snapshot.TypeK8s, c.Flag)
	for entry := range strings.SplitSeq(measured.Data[KeyPools].Text, ",") {
		if name, _, found := strings.Cut(entry, "="); found {
			names = append(names, name)
		}
	}
	return names
}

// PoolSizes returns, for the pools whose file settles it, the most devices that the cloud gives one node.
func (c Provider) PoolSizes(m snapshot.Measurements) map[string]int {
	sizes := map[string]int{}
	measured, _ := m.Subtype(snapshot.TypeK8s, c.Flag)
	for entry := range strings.SplitSeq(measured.Data[KeyPoolSizes].Text, ",") {
		name, text, _ := strings.Cut(entry, "=")
		if size, err := strconv.Atoi(text); err == nil {
			sizes[name] = size
		}
	}
	return sizes
}
