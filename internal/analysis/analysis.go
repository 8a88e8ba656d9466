// Package analysis evaluates one cluster's input: it predicts what NVIDIA's
// components will do, and runs the rules on the prediction. Each package below it
// answers one question. None of them reads a file, a clock or a network.
package analysis

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/constraint"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// An Input is everything that is known about one cluster.
type Input struct {
	// Name is empty if the input describes a single cluster and does not name it.
	Name string
	// Documents are the whole input except the fleet.
	Documents *manifest.Input
	// Fleet is nil if the input has no fleet.
	Fleet *fleet.Cluster
	// Previous is the prediction for the last render, or nil.
	Previous *allocation.Allocation
	// Earlier, if set, is an earlier version of the Fleet. Its prediction takes the place of Previous.
	Earlier *fleet.Cluster
	// Synced are the releases of a live cluster's Applications and HelmReleases, if those were read.
	Synced []*site.Release
	// Rules, if set, replace any admission rules in the Documents or the Fleet.
	Rules *osmo.Config
	// Lint, if set, returns the problems in the fleet's ACM elements.
	Lint func(*fleet.Output) policystack.Problems
	// Managed, if set, returns the objects of those elements.
	Managed func() []policystack.Managed
	// CommittedFence is what the fence depends on in the render that Git has, or nil.
	CommittedFence *site.FenceScope
	Options
}

// Options are the command-line flags that affect an evaluation.
type Options struct {
	// Ignore lists the rules whose findings are dropped.
	Ignore []string
	// Pool picks a pool of the admission rules.
	Pool string
	// Resubmit evaluates the dump's own workloads if the input submits none.
	Resubmit bool
	// Rendering is nil unless the fleet's charts are being rendered.
	Rendering *check.Rendering
	// Target is the render target that a plan is for, or "".
	Target string
	// Narrow prunes from the render the old configs that no node uses.
	Narrow bool
	// Drift also reports how a cluster differs from its fleet, which to other commands is the change itself.
	Drift bool
}

// A Result is an Input with its predictions and findings.
type Result struct {
	Input
	// Observed is the cluster today, and is nil without a dump. Proposed is the end
	// state. The two are the same if the input is only a dump.
	Observed, Proposed *allocation.Allocation
	// Output is the fleet's end state. Widened is what render writes: Output plus the
	// old configs that nodes may still use. Both are nil without a fleet.
	Output, Widened *fleet.Output
	// Pruning is the outcome of Options.Narrow.
	Pruning Pruning
	// Transition is nil if the starting state is unknown.
	Transition *check.Transition
	// Diff is how the render differs from what Observed has installed. It is zero without both.
	Diff change.Diff
	// Elements is what Lint returned.
	Elements policystack.Problems
	Findings diag.Findings

	// documents are the Input's Documents laid over the compiled fleet.
	documents *manifest.Input
	// earlierOutput is what Input.Earlier compiles to.
	earlierOutput *fleet.Output
	admission     *osmo.Config
	use           check.Use
}

// Predict returns a Result in which only Observed, Proposed and Output are computed. It does not modify in.
func Predict(in Input) (*Result, error) {
	r := &Result{Input: in, documents: in.Documents}
	if in.Fleet != nil {
		var lasting fleet.Keep
		if observed, _ := in.Documents.Dump().Sites(in.Name); observed != nil {
			lasting.AddPermanent(in.Fleet, allocation.Predict(observed))
		}
		r.Output = in.Fleet.Compile(lasting)
		var err error
		r.documents, err = r.documentsOver(r.Output)
		if err != nil {
			return nil, err
		}
	}
	observed, proposed := r.documents.Sites(in.Name)
	r.Proposed = allocation.Predict(proposed)
	if observed == proposed {
		r.Observed = r.Proposed
	} else if observed != nil {
		r.Observed = allocation.Predict(observed)
	}
	return r, nil
}

