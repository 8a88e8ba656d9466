package fleet

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// addLayout keeps the layout under key. n is the node that has it, or nil.
func (k *Keep) addLayout(manager site.MIGManager, key string, n *allocation.Node) {
	if k.layouts == nil {
		k.layouts = map[string]*values.Value{}
	}
	switch {
	case key == "" || key == site.AllDisabled:
	case manager.File != nil:
		if layout := manager.File.Source.Get("mig-configs", key); layout != nil {
			k.layouts[key] = layout
			k.customMIGConfigs = true
		}
	case site.Is(manager.ConfigMap.Name, "") == site.Yes:
		if layout := BuiltInConfig(key, n, k.layouts[key]); layout != nil {
			k.layouts[key] = layout
		}
	}
}

// BuiltInConfig writes out a built-in MIG config, which a custom config would otherwise
// take away. It adds to sofar the entry for the node's model, or for a nameless
// node those of every model that has the layout. It returns nil for no entry.
func BuiltInConfig(key string, n *allocation.Node, sofar *values.Value) *values.Value {
	entries := slices.Clone(sofar.Items())
	for _, entry := range builtInEntries(key, n) {
		switch {
		case slices.ContainsFunc(entries, func(other *values.Value) bool { return values.Equal(other, entry) }):
		case entry.Get("device-filter") == nil:
			entries = slices.Insert(entries, 0, entry) // a later entry wins
		default:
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
	case len(n.Names) == 0:
		var entries []*values.Value
		for _, model := range gpu.Models() {
			if g, ok := model.BuiltInConfig(key); ok {
				entries = append(entries, modelEntry(at, model, g))
			}
		}
		return entries
	case hw.Model != nil:
		if g, ok := hw.Model.BuiltInConfig(key); ok {
			return []*values.Value{modelEntry(at, hw.Model, g)}
		}
		if hw.Geometry != nil {
			// A driver can name profiles otherwise than the catalogue.
			return []*values.Value{modelEntry(at, hw.Model, hw.Geometry)}
		}
	case hw.Geometry != nil:
		return []*values.Value{migEntry(at, nil, hw.Geometry)}
	}
	return nil
}

func modelEntry(at diag.Pos, model *gpu.Model, g gpu.Geometry) *values.Value {
	var filters []string
	for _, p := range model.Products {
		filters = append(filters, p.DeviceFilter)
	}
	return migEntry(at, nil, g).With([]string{"device-filter"}, values.NewStrings(at, slices.Compact(filters)))
}
