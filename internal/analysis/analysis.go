// Package analysis evaluates one cluster's input: it predicts what NVIDIA's
// components will do, and runs the rules on that. The packages below it each
// answer one question. None reads a file, a clock or a network.
package analysis

import (
	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/source/constraint"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// An Input is all that is known of one cluster.
type Input struct {
	// Name is empty where the input is of one cluster and does not name it.
	Name string
	// Documents are all of the input but the fleet.
	Documents *manifest.Input
	// Fleet is nil for other input.
	Fleet *fleet.Cluster
	// Previous is what the last render describes, or nil.
	Previous *allocation.Allocation
	// Rules take the place of any admission rules in the Documents or the Fleet, unless they are nil.
	Rules *osmo.Config
	// Lint, unless it is nil, returns what is wrong with the fleet's ACM elements.
	Lint func(*fleet.Output) policystack.Problems
	Options
}

// Options are what a command's flags say of an evaluation.
type Options struct {
	// Ignore lists the rules whose findings are dropped.
	Ignore []string
	// Pool picks a pool of the admission rules.
	Pool string
	// Resubmit is set where the workloads of a dump are to be evaluated, failing any others.
	Resubmit bool
	// Rendering is nil unless the fleet's charts are being rendered.
	Rendering *check.Rendering
	// Narrow asks to drop from the render what no node uses.
	Narrow bool
}

// A Result is an Input, predicted and checked.
type Result struct {
	Input
	// Observed is nil without a dump. Proposed is the end state, which with
	// nothing but a dump is the observed one.
	Observed, Proposed *allocation.Allocation
	// Output is the fleet's end state, and Widened what render writes. Both are nil without a fleet.
	Output, Widened *fleet.Output
	// Pruning says what became of Options.Narrow.
	Pruning Pruning
	// Transition is nil where nothing is known of the state to start from.
	Transition *check.Transition
	// Elements is what Lint returned.
	Elements policystack.Problems
	Findings diag.Findings

	// documents are the Input's, over the compiled fleet.
	documents *manifest.Input
	admission *osmo.Config
	use       check.Use
}

// Predict returns a Result with only its Observed, Proposed and Output. It does not change in.
func Predict(in Input) (*Result, error) {
	r := &Result{Input: in, documents: in.Documents}
	if in.Fleet != nil {
		var lasting fleet.Keep
		if observed, _ := in.Documents.Dump().Sites(in.Name); observed != nil {
			lasting.AddLasting(in.Fleet, allocation.Predict(observed))
		}
		r.Output = in.Fleet.Compile(lasting)
		var err error
		r.documents, err = r.over(r.Output)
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

// Evaluate predicts, and then runs the rules once. It does not change in.
func Evaluate(in Input) (*Result, error) {
	r, err := Predict(in)
	if err != nil {
		return nil, err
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
	}
	if in.Fleet == nil {
		subject.Incomplete = in.Documents.Incomplete
		r.Transition = r.transitionOfRender()
	} else if err := r.widen(); err != nil {
		return nil, err
	}
	subject.Widened = r.Widened
	subject.Transition = r.Transition
	r.Findings = check.Run(subject, in.Ignore)
	return r, nil
}

// over returns the Documents over a compiled fleet.
func (r *Result) over(out *fleet.Output) (*manifest.Input, error) {
	in, err := out.Input()
	if err != nil {
		return nil, err
	}
	in.Append(r.Documents)
	return in, nil
}

// measured returns what constraints refer to, or nil where neither a cluster nor a measurement was given.
func (r *Result) measured() *constraint.Measured {
	measured := &constraint.Measured{Measurements: r.Documents.Measurements}
	if r.Observed == nil && len(measured.Measurements) == 0 {
		return nil
	}
	if !r.knowsNodes() {
		return measured
	}
	measured.GPUNodes = map[string]map[string]string{}
	for _, n := range r.Observed.Site.Nodes {
		if n.HasGPU() {
			measured.GPUNodes[n.Name] = n.Labels
		}
	}
	return measured
}

func (r *Result) knowsNodes() bool { return r.Observed != nil && len(r.Observed.Site.Nodes) > 0 }
