package view

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/suggest"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A SuggestionReport is what suggest prints. Its JSON form is part of the command line's contract.
type SuggestionReport struct {
	*suggest.Suggestion
	// Diff is the change as a unified diff, with paths relative to the fleet's directory.
	Diff string `json:"diff"`
	// Out is the directory to which the changed fleet was written, or "".
	Out string `json:"out"`

	before *allocation.Allocation
}

// NewSuggestionReport returns the report of a suggestion for a cluster whose fleet predicts before.
func NewSuggestionReport(s *suggest.Suggestion, before *allocation.Allocation) SuggestionReport {
	r := SuggestionReport{Suggestion: s, before: before}
	if v := s.Revision; v != nil {
		path := filepath.ToSlash(v.Path)
		old := "a/" + path
		if v.Before == nil {
			old = "/dev/null"
		}
		_, r.Diff, _ = strings.Cut(string(diff.Diff(old, v.Before, "b/"+path, v.After)), "\n")
	}
	return r
}

// Text writes the figures, the pictures before and after, the diff, and what was left out.
func (r SuggestionReport) Text(w io.Writer, style Style) error {
	p := &page{Style: style}
	p.suggestionSummary(r)
	if len(r.Nodes) > 0 {
		p.movedKinds("Before", r.before, r.Nodes)
		p.movedKinds("After", r.After.Proposed, r.Nodes)
		p.capacityChange(r.before.Capacity(), r.After.Proposed.Capacity())
		p.unifiedDiff(r.Diff)
	}
	p.exceptions(r.Exceptions)
	for _, note := range r.Notes {
		p.linef("\n%s", Safe(note))
	}
	switch {
	case len(r.Problems) > 0:
		p.linef("\n%s", p.Paint(Red, "The changed fleet fails its verification, so do not use it:"))
		for _, problem := range r.Problems {
			p.linef("  %s", Safe(problem))
		}
	case len(r.Nodes) > 0:
		p.linef("\nVerified: the change adds no error, and its plan drains these nodes, evicts these pods and strands none.")
		if r.has(suggest.AlreadyDrained) {
			p.linef("That plan also has the drains that the fleet already needs.")
		}
		p.linef("A pod counts as served if a device is left for it. The scheduler may choose otherwise, and also needs free CPU and memory.")
	}
	if r.Out != "" {
		p.linef("The fleet is in %s.", Safe(r.Out))
	}
	return p.flush(w)
}

func (r SuggestionReport) has(t suggest.Treatment) bool {
	return slices.ContainsFunc(r.Exceptions, func(e suggest.Exception) bool { return e.Treatment == t })
}

func (p *page) suggestionSummary(r SuggestionReport) {
	title := "Cluster " + Safe(r.Cluster) + ": "
	pending := diag.Count(r.Pending, "pending pod")
	switch {
	case r.Pending == 0 && r.has(suggest.NotConsidered):
		title += "none of the pending pods could be considered"
	case r.Pending == 0:
		title += "no pending pod calls for a change"
	case r.UnservedToday == 0:
		title += "no change is needed: the fleet has free devices for " + pending
	case r.Drained == 0 && r.Optimal && r.has(suggest.NotDrained):
		title += fmt.Sprintf("no node that may be drained helps: %d of %s will lack a device", r.Unserved, pending)
	case r.Drained == 0 && r.Optimal:
		title += fmt.Sprintf("no repartitioning helps: %d of %s will lack a device", r.Unserved, pending)
	case r.Drained == 0:
		title += fmt.Sprintf("no repartitioning was found: %d of %s will lack a device", r.Unserved, pending)
	default:
		title += fmt.Sprintf("repartition %s to serve %d more of %s", diag.Count(r.Drained, "node"), r.UnservedToday-r.Unserved, pending)
	}
	p.linef("%s", p.Paint(Bold, title))
	if r.UnservedToday == 0 {
		return
	}
	proof := func(value, bound int, provable bool) string {
		switch {
		case !provable:
			return "not proven least"
		case value == bound:
			return "proven least"
		}
		return fmt.Sprintf("at least %d", bound)
	}
	p.linef("  unserved pods  %5d  %s; %d without a change", r.Unserved, proof(r.Unserved, r.Bound.Unserved, true), r.UnservedToday)
	p.linef("  drained nodes  %5d  %s", r.Drained, proof(r.Drained, r.Bound.Drained, r.Unserved == r.Bound.Unserved))
	p.linef("  evicted pods   %5d  %s", r.Evicted, proof(r.Evicted, r.Bound.Evicted, r.Optimal))
	switch {
	case !r.Optimal && r.TimedOut:
		p.linef("%s", p.Paint(Yellow, "The time limit ended the search. A longer --time-limit may find a better change."))
	case !r.Optimal:
		p.linef("%s", p.Paint(Yellow, "The bounds count devices alone. No change was found that reaches them and that apply would carry out."))
	}
	if len(r.NeedsForce) > 0 {
		p.linef("%s", p.Paint(Yellow, fmt.Sprintf("%s would not run again, so apply needs --force: %s", diag.Count(len(r.NeedsForce), "evicted pod"), Safe(diag.List(r.NeedsForce)))))
	}
	if len(r.Lacking) > 0 {
		p.linef("\n%s", p.Paint(Bold, "Still lacking"))
		abridged(p, slices.Sorted(maps.Keys(r.Lacking)), mostResources, "  ", func(name string) { p.linef("  %5d  %s", r.Lacking[name], Safe(name)) })
	}
}

