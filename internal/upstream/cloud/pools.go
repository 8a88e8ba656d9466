package cloud

import (
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// The keys of the measurements that every provider with node pools reports.
const (
	// KeyPoolCount counts the pools with NVIDIA GPUs.
	KeyPoolCount = "gpu-pool-count"
	// KeyPools lists those pools as name=mode, where the mode says who installs the driver.
	KeyPools = "gpu-pools"
	// KeyPoolSizes lists, as name=count, the most GPUs, MIG devices or replicas that the cloud gives one node.
	KeyPoolSizes = "gpu-pool-sizes"
)

const keyDriver = "gpu-driver"

// A poolList collects the driver mode and the size of each GPU pool.
type poolList struct{ entries, modes, sizes []string }

// add records a pool. A size of 0 means that the size is unknown.
func (l *poolList) add(pool, mode string, size int) {
	l.entries = append(l.entries, pool+"="+mode)
	l.modes = append(l.modes, mode)
	if size > 0 {
		l.sizes = append(l.sizes, pool+"="+strconv.Itoa(size))
	}
}

// data returns the pools as measurements. It leaves out modeKey if there is no GPU pool, so that no constraint on that key is met.
func (l *poolList) data(modeKey string) snapshot.Data {
	d := snapshot.Data{KeyPoolCount: snapshot.Integer(len(l.entries))}
	if len(l.entries) > 0 {
		d[KeyPools] = snapshot.Text(strings.Join(slices.Sorted(slices.Values(l.entries)), ","))
		d[modeKey] = snapshot.Text(commonMode(l.modes))
	}
	if len(l.sizes) > 0 {
		d[KeyPoolSizes] = snapshot.Text(strings.Join(slices.Sorted(slices.Values(l.sizes)), ","))
	}
	return d
}

func commonMode(modes []string) string {
	if slices.Min(modes) != slices.Max(modes) {
		return "Mixed"
	}
	return modes[0]
}

// GPUPools returns the names of the provider's pools that have GPUs, if m has the provider's measurements.
func (p Provider) GPUPools(m snapshot.Measurements) []string {
	var names []string
	subtype, _ := m.Subtype(snapshot.TypeK8s, p.Flag)
	for entry := range strings.SplitSeq(subtype.Data[KeyPools].Text, ",") {
		if name, _, found := strings.Cut(entry, "="); found {
			names = append(names, name)
		}
	}
	return names
}

// PoolSizes returns, by pool name, the most devices that the cloud gives one node. It leaves out pools whose size is unknown.
func (p Provider) PoolSizes(m snapshot.Measurements) map[string]int {
	sizes := map[string]int{}
	subtype, _ := m.Subtype(snapshot.TypeK8s, p.Flag)
	for entry := range strings.SplitSeq(subtype.Data[KeyPoolSizes].Text, ",") {
		name, text, _ := strings.Cut(entry, "=")
		if size, err := strconv.Atoi(text); err == nil {
			sizes[name] = size
		}
	}
	return sizes
}
