package cloud

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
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

// A byPool has a value for each of some pools. As a measurement it is written name=value,name=value.
type byPool map[string]string

func readByPool(d snapshot.Data, key string) byPool {
	pools := byPool{}
	for entry := range strings.SplitSeq(d[key].Text, ",") {
		if name, value, found := strings.Cut(entry, "="); found {
			pools[name] = value
		}
	}
	return pools
}

// writeTo sets the measurement, or removes it if there is no pool.
func (b byPool) writeTo(d snapshot.Data, key string) {
	var entries []string
	for name, value := range b {
		entries = append(entries, name+"="+value)
	}
	slices.Sort(entries)
	delete(d, key)
	if len(entries) > 0 {
		d[key] = snapshot.Text(strings.Join(entries, ","))
	}
}

// setSize records a pool's size. A size of 0 means that it is unknown.
func (b byPool) setSize(pool string, size int) {
	if size > 0 {
		b[pool] = strconv.Itoa(size)
	}
}

// writeModes records the GPU pools with their driver modes. It leaves out modeKey if there is no GPU pool, so that no
// constraint on that key is met.
func writeModes(d snapshot.Data, modeKey string, modes byPool) {
	d[KeyPoolCount] = snapshot.Integer(len(modes))
	modes.writeTo(d, KeyPools)
	delete(d, modeKey)
	if len(modes) > 0 {
		d[modeKey] = snapshot.Text(commonMode(slices.Collect(maps.Values(modes))))
	}
}

// poolData returns the measurements that every provider with node pools reports.
func poolData(modeKey string, modes, sizes byPool) snapshot.Data {
	d := snapshot.Data{}
	writeModes(d, modeKey, modes)
	sizes.writeTo(d, KeyPoolSizes)
	return d
}

func commonMode(modes []string) string {
	if slices.Min(modes) != slices.Max(modes) {
		return "Mixed"
	}
	return modes[0]
}

func (p Provider) byPool(m snapshot.Measurements, key string) byPool {
	subtype, _ := m.Subtype(snapshot.TypeK8s, p.Flag)
	return readByPool(subtype.Data, key)
}

// GPUPools returns the names of the provider's pools that have GPUs, if m has the provider's measurements.
func (p Provider) GPUPools(m snapshot.Measurements) []string {
	return slices.Sorted(maps.Keys(p.byPool(m, KeyPools)))
}

// PoolSizes returns, by pool name, the most devices that the cloud gives one node. It leaves out pools whose size is unknown.
func (p Provider) PoolSizes(m snapshot.Measurements) map[string]int {
	sizes := map[string]int{}
	for name, text := range p.byPool(m, KeyPoolSizes) {
		if size, err := strconv.Atoi(text); err == nil {
			sizes[name] = size
		}
	}
	return sizes
}

// Resolve returns m with what a cloud's output leaves open decided by the cluster's version and nodes. It does not change m.
func Resolve(m snapshot.Measurements, nodes []*site.Node) snapshot.Measurements {
	server, _ := m.Subtype(snapshot.TypeK8s, "server")
	seen := cluster{version: server.Data["version"].Text, nodes: nodes}
	for _, p := range Providers {
		subtype, _ := m.Subtype(snapshot.TypeK8s, p.Flag)
		if p.resolve == nil || subtype.Data == nil {
			continue
		}
		subtype.Data = maps.Clone(subtype.Data)
		p.resolve(subtype.Data, seen)
		m = m.With(snapshot.K8s(subtype))
	}
	return m
}

// A cluster is what is known beside a cloud's output. Either field may be empty.
type cluster struct {
	version string
	nodes   []*site.Node
}