// Evaluate predicts, and then runs the rules once. It does not modify in.
func Evaluate(in Input) (*Result, error) {
	r, err := Predict(in)
	if err != nil {
		return nil, err
	}
	if in.Earlier != nil {
		earlier, err := Predict(Input{Name: in.Name, Fleet: in.Earlier, Documents: &manifest.Input{}})
		if err != nil {
			return nil, err
		}
		r.Previous = earlier.Proposed
		r.earlierOutput = earlier.Output
	}
	if in.Fleet != nil && in.Lint != nil {
		r.Elements = in.Lint(r.Output)
	}
	if err := r.evaluateWorkloads(); err != nil {
		return nil, err
	}
	subject := &check.Subject{
		Allocation: r.Proposed, Observed: r.Observed, Measured: r.measured(), Hosts: in.Documents.Measurements.Hosts(),
		Admission: r.admission, Fleet: in.Fleet, Output: r.Output, Rendering: in.Rendering, Elements: r.Elements, Use: r.use,
		Managed: in.Managed,
	}
	if in.Fleet == nil {
		r.Transition = r.transitionOfRender()
	} else if err := r.compileTransition(); err != nil {
		return nil, err
	}
	subject.Widened = r.Widened
	subject.Transition = r.Transition
	subject.EarlierFence = r.earlierFence()
	if in.Fleet != nil && r.Observed != nil {
		r.Diff, err = r.diffWithCluster()
		if err != nil {
			return nil, err
		}
		subject.Diff = r.Diff
		subject.Adopted = r.adopted()
		subject.Declared = slices.Concat(in.Synced, r.Documents.DeclaredReleases())
		subject.Drift = r.drift()
	}
	r.Findings = check.Run(subject, in.Ignore)
	if slices.ContainsFunc(r.Findings, check.InvalidatesFleet) {
		// What was read is not the fleet that was meant, so differences from it say nothing.
		r.Findings = slices.DeleteFunc(r.Findings, func(f diag.Finding) bool { return f.Rule == check.RuleFleetDrift })
	}
	return r, r.addUnproven()
}

// earlierFence returns what the last fence was made for, or nil. The last render shows that only
// until it is rendered again, so the committed one counts where the fleet has not changed since.
func (r *Result) earlierFence() *site.FenceScope {
	if r.Fleet == nil || r.Previous == nil || r.Previous.Site.Fleet == nil || r.Previous.Site.Fleet.Fence == nil {
		return nil
	}
	earlier := *r.Previous.Site.Fleet.Fence
	wanted := r.Fleet.FenceScope(r.Widened, r.Fleet.Spec.Fence).Compact()
	if r.CommittedFence != nil && maps.Equal(earlier.Needs, wanted.Needs) && maps.Equal(earlier.Archives, wanted.Archives) {
		earlier = *r.CommittedFence
	}
	earlier.Target = r.Target
	return &earlier
}

// documentsOver returns the Documents laid over a compiled fleet. The fleet alone says what its pools are.
func (r *Result) documentsOver(out *fleet.Output) (*manifest.Input, error) {
	in, err := out.Input()
	if err != nil {
		return nil, err
	}
	in.Append(r.Documents.WithoutPools())
	return in, nil
}

// measured returns the facts that constraints are evaluated against, or nil if neither a cluster nor a measurement was given.
func (r *Result) measured() *constraint.Measured {
	facts := &constraint.Measured{Measurements: r.Documents.Measurements}
	if r.Observed == nil && len(facts.Measurements) == 0 {
		return nil
	}
	if !r.knowsNodes() {
		facts.Measurements = cloud.Resolve(facts.Measurements, nil)
		facts.AddEKSNodes(autoscaler.EKSNodes(r.Proposed.Site, r.Proposed.Site.Scaling))
		return facts
	}
	facts.Measurements = cloud.Resolve(facts.Measurements, r.Observed.Site.Nodes)
	facts.AddEKSNodes(autoscaler.EKSNodes(r.Observed.Site, r.Proposed.Site.Scaling))
	facts.GPUNodes = map[string]map[string]string{}
	for _, n := range r.Observed.Site.Nodes {
		if n.HasGPU() {
			facts.GPUNodes[n.Name] = n.Labels
		}
	}
	if len(facts.GPUNodes) > 0 {
		return facts
	}
	// While the GPU pools are at zero, their templates show what their nodes will be.
	for _, t := range r.Proposed.Site.Scaling.Templates {
		if autoscaler.IsForGPUs(t) && !t.AnyLabel && !t.FromDirectory {
			facts.GPUNodes[t.String()] = t.Labels
		}
	}
	return facts
}

func (r *Result) knowsNodes() bool { return r.Observed != nil && len(r.Observed.Site.Nodes) > 0 }
