package check

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Reporter collects a rule's findings. Reports with the same message are merged
// into one finding, however many nodes they are about.
type Reporter struct {
	results *results
	rule    Rule
	fix     string
	notes   []diag.Note
	nodes   []string
	// pool is set if the finding is about a pool that has no nodes yet.
	pool string

	fallback diag.Pos
}

// On returns a Reporter for a group of nodes.
func (r Reporter) On(n *allocation.Node) Reporter {
	r.nodes = n.Names
	r.fallback = n.Pos()
	if len(n.Names) == 0 && n.Pool != nil {
		r.pool = n.Pool.Name
	}
	return r
}

// OnNodes returns a Reporter for the named nodes.
func (r Reporter) OnNodes(names ...string) Reporter {
	r.nodes = names
	return r
}

// Citing adds the values that contribute to the finding. The first one that is in a file is the place to fix.
func (r Reporter) Citing(notes ...diag.Note) Reporter {
	r.notes = slices.Concat(r.notes, slices.DeleteFunc(notes, func(n diag.Note) bool { return n.Message == "" }))
	return r
}

// At sets the place to fix, for a finding that cites no value in a file.
func (r Reporter) At(pos diag.Pos) Reporter {
	r.fallback = pos
	return r
}

// Fixf replaces the rule's usual fix.
func (r Reporter) Fixf(format string, args ...any) Reporter {
	r.fix = fmt.Sprintf(format, args...)
	return r
}

// Errorf reports a problem that the input proves.
func (r Reporter) Errorf(format string, args ...any) { r.Reportf(diag.Error, format, args...) }

// Warnf reports a risk, or a problem that the input cannot prove.
func (r Reporter) Warnf(format string, args ...any) { r.Reportf(diag.Warning, format, args...) }

// Reportf reports a finding. A message that begins with "would" or "may" gets
// the nodes as its subject, and any other has them listed after it.
func (r Reporter) Reportf(severity diag.Severity, format string, args ...any) {
	place := r.place()
	if slices.ContainsFunc(r.notes, func(n diag.Note) bool { return n.Assumed }) {
		severity = diag.Warning
	}
	key := cause{rule: r.rule.ID, severity: severity, message: fmt.Sprintf(format, args...)}
	if len(r.nodes) == 0 && r.pool == "" {
		key.at = place
	}
	found := r.results.byCause[key]
	if found == nil {
		found = &result{cause: key, rule: r.rule, fix: r.fix, pos: place, notes: r.notes}
		r.results.byCause[key] = found
		r.results.list = append(r.results.list, found)
	}
	found.nodes = append(found.nodes, r.nodes...)
	if r.pool != "" {
		found.pools = append(found.pools, r.pool)
	}
}

func (r Reporter) place() diag.Pos {
	for _, n := range r.notes {
		if !n.IsDefault() {
			return n.Pos
		}
	}
	if op := r.results.subject.Site.Operator; op != nil {
		return r.fallback.Or(op.Pos)
	}
	return r.fallback
}

type results struct {
	subject *Subject
	list    []*result
	byCause map[cause]*result
}

type cause struct {
	rule     string
	severity diag.Severity
	message  string
	// at keeps identical problems on different lines apart, if they are about no node.
	at diag.Pos
}

type result struct {
	cause
	rule         Rule
	fix          string
	pos          diag.Pos
	notes        []diag.Note
	nodes, pools []string
}

func (r *result) finding(cluster string) diag.Finding {
	nodes := append([]string{}, slices.Compact(slices.Sorted(slices.Values(r.nodes)))...)
	return diag.Finding{
		Rule: r.rule.ID, Severity: r.severity, Message: r.sentence(nodes), Fix: r.fix,
		Pos: r.pos, Related: append([]diag.Note{}, r.notes...), Nodes: nodes, Cluster: cluster,
	}
}

func (r *result) sentence(nodes []string) string {
	var who []string
	if len(nodes) > 0 {
		who = append(who, diag.Count(len(nodes), "node"))
	}
	if len(r.pools) > 0 {
		who = append(who, "the nodes of pool "+diag.List(slices.Compact(slices.Sorted(slices.Values(r.pools)))))
	}
	subject := strings.Join(who, " and ")
	names := ""
	if len(nodes) > 0 {
		names = ": " + diag.List(nodes)
	}
	verb, _, _ := strings.Cut(r.message, " ")
	needsSubject := verb == "would" || verb == "may"
	switch {
	case needsSubject && subject == "":
		return "a GPU node " + r.message
	case needsSubject:
		return subject + " " + r.message + names
	case subject == "":
		return r.message
	}
	return r.message + "; on " + subject + names
}
