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

// configKey returns a label value that says what a config holds, and changes
// whenever that does: NVIDIA's components do not notice new content under an
// old key. Keys are on live nodes, so for the same content they must not change.
func configKey(summary string, content *values.Value) string {
	text, _ := content.MarshalJSON()
	sum := sha256.Sum256(text)
	suffix := fmt.Sprintf("-%x", sum[:4])
	summary = strings.ReplaceAll(summary, "+", ".")
	return summary[:min(len(summary), validation.LabelValueMaxLength-len(suffix))] + suffix
}

// migLayout returns the pool's layout. It lists every GPU, since the MIG
// manager leaves an unlisted one as it was.
func (p *Pool) migLayout() (key string, layout *values.Value) {
	var entries []*values.Value
	var summary []string
	for i, cut := range p.Partitions {
		alike := func(other *Cut) bool {
			return cut == other || cut != nil && other != nil && maps.Equal(cut.Slices, other.Slices)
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
		if cut == nil {
			entries = append(entries, migEntry(p.Pos("mig"), gpus, nil))
			summary = append(summary, "whole")
			continue
		}
		entries = append(entries, migEntry(cut.Pos("slices"), gpus, cut.Slices))
		summary = append(summary, strings.NewReplacer("×", "x", " + ", "_").Replace(cut.Slices.String()))
	}
	layout = values.NewList(p.Pos("mig"), entries...)
	return configKey(strings.Join(summary, "-"), layout), layout
}

// migEntry returns one entry of a layout. Nil GPUs are all of them.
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

func migConfig(at diag.Pos, layouts []values.Field) *values.Value {
	return values.NewMap(at, text(at, "version", "v1"), values.F("mig-configs", values.NewMap(at, layouts...)))
}

// pluginConfig returns the config that shares all of the pool's devices.
func (p *Pool) pluginConfig(strategy string) (key string, config *values.Value) {
	s := p.Sharing
	at := p.Sharing.Pos()
	var names []string
	var resources []*values.Value
	for _, d := range p.Devices {
		if name := allocation.PluginResource(strategy, d.Profile); !slices.Contains(names, name) {
			names = append(names, name)
			resources = append(resources, values.NewMap(at, text(at, "name", name), values.F("replicas", values.NewInt(s.Pos("replicas"), s.Replicas))))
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
