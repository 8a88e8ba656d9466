package allocation

import (
	"errors"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// applyConfig follows mig-parted, which walks the entries in order: once to set each GPU's MIG mode, and again to partition it.
func (n *Node) applyConfig(config *site.MIGConfig, release *nvidia.Release) {
	model := n.migModel()
	if config.Opaque {
		n.forgetGeometryUnlessApplied()
		return
	}
	entries, decided := n.admitted(config, release)
	if !decided {
		n.forgetGeometryUnlessApplied()
		if n.Hardware.Reported != "" && n.Labels[site.LabelMIGState] != "success" {
			n.addObstacle(GeometryUnchecked, notes(diag.Notef(config.Pos, "MIG config %s", config.Key)),
				"MIG config %s cannot be checked: the input does not show which of its device filters match %s", config.Key, n.hardwareName())
		}
		return
	}
	last, agree := n.lastEntries(config.Key, entries)
	if !agree {
		clear(n.GPUs)
		return
	}
	for i, e := range entries {
		asked := diag.Notef(e.Pos, "MIG config %s asks for %s", config.Key, e.Geometry)
		stands := slices.Contains(last, i)
		placed := n.setGPUs(model, e, asked, stands)
		if placed && stands && len(e.Unmatched) > 0 {
			n.addObstacle(NeverMatches, notes(asked), "%s", NeverMatching(config.Key, e))
		}
		beyond := slices.DeleteFunc(slices.Clone(e.Devices), func(i int) bool { return i >= 0 && i < n.mostGPUs() })
		if len(beyond) > 0 && n.Hardware.GPUs > 0 && e.Geometry != nil {
			n.addObstacle(EntryUnmatched, notes(asked), "MIG config %s partitions GPUs %v of a node that has %s",
				config.Key, beyond, diag.Count(len(n.GPUs), "GPU"))
		}
	}
	if n.Hardware.GPUs == 0 {
		return
	}
	n.reportUnlisted(config, last)
	if model == nil {
		n.forgetUnshownDevices(config)
	}
}

// mostGPUs returns how many GPUs a MIG config for the node may list. mig-parted ignores an index that a node lacks, and the
// config of a pool is written for its largest node. Without the fleet, the label of a pool does not show how large that is.
func (n *Node) mostGPUs() int {
	switch {
	case n.Pool != nil:
		return max(len(n.GPUs), n.Pool.GPUs.Most())
	case n.Labels[site.LabelPool] != "":
		return site.MaxGPUs
	}
	return len(n.GPUs)
}

// migModel returns the model that gives the GPUs' MIG profiles, or nil if they are not known. A driver
// may name profiles differently from the catalogue, and the node's own names then win.
func (n *Node) migModel() *gpu.Model {
	model := n.Hardware.Model
	if model == nil || !hasProfiles(model, n.Hardware.MIGDevices) || !model.SupportsMIG() {
		return nil
	}
	return model
}

// admitted returns the entries whose device filters the node's GPUs pass. decided is false if the input does not show which.
// No label shows a board's subsystem. If the config names just one, and its geometry suits the model, it is taken to be the board's.
func (n *Node) admitted(config *site.MIGConfig, release *nvidia.Release) (entries []site.MIGEntry, decided bool) {
	board := n.Hardware.Product
	var needed []string
	for _, e := range config.Entries {
		if len(e.Filters) > 0 && board.DeviceFilter == "" {
			return nil, false
		}
		subsystems := e.Subsystems(board)
		if !e.Admits(board) || subsystems != nil && !release.FiltersBySubsystem {
			continue
		}
		if subsystems != nil {
			_, err := place(n.Hardware.Model, e)
			opposed := slices.ContainsFunc(config.Entries, func(other site.MIGEntry) bool {
				return other.Admits(board) && other.Opposes(e) && n.shareGPU(e, other)
			})
			if needed != nil && !slices.Equal(needed, subsystems) || errors.Is(err, gpu.ErrUnknownProfile) || opposed {
				return nil, false
			}
			needed = subsystems
		}
		entries = append(entries, e)
	}
	return entries, true
}

func (n *Node) shareGPU(a, b site.MIGEntry) bool {
	for i := range n.GPUs {
		if a.Lists(i) && b.Lists(i) {
			return true
		}
	}
	return false
}

// lastEntries returns, for each GPU, the index of the last entry that lists it, or -1. agree is false
// if two entries give one GPU opposite MIG modes: mig-parted then asserts both, and so always fails.
func (n *Node) lastEntries(key string, entries []site.MIGEntry) (last []int, agree bool) {
	last = slices.Repeat([]int{-1}, len(n.GPUs))
	for i, e := range entries {
		for index, earlier := range last {
			if !e.Lists(index) {
				continue
			}
			if earlier >= 0 && entries[earlier].Opposes(e) {
				n.addObstacle(ModesConflict, notes(ModeNote(entries[earlier]), ModeNote(e)), "MIG config %s turns MIG both on and off on GPU %d", key, index)
				return nil, false
			}
			last[index] = i
		}
	}
	return last, true
}

// ModeNote quotes an entry's MIG mode.
func ModeNote(e site.MIGEntry) diag.Note {
	return diag.Notef(e.Pos, "mig-enabled: %t", e.Geometry != nil)
}

// NeverMatching says why mig-parted never finds a GPU partitioned as an entry with Unmatched keys says.
func NeverMatching(key string, e site.MIGEntry) string {
	name := e.Unmatched[0]
	why := "it has a count of 0 for " + name
	if plain := gpu.PlainProfile(name); plain != name {
		why = "it says " + name + " where the driver says " + plain
	}
	return "MIG config " + key + " never counts as applied, since " + why
}

// setGPUs gives the entry's GPUs its geometry, and reports whether that fits. stands is false if later entries override it on all of them.
func (n *Node) setGPUs(model *gpu.Model, e site.MIGEntry, asked diag.Note, stands bool) bool {
	placed, err := place(model, e)
	used := false
	for i := range n.GPUs {
		if e.Lists(i) {
			n.GPUs[i] = placed
			used = true
		}
	}
	// For a profile that the GPU lacks, mig-parted creates nothing and goes on to the next entry.
	harmless := !stands && errors.Is(err, gpu.ErrUnknownProfile)
	if err != nil && used && !harmless {
		n.addObstacle(GeometryDoesNotFit, notes(asked), "MIG config %s cannot be applied: %v", n.MIGConfig, err)
	}
	return err == nil
}

// place returns a GPU with the entry's geometry. It is not checked if the model is nil or has no known profiles.
func place(model *gpu.Model, e site.MIGEntry) (GPU, error) {
	if e.Geometry == nil || model == nil || !model.SupportsMIG() {
		return GPU{Known: true, Geometry: e.Geometry}, nil
	}
	placed, err := e.Place(model)
	if err != nil {
		return GPU{}, err
	}
	return GPU{Known: true, Geometry: e.Geometry, Instances: placed}, nil
}

func (n *Node) reportUnlisted(config *site.MIGConfig, last []int) {
	var unlisted []int
	for index, entry := range last {
		if entry < 0 {
			unlisted = append(unlisted, index)
		}
	}
	if len(unlisted) == 0 {
		return
	}
	evidence := notes(diag.Notef(config.Pos, "MIG config %s", config.Key))
	for _, e := range config.Entries {
		if e.Subsystems(n.Hardware.Product) != nil && e.Lists(unlisted[0]) {
			first := nvidia.First(site.OperatorChart, func(r *nvidia.Release) bool { return r.FiltersBySubsystem })
			evidence = append(evidence, diag.Notef(e.Pos, "a device-filter with a subsystem matches nothing before the operator %s", first.Version))
		}
	}
	n.addObstacle(GPUUnlisted, evidence, "MIG config %s has no entry for GPUs %v of %s", config.Key, unlisted, n.hardwareName())
}

// forgetUnshownDevices is for GPUs whose profiles are not known. Only the node itself can show that a geometry is possible on them.
func (n *Node) forgetUnshownDevices(config *site.MIGConfig) {
	inventory, _ := n.inventory()
	delete(inventory, "")
	shown := true
	for profile, count := range inventory {
		shown = shown && (n.Hardware.MIGDevices[profile] == count || n.Advertised.Plugin[gpu.MIGResource(profile)] == count)
	}
	if shown {
		return
	}
	for i, g := range n.GPUs {
		if len(g.Geometry) > 0 {
			n.GPUs[i] = GPU{}
		}
	}
	n.addObstacle(GeometryUnchecked, notes(diag.Notef(config.Pos, "MIG config %s", config.Key)),
		"MIG config %s cannot be checked: the MIG profiles of %s are not known, and the nodes do not show %s", config.Key, n.hardwareName(), gpu.Geometry(inventory))
}
