package fleet

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// configKey returns a label value made of a summary and a hash of the config. It changes whenever
// the content does, because NVIDIA's components do not notice new content under an old key. Live
// nodes are labelled with these keys, so the key for the same content must never change.
func configKey(summary string, content *values.Value) string {
	text, _ := content.MarshalJSON()
	sum := sha256.Sum256(text)
	suffix := fmt.Sprintf("-%x", sum[:4])
	summary = strings.ReplaceAll(summary, "+", ".")
	return summary[:min(len(summary), validation.LabelValueMaxLength-len(suffix))] + suffix
}

// migConfig returns the pool's MIG config and its key. The config lists every GPU,
// since the MIG manager leaves an unlisted GPU as it was.
func (p *Pool) migConfig() (key string, config *values.Value) {
	var entries []*values.Value
	var summary []string
	for i, partition := range p.Partitions {
		alike := func(other *Partition) bool {
			return partition == other || partition != nil && other != nil && maps.Equal(partition.Slices, other.Slices)
		}
		if slices.IndexFunc(p.Partitions, alike) < i {
			continue
		}
		var gpus []int
		for j, other := range p.Partitions {
			if alike(other) {
				gpus = append(gpus, j)
			}
		}
		if len(gpus) == len(p.Partitions) {
			gpus = nil
		}
		if partition == nil {
			entries = append(entries, migEntry(p.Pos("mig"), gpus, nil))
			summary = append(summary, "whole")
			continue
		}
		entries = append(entries, migEntry(partition.Pos("slices"), gpus, partition.Slices))
		summary = append(summary, strings.NewReplacer("×", "x", " + ", "_").Replace(partition.Slices.String()))
	}
	config = values.NewList(p.Pos("mig"), entries...)
	return configKey(strings.Join(summary, "-"), config), config
}

// migEntry returns one entry of a MIG config. If gpus is nil, the entry applies to all GPUs.
func migEntry(at diag.Pos, gpus []int, g gpu.Geometry) *values.Value {
	devices := values.NewString(at, "all")
	if gpus != nil {
		devices = mustTree(at, gpus)
	}
	var counts *values.Value
	if g != nil {
		counts = mustTree(at, g)
	}
	return values.NewMap(at, values.F("devices", devices), values.F("mig-enabled", values.NewBool(at, g != nil)), values.F("mig-devices", counts))
}

// migConfigFile returns a config file for the MIG manager with the given MIG configs.
func migConfigFile(at diag.Pos, configs []values.Field) *values.Value {
	return values.NewMap(at, text(at, "version", "v1"), values.F("mig-configs", values.NewMap(at, configs...)))
}

// pluginConfig returns the device plugin config that shares all of the pool's devices, and its key.
func (p *Pool) pluginConfig(strategy string) (key string, config *values.Value) {
	s := p.Sharing
	at := p.Sharing.Pos()
	var names []string
	var resources []*values.Value
	for _, d := range p.Devices {
		if name := allocation.PluginResource(strategy, d.Profile); !slices.Contains(names, name) {
			names = append(names, name)
			replicas := values.NewInt(s.Pos("replicas"), s.Replicas)
			resources = append(resources, values.NewMap(at, text(at, "name", name), values.F("replicas", replicas)))
		}
	}
	block := "timeSlicing"
	if s.Strategy == site.MPS {
		block = "mps"
	}
	config = values.NewMap(at, text(at, "version", "v1"), values.F("sharing", values.Nest([]string{block}, values.NewMap(at,
		values.F("renameByDefault", values.NewBool(at, s.Renames())),
		values.F("resources", values.NewList(at, resources...)),
	))))
	return configKey(fmt.Sprintf("%s-%dx", s.Strategy, s.Replicas), config), config
}
