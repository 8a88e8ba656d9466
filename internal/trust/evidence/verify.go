package evidence

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Verdict is the result of verifying an envelope.
type Verdict string

// The verdicts. Where several apply, the first is given.
const (
	Unsigned           Verdict = "unsigned"
	Tampered           Verdict = "tampered"
	OtherConfiguration Verdict = "other-configuration"
	RecordsFailure     Verdict = "failed"
	// Historical means that the descriptor's entries for the fleet's closure have changed since the evidence was made.
	Historical Verdict = "historical"
	Incomplete Verdict = "incomplete"
	Valid      Verdict = "valid"
)

// A Report is a Verdict with its reasons. Its JSON form is part of the command line's contract.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Reasons are those of every verdict that applies.
	Reasons []string `json:"reasons"`
	// Compared is whether the evidence was compared with a fleet.
	Compared bool `json:"comparedWithFleet"`
	// Record is nil unless a signature matches the key.
	Record *Record `json:"record,omitempty"`
}

// Open checks an envelope's signature. If it matches the key, the Report has a Record, and no Verdict until Evaluate is
// called. An error means that the text is not evidence that this release can read.
func Open(ctx context.Context, text []byte, key dsse.Verifier) (*Report, error) {
	e, err := readEnvelope(text)
	if err != nil {
		return nil, err
	}
	report := &Report{Reasons: []string{}}
	switch {
	case len(e.Signatures) == 0:
		report.add(Unsigned, "it has no signature, so anybody could have written it")
	case signedBy(ctx, e, key):
		report.Record, err = recordIn(e)
	case namesKey(e, key):
		report.add(Tampered, "its signature names this key, and does not match its content")
	default:
		report.add(Tampered, "no signature matches this key: it was changed, or signed with another key")
	}
	return report, err
}

// Wanted identifies the cluster of a fleet that the evidence must be about.
type Wanted struct {
	Configuration
	// ClusterUID is empty for a fleet that is not tied to a cluster.
	ClusterUID string
	// Fence is the name of the fence that the fleet declares, or "". The digest leaves it out.
	Fence string
}

// FenceCheck is the name of the check of a cluster's fences. Each key of its Reviewed begins with a fence's name and a slash.
const FenceCheck = "fence"

// lacksFence reports whether a record says nothing of the wanted fence.
func (w *Wanted) lacksFence(r *Record) bool {
	if w == nil || w.Fence == "" {
		return false
	}
	isItsFile := func(file string) bool { return strings.HasPrefix(file, w.Fence+"/") }
	return !slices.ContainsFunc(r.Checks, func(c Check) bool {
		return c.Name == FenceCheck && (c.Status != Passed || slices.ContainsFunc(slices.Collect(maps.Keys(c.Reviewed)), isItsFile))
	})
}

// differences lists the ways in which a record differs from the wanted cluster.
func (w Wanted) differences(r *Record) []string {
	found := r.Configuration.differences(w.Configuration)
	if w.ClusterUID != "" && r.ClusterUID != "" && w.ClusterUID != r.ClusterUID {
		found = append(found, fmt.Sprintf("the UID of kube-system is %q in the evidence, and %q in the fleet", r.ClusterUID, w.ClusterUID))
	}
	return found
}

// A Policy says what to ask of an authentic Record.
type Policy struct {
	// Compare is set where a fleet is given. Want is then its cluster's
	// configuration, or nil where it has no cluster of the recorded name.
	Compare bool
	Want    *Wanted
	// AllowUntested lets a Partial outcome pass.
	AllowUntested bool
}

// Evaluate gives the Verdict on a Report that has a Record.
func (r *Report) Evaluate(policy Policy) {
	recorded := r.Record.Configuration
	identity := recorded.currentIdentity()
	r.Compared = policy.Compare
	if policy.Compare {
		if policy.Want == nil {
			r.add(OtherConfiguration, fmt.Sprintf("it is of the cluster %q, which the fleet does not have", recorded.Cluster))
		} else if differences := policy.Want.differences(r.Record); len(differences) > 0 {
			r.add(OtherConfiguration, differences...)
		} else {
			// Only the fleet can show that a new path has brought a component into the closure.
			identity = policy.Want.DescriptorIdentity
		}
	}
	failed, untested := r.Record.NotPassed()
	if len(failed) > 0 {
		r.add(RecordsFailure, "it records a failure of "+diag.List(failed))
	}
	if identity != recorded.DescriptorIdentity {
		r.add(Historical, fmt.Sprintf("the advertiser settings that the profile locks have changed since, from %.12s to %.12s; run accept again",
			recorded.DescriptorIdentity, identity))
	}
	switch outcome := r.Record.Conclude(); {
	case outcome == Untested:
		r.add(Incomplete, "no Job passed, so it shows nothing to work")
	case outcome == Partial && !policy.AllowUntested:
		r.add(Incomplete, "it leaves untested "+diag.List(untested))
	}
	if policy.Want.lacksFence(r.Record) && !policy.AllowUntested {
		r.add(Incomplete, "it did not compare the fence "+policy.Want.Fence+", which the fleet declares; run accept with --fence")
	}
	r.add(Valid)
}

func (r *Report) add(v Verdict, reasons ...string) {
	r.Verdict = cmp.Or(r.Verdict, v)
	r.Reasons = append(r.Reasons, reasons...)
}
