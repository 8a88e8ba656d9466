package check

import (
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
)

var unusedSetting = Rule{
	ID: "unused-setting", Severity: diag.Warning,
	Why: "A login under gpu.flux.repositories goes only to the charts at its URL, and a host's migDevices limits only the pools that name the host. " +
		"One that nothing in the whole fleet uses is not in force.",
	Fix:   "refer to it, or remove it",
	check: inFleet(unusedSettings),
}

func unusedSettings(_ *Subject, c *fleet.Cluster, report Reporter) {
	if len(c.Problems) > 0 {
		return // What refers to the setting may be the part that was not read.
	}
	for _, f := range c.Spec.Flux.Tree().Get("repositories").Fields() {
		if !c.FleetHasChartsAt(f.Key) {
			report.At(f.Pos).Fixf("make the key a component's repository or derived.repository, or a folder above it").
				Warnf("no chart of the fleet comes from %s, so its login is not used", secret.Mask(f.Key))
		}
	}
	for _, f := range c.Spec.Tree().Get("hosts").Fields() {
		if host := c.Spec.Hosts[f.Key]; host.MIGDevices != nil && !c.FleetUsesHost(f.Key) {
			report.At(host.Pos("migDevices")).Fixf("give the pools of those machines host: %s", f.Key).
				Warnf("no pool of the fleet names host %s, so its migDevices keeps MIG off no GPU", f.Key)
		}
	}
}
