package allocation

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// partition predicts the MIG manager's work on the node.
func (n *Node) partition(s *site.Site) {
	hw := n.Hardware
	// If the number of GPUs is unknown, one entry represents them all.
	n.GPUs = make([]GPU, max(hw.GPUs, 1))
	for i := range n.GPUs {
		if hw.GeometryKnown {
			n.GPUs[i], _ = place(hw.Model, site.MIGEntry{Geometry: hw.Geometry})
		}
	}
	key := n.Labels[site.LabelMIGConfig]
	if !n.migCapable() {
		if key != "" && key != site.AllDisabled && hw.Model != nil {
			n.addObstacle(MIGConfigNotApplied, notes(n.LabelNote(site.LabelMIGConfig)), "no MIG manager applies the config %s to GPUs without MIG", key)
		}
		return
	}
	runs := n.migManagerRuns(s)
	switch {
	case runs == site.No && key != "" && key != site.AllDisabled && n.Labels[site.LabelMIGState] != "success":
		n.addObstacle(MIGConfigNotApplied, notes(n.LabelNote(site.LabelMIGConfig)), "no MIG manager applies the config %s", key)
	case runs == site.Yes && key == "" && site.Is(s.Operator.MIG.Default, site.AllDisabled) == site.Yes:
		n.apply(s.Operator, site.AllDisabled, s.Operator.MIG.Default.Note())
	case runs == site.Yes && key != "":
		n.apply(s.Operator, key, n.LabelNote(site.LabelMIGConfig))
	case runs == site.Unknown && key != "":
		n.applyWithoutOperator(s, key)
	}
	if runs == site.Yes && hw.Platform.Profile != "" && hw.GeometryKnown {
		n.keepPlatformGeometry(s.Operator.MIG)
	}
}

// keepPlatformGeometry is for GPUs that the platform partitions. It is an obstacle if the MIG manager would partition them otherwise.
func (n *Node) keepPlatformGeometry(manager site.MIGManager) {
	hw := n.Hardware
	if slices.ContainsFunc(n.GPUs, func(g GPU) bool { return g.Known && !maps.Equal(g.Geometry, hw.Geometry) }) {
		asked := n.migConfigNotes()
		if asked == nil {
			asked = notes(manager.Default.Note())
		}
		n.addObstacle(PlatformOverridden, append(asked, manager.Enabled.Note()),
			"the MIG manager applies %s to GPUs that the platform has partitioned into %s", n.MIGConfig, hw.Platform.Profile)
	}
	for i := range n.GPUs {
		n.GPUs[i], _ = place(hw.Model, site.MIGEntry{Geometry: hw.Geometry})
	}
}

func (n *Node) migCapable() bool {
	if capable, has := n.Labels[site.LabelMIGCapable]; has {
		return capable == "true"
	}
	return n.Hardware.Model != nil && n.Hardware.Model.SupportsMIG()
}

func (n *Node) migManagerRuns(s *site.Site) site.Truth {
	if s.Operator == nil {
		return unmentioned(s)
	}
	return n.operand(s.Operator, s.Operator.MIG.Enabled, site.LabelDeployMIGManager)
}

// applyWithoutOperator predicts a MIG config for input that has a config file and nodes, but no operator to link them.
func (n *Node) applyWithoutOperator(s *site.Site, key string) {
	if len(s.MIGConfigFiles) == 1 && len(s.MIGConfigFiles[0].Problems) == 0 {
		if config := s.MIGConfigFiles[0].Config(key); config != nil {
			n.MIGConfig = key
			n.applyConfig(config, nvidia.Newest(site.OperatorChart))
			return
		}
	}
	n.forgetGeometryUnlessApplied()
}

func (n *Node) apply(op *site.Operator, key string, asked diag.Note) {
	n.MIGConfig = key
	release, _ := nvidia.For(site.OperatorChart, op.Version.Value)
	manager := op.MIG
	config := manager.File
	switch {
	case site.Is(manager.ConfigMap.Name, "") == site.Yes:
		n.applyBuiltIn(manager.BuiltIn, release, key, asked)
	case config == nil || config.Opaque:
		n.forgetGeometryUnlessApplied()
	case len(config.Problems) > 0:
		return // The MIG manager rejects the whole file, and the GPUs stay as they are.
	case config.Config(key) == nil:
		n.addObstacle(MIGConfigMissing, notes(asked, diag.Notef(config.Pos, "the custom config has only %s", diag.List(config.Keys()))),
			"MIG config %s is not in ConfigMap %s, which replaces the built-in MIG configs", key, manager.ConfigMap.Name.Value)
	default:
		n.applyConfig(config.Config(key), release)
	}
}

