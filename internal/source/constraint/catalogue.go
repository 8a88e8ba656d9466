package constraint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

const typeSystemD = "SystemD"

const (
	fromCluster = "a snapshot from `gpufleet snapshot`, or --live"
	fromHosts   = "a snapshot from `gpufleet snapshot --agent`, or from `gpufleet snapshot --host`"
	fromAICR    = "a snapshot from `aicr snapshot`"
)

// A subtype lists the measurements that can exist under one name, and the source that supplies them.
type subtype struct {
	source string
	// keys are the subtype's own keys, and itemKeys are the keys of its items. Either may be empty.
	keys, itemKeys []string
}

// anyKey accepts every key. It is used where the source chooses the keys, or they differ between its releases.
var anyKey = []string{"*"}

// catalogue lists the subtypes of each measurement type, so that a misspelt path
// fails when the fleet is loaded, and not only when a cluster is checked.
var catalogue = map[string]map[string]subtype{
	snapshot.TypeK8s: withClouds(map[string]subtype{
		"server":                 {source: fromCluster, keys: []string{"version", "platform", "goVersion"}},
		"node":                   scalars,
		"image":                  scalars,
		"policy":                 scalars,
		"default-storage-class":  scalars,
		"mariadb-operator":       scalars,
		"oke-legacy-plugin":      scalars,
		"percona-server-mongodb": scalars,
		"slinky-slurm":           scalarsAndItems,
	}),
	snapshot.TypeHost: {snapshot.SubtypeNodes: {source: fromHosts, keys: snapshot.HostKeys(), itemKeys: snapshot.HostKeys()}},
	"GPU":             {"hardware": scalars, "smi": scalars},
	"OS":              {"release": scalars, "sysctl": scalars, "grub": scalars, "kmod": scalars, "extensions": scalars},
	// Any systemd unit is a valid subtype.
	typeSystemD: nil,
	"NodeTopology": {
		"summary": scalars, "label": scalarsAndItems, "taint": scalarsAndItems,
		"gpu-nodes": {source: fromCluster, keys: []string{"label"}},
	},
	"NetworkTopology": {
		"identity":       {source: fromAICR, keys: []string{"pf-count", "rail-count"}},
		"capabilities":   scalars,
		"kernel-modules": scalars,
		"pfs":            {source: fromAICR, itemKeys: anyKey},
	},
}

var (
	scalars         = subtype{source: fromAICR, keys: anyKey}
	scalarsAndItems = subtype{source: fromAICR, keys: anyKey, itemKeys: anyKey}
)

func withClouds(subtypes map[string]subtype) map[string]subtype {
	for _, c := range cloud.Providers {
		subtypes[c.Flag] = subtype{source: fmt.Sprintf("--%s FILE, written by: %s", c.Flag, c.Command), keys: c.Keys}
	}
	return subtypes
}

// lookUp returns the subtype of p, or an error that says why no snapshot can contain that measurement.
func lookUp(p path) (subtype, error) {
	subtypes, ok := catalogue[p.measurementType]
	if !ok {
		return subtype{}, unknown("type", p.measurementType, slices.Sorted(maps.Keys(catalogue)))
	}
	s, ok := subtypes[p.subtype]
	if p.measurementType == typeSystemD {
		s = scalars
		ok = true
	}
	keys := s.keys
	if p.item != nil {
		keys = s.itemKeys
	}
	isHostPackage := p.measurementType == snapshot.TypeHost && isPackageKey(p.key)
	switch {
	case !ok:
		return subtype{}, unknown("subtype", p.subtype, slices.Sorted(maps.Keys(subtypes)))
	case len(keys) == 0 && p.item != nil:
		return subtype{}, fmt.Errorf("%q has no items to select", p.subtype)
	case len(keys) == 0:
		return subtype{}, fmt.Errorf("%s has only items: select one, as in %[1]s[0]", p.subtype)
	case !isHostPackage && !slices.Equal(keys, anyKey) && !slices.Contains(keys, p.key):
		return subtype{}, unknown("key", p.key, keys)
	}
	return s, nil
}

func isPackageKey(key string) bool {
	return strings.HasPrefix(key, snapshot.PackagePrefix) || strings.HasPrefix(key, snapshot.HoldPrefix)
}

func unknown(what, name string, known []string) error {
	nearest, _ := diag.Nearest(name, known)
	return fmt.Errorf("unknown %s %q; the nearest is %s", what, name, nearest)
}
