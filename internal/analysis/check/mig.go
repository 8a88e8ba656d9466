package check

import (
	"errors"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

var migRules = []Rule{{
	ID: "mig-config-invalid", Severity: diag.Error,
	Why:   "The MIG manager rejects the whole file for one bad entry, and every node that it then looks at goes to the state failed.",
	Fix:   "fix the entry; each needs devices and mig-enabled, and mig-devices exactly where MIG is enabled",
	check: migConfigInvalid,
}, {
	ID: "mig-geometry", Severity: diag.Error,
	Why: "Each profile can begin only at certain places on a GPU. The MIG manager finds out by trying, and leaves the GPU in MIG mode with no instances. " +
		"It does the same for a profile that the GPU lacks, even with a count of 0, and then reports success.",
	Fix:   "use the profiles of the GPU's model, and fewer or smaller ones",
	check: allOf(obstacle(diag.Error, allocation.GeometryDoesNotFit), unusedGeometries, eachNode(geometryUnchecked)),
}, {
	ID: "mig-modes-conflict", Severity: diag.Error,
	Why:   "A later entry overrides an earlier one only if both have the same mig-enabled. Otherwise the MIG manager stops the device plugin, and fails.",
	Fix:   "list each GPU in one entry, by index, in place of devices: all",
	check: allOf(obstacle(diag.Error, allocation.ModesConflict), unusedModeConflicts),
}, {
	ID: "mig-never-matches", Severity: diag.Warning,
	Why:   "The MIG manager compares mig-devices with the GPUs key by key. If they differ, each start of it stops the device plugin and partitions the GPUs again.",
	Fix:   "leave out profiles with a count of 0, and write a whole instance without its compute prefix",
	check: allOf(obstacle(diag.Warning, allocation.NeverMatches), unusedNeverMatching),
}, {
	ID: "mig-layout-missing", Severity: diag.Error,
	Why:   "A node whose label names no MIG config goes to the state failed. A custom ConfigMap replaces the built-in MIG configs, all-disabled among them.",
	Fix:   "add the MIG config to the ConfigMap, or give the nodes another " + site.LabelMIGConfig,
	check: obstacle(diag.Error, allocation.MIGConfigMissing),
}, {
	ID: "mig-card-unlisted", Severity: diag.Error,
	Why:   "A GPU that no entry matches keeps whatever geometry it had, an entry that matches no GPU does nothing, and both end in success.",
	Fix:   "list every GPU of the node, the whole ones with mig-enabled: false",
	check: eachNode(gpuUnlisted),
}, {
	ID: "mig-platform-conflict", Severity: diag.Error,
	Why:   "GKE partitions a node pool's GPUs by its gpu-partition-size, and its device plugin starts only on exactly those MIG devices. The MIG manager destroys them.",
	Fix:   "set migManager.enabled: false, or leave the nodes without " + site.LabelMIGConfig + ` and set migManager.config.default: ""`,
	check: obstacle(diag.Error, allocation.PlatformOverridden),
}, {
	ID: "mig-not-managed", Severity: diag.Warning,
	Why:   "Only the MIG manager acts on the label " + site.LabelMIGConfig + ".",
	Fix:   "set migManager.enabled: true, or remove the label",
	check: obstacle(diag.Warning, allocation.MIGConfigNotApplied),
}, {
	ID: "mig-single-not-uniform", Severity: diag.Error,
	Why:   "Under the strategy single the device plugin refuses to start unless all of a node's GPUs are whole, or all are partitioned into one profile.",
	Fix:   "use the strategy mixed (mig.strategy, or gpu.migStrategy in a fleet), or one profile on every GPU",
	check: allOf(obstacle(diag.Error, allocation.NotUniform), unusedUnderSingle),
}, {
	ID: "mig-compute-instance", Severity: diag.Error,
	Why:   "Under the strategy mixed the device plugin names only whole GPU instances, and refuses to start on a GPU that has a part of one.",
	Fix:   "use GPU instance profiles such as 1g.10gb",
	check: obstacle(diag.Error, allocation.ComputeInstance),
}, {
	ID: "mig-strategy-none", Severity: diag.Error,
	Why:   "Under the strategy none the plugin hands out a GPU in MIG mode as if it were whole, and its MIG devices cannot be asked for.",
	Fix:   "use the strategy mixed or single, or return the GPUs to all-disabled",
	check: obstacle(diag.Error, allocation.MIGDevicesHidden),
}, {
	ID: "mig-no-instances", Severity: diag.Error,
	Why: "A GPU in MIG mode without instances, as all-enabled leaves it, runs nothing, though its state is success.",
	Fix: "use a MIG config that makes instances, or all-disabled",
	check: eachNode(func(_ *Subject, n *allocation.Node, report Reporter) {
		reportObstacles(n, report, errorIf(len(n.Devices) == 0), allocation.GPUEmpty)
	}),
}, {
	ID: "mig-needs-reboot", Severity: diag.Warning,
	Why:   "A cloud's virtual machine cannot reset an Ampere GPU, so MIG mode changes only with a reboot, which the MIG manager makes only if it is told to.",
	Fix:   `set WITH_REBOOT to "true" in migManager.env`,
	check: eachNode(needsReboot),
}, {
	ID: "mig-races-scale-up", Severity: diag.Warning,
	Why:   "A new node advertises whole GPUs until the MIG manager has partitioned them, and a waiting pod can take one first.",
	Fix:   "give the template a startup taint that is removed once " + site.LabelMIGState + " is success",
	check: racesScaleUp,
}}

func migConfigInvalid(s *Subject, report Reporter) {
	for _, config := range s.Site.MIGConfigFiles {
		for _, problem := range config.Problems {
			report.At(problem.Pos).Errorf("the MIG manager rejects its config: %s", problem.Message)
		}
	}
}

func gpuUnlisted(_ *Subject, n *allocation.Node, report Reporter) {
	// It is an error only if the unlisted GPUs are known to be partitioned today.
	reportObstacles(n, report, errorIf(n.Hardware.GeometryKnown && n.Hardware.Geometry != nil), allocation.GPUUnlisted)
	reportObstacles(n, report.Fixf("list only the GPUs that the nodes have, counting from 0"), diag.Warning, allocation.EntryUnmatched)
}

func geometryUnchecked(_ *Subject, n *allocation.Node, report Reporter) {
	reportObstacles(n, report.Fixf("compare the MIG config with what nvidia-smi mig -lgip and lspci -vnn print on a node"), diag.Warning, allocation.GeometryUnchecked)
}

// unusedMIGConfigs returns the MIG configs that no node is known to use, which the prediction has therefore not checked.
func unusedMIGConfigs(s *Subject) []*site.MIGConfig {
	var unused []*site.MIGConfig
	for _, config := range s.Site.MIGConfigFiles {
		for _, migConfig := range config.Configs {
			uses := func(n *allocation.Node) bool { return n.MIGConfig == migConfig.Key && n.Hardware.Model != nil }
			if len(config.Problems) == 0 && !slices.ContainsFunc(s.Nodes, uses) {
				unused = append(unused, migConfig)
			}
		}
	}
	return unused
}

func unusedModeConflicts(s *Subject, report Reporter) {
	for _, migConfig := range unappliedMIGConfigs(s) {
		for i, e := range migConfig.Entries {
			conflicts := func(earlier site.MIGEntry) bool { return earlier.Opposes(e) && overlap(earlier, e) }
			if j := slices.IndexFunc(migConfig.Entries[:i], conflicts); j >= 0 {
				earlier := migConfig.Entries[j]
				// A filter may be for a GPU that the site does not have.
				proven := !s.knowsNodes() && len(earlier.Filters)+len(e.Filters) == 0
				report.Citing(allocation.ModeNote(earlier), allocation.ModeNote(e)).
					Reportf(errorIf(proven), "MIG config %s turns MIG both on and off on the same GPU", migConfig.Key)
			}
		}
	}
}

// overlap reports whether some GPU would be in both entries.
func overlap(a, b site.MIGEntry) bool {
	sameIndex := a.All && b.All || slices.ContainsFunc(a.Devices, b.Lists) || slices.ContainsFunc(b.Devices, a.Lists)
	sameBoard := len(a.Filters) == 0 || len(b.Filters) == 0 || slices.ContainsFunc(a.Filters, func(f string) bool { return slices.Contains(b.Filters, f) })
	return sameIndex && sameBoard
}

func unusedNeverMatching(s *Subject, report Reporter) {
	if s.knowsNodes() {
		return
	}
	for _, migConfig := range unappliedMIGConfigs(s) {
		for _, e := range migConfig.Entries {
			if _, err := placeAnywhere(e); len(e.Unmatched) > 0 && err == nil {
				report.At(e.Pos).Warnf("%s", allocation.NeverMatching(migConfig.Key, e))
			}
		}
	}
}

// unappliedMIGConfigs returns the MIG configs that no node is known to use, whatever its model.
func unappliedMIGConfigs(s *Subject) []*site.MIGConfig {
	return slices.DeleteFunc(unusedMIGConfigs(s), func(c *site.MIGConfig) bool {
		return slices.ContainsFunc(s.Nodes, func(n *allocation.Node) bool { return n.MIGConfig == c.Key })
	})
}

func unusedGeometries(s *Subject, report Reporter) {
	for _, migConfig := range unusedMIGConfigs(s) {
		for _, e := range migConfig.Entries {
			if len(e.Geometry) == 0 {
				continue
			}
			proven, err := placeAnywhere(e)
			if err == nil || !proven && slices.ContainsFunc(slices.Collect(maps.Keys(e.Geometry)), gpu.IsOlderProfile) {
				continue
			}
			cited := report.Citing(diag.Notef(e.Pos, "MIG config %s asks for %s", migConfig.Key, e.Geometry))
			if proven {
				cited.Reportf(errorIf(!s.knowsNodes()), "MIG config %s cannot be applied: %v", migConfig.Key, err)
			} else {
				cited.Fixf("use the profiles of one model; a dump of the nodes would say which").Warnf("MIG config %s fits no known GPU: %v", migConfig.Key, err)
			}
		}
	}
}

// placeAnywhere tries an entry's geometry on each model that it could be meant for. A
// failure is not proven if the entry may be for a GPU that the catalogue lacks.
func placeAnywhere(e site.MIGEntry) (proven bool, err error) {
	if len(e.Filters) > 0 {
		for _, model := range gpu.Models() {
			i := slices.IndexFunc(model.Products, e.Admits)
			if i < 0 {
				continue
			}
			// Drivers have renamed profiles, a filter often lists GPUs that a site does not have, and a subsystem may be another board.
			onlyThisModel := len(e.Filters) == 1 && e.Subsystems(model.Products[i]) == nil
			if _, err := e.Place(model); err != nil {
				return !errors.Is(err, gpu.ErrUnknownProfile) || onlyThisModel, err
			}
		}
		return false, nil
	}
	for _, model := range gpu.Models() {
		_, placing := e.Place(model)
		if placing == nil {
			return false, nil
		}
		if model.SupportsMIG() && !proven && !errors.Is(placing, gpu.ErrUnknownProfile) {
			proven = true
			err = placing
		}
	}
	if !proven {
		names := slices.AppendSeq(slices.Clone(e.Unmatched), maps.Keys(e.Geometry))
		slices.Sort(names)
		err = errors.New("no model has the profiles " + diag.List(names))
	}
	return proven, err
}

func unusedUnderSingle(s *Subject, report Reporter) {
	if s.knowsNodes() || len(s.Nodes) == 0 || site.Is(s.Nodes[0].Strategy, site.StrategySingle) != site.Yes {
		return
	}
	for _, migConfig := range unusedMIGConfigs(s) {
		kinds := map[string]bool{}
		for _, e := range migConfig.Entries {
			if len(e.Filters) > 0 {
				clear(kinds) // A filtered entry may be for another model than the entry before it.
			}
			if e.Geometry == nil {
				kinds[""] = true
			}
			for profile := range e.Geometry {
				kinds[profile] = true
			}
			if len(kinds) > 1 {
				report.Citing(diag.Notef(migConfig.Pos, "MIG config %s", migConfig.Key), s.Nodes[0].Strategy.Note()).
					Warnf("the device plugin will not start on a node with MIG config %s, which is not uniform, under the strategy single", migConfig.Key)
			}
		}
	}
}

func needsReboot(s *Subject, n *allocation.Node, report Reporter) {
	hw := n.Hardware
	op := s.Site.Operator
	onCloud := cloud.OfGPUNode(n.Labels).Name != ""
	isCapability80 := hw.Model != nil && hw.Model.ComputeCapability == "8.0"
	if op == nil || !onCloud || n.MIGConfig == "" || !isCapability80 || !hw.GeometryKnown || site.Is(op.MIG.Reboot, "true") != site.No {
		return
	}
	if slices.ContainsFunc(n.GPUs, func(g allocation.GPU) bool { return g.Known && (g.Geometry == nil) != (hw.Geometry == nil) }) {
		report.Citing(op.MIG.Reboot.Note(), n.LabelNote(site.LabelMIGConfig)).Warnf("may fail to change MIG mode without a reboot")
	}
}

func racesScaleUp(s *Subject, report Reporter) {
	for _, t := range s.Site.Scaling.Templates {
		migConfig := t.Labels[site.LabelMIGConfig]
		if migConfig == "" || migConfig == site.AllDisabled || !s.grows(t) && t.Autoscaler != site.Karpenter || len(t.StartupTaints) > 0 || t.Provider == site.ClusterAPI && !t.FullyRead {
			continue
		}
		var pool *site.Pool
		for _, shape := range t.GPUShapes() {
			if p, selects := allocation.PoolOf(s.Site, t, shape); selects == site.Yes {
				pool = p
			}
		}
		raced := report.At(t.Pos)
		if pool != nil && pool.StartupTaint {
			continue // startup-taint-missing has it.
		}
		if pool != nil {
			raced = raced.Fixf("set startupTaint: true in pool %s, and run gpufleet controller", pool.Name)
		}
		raced.Warnf("the nodes of %s take pods before MIG config %s is applied", t, migConfig)
	}
}