// forgetGeometryUnlessApplied marks the geometry as unknown, for a MIG config that cannot be read. If
// the node reports that the config was applied, its current geometry is kept.
func (n *Node) forgetGeometryUnlessApplied() {
	if n.Labels[site.LabelMIGState] != "success" {
		clear(n.GPUs)
	}
}

// applyBuiltIn applies a built-in MIG config. file is nil where the MIG manager derives them from the GPUs.
func (n *Node) applyBuiltIn(file *site.MIGConfigFile, release *nvidia.Release, key string, asked diag.Note) {
	model := n.Hardware.Model
	if key == site.AllDisabled {
		n.setGPUs(model, site.MIGEntry{All: true}, asked, true)
		return
	}
	if model == nil || !model.SupportsMIG() || n.showsBuiltInConfig(key) && !hasProfiles(model, n.Hardware.Geometry) {
		n.forgetGeometryUnlessApplied()
		return
	}
	g, ok := model.BuiltInConfig(key)
	switch {
	case ok && file != nil && file.Config(key) == nil:
		n.addObstacle(MIGConfigMissing, notes(asked), "MIG config %s is not built into this release of the operator%s", key, cameWith(key))
	case ok && file != nil && n.Hardware.Product.DeviceFilter != "":
		n.applyConfig(file.Config(key), release)
	case ok:
		n.setGPUs(model, site.MIGEntry{All: true, Geometry: g}, asked, true)
	case gpu.IsBuiltInConfig(key):
		n.addObstacle(GeometryDoesNotFit, notes(asked), "built-in MIG config %s is not for model %s, whose profiles are %s",
			key, model.ID, diag.List(model.ProfileNames()))
	default:
		n.addObstacle(MIGConfigMissing, notes(asked), "MIG config %s is not installed: it is not built in, and migManager.config.name is not set", key)
	}
}

// cameWith names the first release of the operator that ships a MIG config, if any does.
func cameWith(key string) string {
	if first, _ := nvidia.Newest(site.OperatorChart).Span(nvidia.FactMIG, key); first != nil {
		return ": it came with " + first.Version
	}
	return ""
}

// showsBuiltInConfig reports whether the GPUs are already partitioned as the built-in MIG config says. A driver
// may name profiles differently from the catalogue, and the node's own names then win.
func (n *Node) showsBuiltInConfig(key string) bool {
	for profile := range n.Hardware.Geometry {
		if key == "all-balanced" || gpu.MIGResource(profile) == gpu.MIGResource(strings.TrimPrefix(key, "all-")) {
			return true
		}
	}
	return false
}

func hasProfiles(model *gpu.Model, g gpu.Geometry) bool {
	_, err := model.Place(g)
	return !errors.Is(err, gpu.ErrUnknownProfile)
}

func (n *Node) hardwareName() string {
	if board := gpu.BoardLabel(n.Hardware.Reported); n.Hardware.Model == nil && board != "" {
		return fmt.Sprintf("%d × %s", len(n.GPUs), board)
	}
	if n.Hardware.Model == nil {
		return diag.Count(len(n.GPUs), "GPU")
	}
	return fmt.Sprintf("%d × %s", len(n.GPUs), n.Hardware.Model.ID)
}

// geometryKnown reports whether the number of GPUs and the geometry of each are known.
func (n *Node) geometryKnown() bool {
	return n.Hardware.GPUs > 0 && !slices.ContainsFunc(n.GPUs, func(g GPU) bool { return !g.Known })
}

// inventory counts the node's devices by profile, with "" for whole GPUs, and
// the GPUs that are in MIG mode without any instance.
func (n *Node) inventory() (devices map[string]int, empty int) {
	devices = map[string]int{}
	for _, g := range n.GPUs {
		switch {
		case g.Known && g.Geometry == nil:
			devices[""]++
		case g.Known && len(g.Geometry) == 0:
			empty++
		}
		for profile, count := range g.Geometry {
			devices[profile] += count
		}
	}
	return devices, empty
}
