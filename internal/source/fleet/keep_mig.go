package fleet

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// addMIGConfig keeps the MIG config named key. n is the node that uses it, or nil.
func (k *Keep) addMIGConfig(manager site.MIGManager, key string, n *allocation.Node) {
	if key == "" || key == site.AllDisabled {
		return
	}
	if k.migConfigs == nil {
		k.migConfigs = map[string]*values.Value{}
	}
	switch {
	case manager.File != nil:
		if config := manager.File.Source.Get("mig-configs", key); config != nil {
			k.migConfigs[key] = config
			k.customMIGConfigs = true
		}
	case site.Is(manager.ConfigMap.Name, "") == site.Yes:
		if config := BuiltInConfig(key, n, k.migConfigs[key]); config != nil {
			k.migConfigs[key] = config
		}
	}
}

// BuiltInConfig spells out a built-in MIG config, so that it survives when a custom config file
// replaces the built-in ones. It returns sofar plus the entry for the node's GPU model or, if the node
// has no name, the entries for every model that has the config. It returns nil if there are no entries.
func BuiltInConfig(key string, n *allocation.Node, sofar *values.Value) *values.Value {
	entries := slices.Clone(sofar.Items())
	for _, entry := range builtInEntries(key, n) {
		if slices.ContainsFunc(entries, func(other *values.Value) bool { return values.Equal(other, entry) }) {
			continue
		}
		if entry.Get("device-filter") == nil {
			entries = slices.Insert(entries, 0, entry) // A later entry wins, so the one without a filter goes first.
		} else {
			entries = append(entries, entry)
		}
	}
	if len(entries) == 0 {
		return nil
	}
	return values.NewList(n.Pos(), entries...)
}

func builtInEntries(key string, n *allocation.Node) []*values.Value {
	at := n.Pos()
	hw := n.Hardware
	switch {
	case len(n.Names) == 0 && hw.Model == nil:
		var entries []*values.Value
		for _, model := range gpu.Models() {
			if g, ok := model.BuiltInConfig(key); ok {
				entries = append(entries, modelEntry(at, model, g))
			}
		}
		return entries
	case hw.Model == nil && hw.Geometry != nil:
		return []*values.Value{migEntry(at, nil, hw.Geometry)}
	case hw.Model == nil:
		return nil
	}
	g, ok := hw.Model.BuiltInConfig(key)
	if !ok {
		g = hw.Geometry // The driver's profile names can differ from the catalogue's.
	}
	switch {
	case !ok && g == nil:
		return nil
	case hw.Product.DeviceFilter == "":
		return []*values.Value{migEntry(at, nil, g)}
	}
	return []*values.Value{modelEntry(at, hw.Model, g)}
}

func modelEntry(at diag.Pos, model *gpu.Model, g gpu.Geometry) *values.Value {
	var filters []string
	for _, p := range model.Products {
		if p.DeviceFilter != "" {
			filters = append(filters, p.DeviceFilter)
		}
	}
	return migEntry(at, nil, g).With([]string{"device-filter"}, values.NewStrings(at, slices.Compact(filters)))
}
