package nvidia

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// The DRA driver's feature gates that change what gpufleet predicts.
const (
	GateTimeSlicing = "TimeSlicingSettings"
	GateMPS         = "MPSSupport"
	GateDNSNames    = "IMEXDaemonsWithDNSNames"
	GateDynamicMIG  = "DynamicMIG"
)

const (
	gatePassthrough = "PassthroughSupport"
	gateHealthCheck = "NVMLDeviceHealthCheck"
	gateCliques     = "ComputeDomainCliques"
	gateMetadata    = "DeviceMetadata"
)

// builtInGates come with k8s.io/component-base, which parses the driver's gates.
var builtInGates = []string{"AllAlpha", "AllBeta", "ContextualLogging", "LoggingAlphaOptions", "LoggingBetaOptions"}

// UnreleasedGates are in the DRA driver's source after its newest known release.
var UnreleasedGates = []string{"ConsumableShares", "DRAListTypeAttributes", "FabricManagerPartitioning", "HostManagedIMEXDaemon"}

// A Gate is a feature gate of the DRA driver. Those that are on by default are beta, and the others alpha.
type Gate struct {
	Name    string
	Default bool
}

// A GateRule is a combination at which the DRA driver exits: Gate with Other or, if Needs is set, Gate without Other.
type GateRule struct {
	Gate, Other string
	Needs       bool
}

// HasGate reports whether the release starts when the gate is named.
func (r *Release) HasGate(name string) bool {
	return slices.Contains(builtInGates, name) || slices.ContainsFunc(r.Gates, func(g Gate) bool { return g.Name == name })
}

// Gate returns the state of a gate under the given ones. A gate that the release lacks is off.
func (r *Release) Gate(given map[string]site.Fact[bool], name string) site.Fact[bool] {
	i := slices.IndexFunc(r.Gates, func(g Gate) bool { return g.Name == name })
	if i < 0 {
		return site.Given(false, "featureGates."+name, diag.Pos{})
	}
	stage := "AllAlpha"
	if r.Gates[i].Default {
		stage = "AllBeta"
	}
	for _, key := range []string{name, stage} {
		if f, set := given[key]; set {
			return f
		}
	}
	return site.Given(r.Gates[i].Default, "featureGates."+name, diag.Pos{})
}

// BrokenGateRules returns the rules that the given gates certainly break.
func (r *Release) BrokenGateRules(given map[string]site.Fact[bool]) []GateRule {
	var broken []GateRule
	for _, rule := range r.GateRules {
		on := site.On(r.Gate(given, rule.Gate))
		otherIsWrong := site.Is(r.Gate(given, rule.Other), !rule.Needs)
		if on.And(otherIsWrong) == site.Yes {
			broken = append(broken, rule)
		}
	}
	return broken
}