// movedKinds draws the nodes that move, as an Allocation has them.
func (p *page) movedKinds(title string, a *allocation.Allocation, moves []suggest.Move) {
	moved := map[string]bool{}
	for _, m := range moves {
		moved[m.Name] = true
	}
	layout := NewLayout(a).Clusters[0]
	layout.Nodes = slices.DeleteFunc(layout.Nodes, func(n NodeLayout) bool { return !moved[n.Name] })
	layout.EmptyPools = nil
	kinds := layout.Kinds()
	slices.SortStableFunc(kinds, func(a, b Kind) int { return len(b.Names) - len(a.Names) })
	p.linef("\n%s", p.Paint(Bold, title))
	abridged(p, kinds, commonKinds, "\n", p.kind)
}

func (p *page) capacityChange(before, after map[string]int) {
	names := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return before[name] == after[name] })
	p.linef("\n%s", p.Paint(Bold, "Capacity"))
	abridged(p, names, mostResources, "  ", func(name string) { p.linef("  %5d → %-5d  %s", before[name], after[name], Safe(name)) })
}

func (p *page) unifiedDiff(text string) {
	tones := map[byte]Tone{'+': Green, '-': Red, '@': Cyan}
	p.linef("")
	for line := range strings.Lines(text) {
		line = Safe(strings.TrimRight(line, "\r\n"))
		if tone, has := tones[line[0]]; has {
			line = p.Paint(tone, line)
		}
		p.WriteString(line + "\n") // A blank line of context is a space, which linef would trim.
	}
}

func (p *page) exceptions(all []suggest.Exception) {
	titles := map[suggest.Treatment]string{
		suggest.AlreadyDrained: "Counted as the fleet will leave it, and drained whatever is suggested: a node that",
		suggest.NotConsidered:  "Not considered: a pending pod that",
		suggest.Unservable:     "Unserved whatever is changed: a pending pod that",
		suggest.NotDrained:     "Not drained: a node that",
		suggest.NotUsed:        "Neither drained nor counted: a node that",
	}
	for i, e := range all {
		if i == 0 || all[i-1].Treatment != e.Treatment {
			p.linef("\n%s", p.Paint(Bold, titles[e.Treatment]))
		}
		var lists []string
		if len(e.Nodes) > 0 {
			lists = append(lists, diag.Count(len(e.Nodes), "node")+": "+diag.List(e.Nodes))
		}
		if len(e.Pods) > 0 {
			lists = append(lists, diag.Count(len(e.Pods), "pod")+": "+diag.List(e.Pods))
		}
		p.linef("  %s (%s)", Safe(e.Reason), Safe(strings.Join(lists, "; ")))
	}
}
