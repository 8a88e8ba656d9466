// Package evidence records the results of an acceptance run as an in-toto statement in a DSSE
// envelope, and verifies such an envelope.
package evidence

import (
	"slices"
	"time"
)

// Format is the newest version of a Record that this release reads. A field can
// be added without raising it, if a reader that overlooks the field is not misled.
const Format = 1

// A Record is the statement's predicate.
type Record struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	// Outcome is written for other programs. Verification computes it again from the checks and results.
	Outcome       Outcome       `json:"outcome"`
	Configuration Configuration `json:"configuration"`
	// ClusterUID is the UID of the namespace kube-system.
	ClusterUID string   `json:"clusterUID"`
	Versions   Versions `json:"versions"`
	// Ignored are the rules that were ignored on the command line. The fleet's own waivers are covered by its digest.
	Ignored []string `json:"ignoredRules,omitempty"`
	Checks  []Check  `json:"checks"`
	Results []Result `json:"results"`
}

// Versions are the versions that were running. A component's is empty if it is absent or shows no version.
type Versions struct {
	GPUFleet   string `json:"gpufleet"`
	Kubernetes string `json:"kubernetes"`
	Operator   string `json:"gpuOperator,omitempty"`
	DRA        string `json:"draDriver,omitempty"`
}

// A Status is how one check or Job ended.
type Status string

// The statuses.
const (
	Passed    Status = "passed"
	Failed    Status = "failed"
	NotTested Status = "not-tested"
)

// An Observation is a Status, and why.
type Observation struct {
	Status Status `json:"status"`
	// Reason names no node, and quotes no message because a message might name one.
	Reason string `json:"reason,omitempty"`
	// Nodes and Detail are left out of a redacted record.
	Nodes  []string `json:"nodes,omitempty"`
	Detail string   `json:"detail,omitempty"`
}

// A Check is one comparison of the cluster with its fleet, with what was reviewed, or with a baseline.
type Check struct {
	Name string `json:"name"`
	Observation
	// Reviewed has the SHA-256 of each archive or file that the cluster was compared with, by name.
	Reviewed map[string]string `json:"reviewed,omitempty"`
}

// A Result is the outcome of the Job for one class in one pool.
type Result struct {
	Pool  string `json:"pool"`
	Class string `json:"class"`
	// Resource is empty for a class that was requested with a ResourceClaim.
	Resource string `json:"resource,omitempty"`
	// Arch and Image are empty for a pool without nodes.
	Arch  string `json:"arch,omitempty"`
	Image string `json:"image,omitempty"`
	// Driver and Kubelet are the versions on the node that ran the Job.
	Driver  string `json:"driver,omitempty"`
	Kubelet string `json:"kubelet,omitempty"`
	Observation
}

// Name returns "pool/class".
func (r Result) Name() string { return r.Pool + "/" + r.Class }

// An Outcome sums up a Record.
type Outcome string

// The outcomes.
const (
	AllPassed Outcome = "passed"
	// Partial means that nothing failed, some Job passed, and something was not tested.
	Partial Outcome = "partial"
	// Untested means that nothing failed and no Job passed.
	Untested   Outcome = "untested"
	SomeFailed Outcome = "failed"
)

// Conclude returns the Outcome of the checks and results.
func (r *Record) Conclude() Outcome {
	failed, untested := r.NotPassed()
	switch {
	case len(failed) > 0:
		return SomeFailed
	case !slices.ContainsFunc(r.Results, func(r Result) bool { return r.Status == Passed }):
		return Untested
	case len(untested) > 0:
		return Partial
	}
	return AllPassed
}

// NotPassed names the checks and results that did not pass. A status that this
// release does not know counts as a failure.
func (r *Record) NotPassed() (failed, untested []string) {
	add := func(name string, status Status) {
		if status == NotTested {
			untested = append(untested, name)
		} else if status != Passed {
			failed = append(failed, name)
		}
	}
	for _, c := range r.Checks {
		add(c.Name, c.Status)
	}
	for _, result := range r.Results {
		add(result.Name(), result.Status)
	}
	return slices.Compact(failed), slices.Compact(untested)
}

// Redacted returns a copy without the fields that may name a node.
func (r *Record) Redacted() *Record {
	redacted := *r
	redacted.Checks = slices.Clone(r.Checks)
	redacted.Results = slices.Clone(r.Results)
	for i := range redacted.Checks {
		redacted.Checks[i].redact()
	}
	for i := range redacted.Results {
		redacted.Results[i].redact()
	}
	return &redacted
}

func (o *Observation) redact() { *o = Observation{Status: o.Status, Reason: o.Reason} }
