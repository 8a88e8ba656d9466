package view

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
)

// Progress shows a rollout's events and its result. Write errors are ignored, since
// they are no reason to leave a node half changed.
type Progress interface {
	Event(apply.Event)
	// Tick is called about once a second.
	Tick(now time.Time)
	End(apply.Result)
}

// Preview writes what apply is about to do, or why it will not.
func Preview(w io.Writer, style Style, plan *plan.Plan) error {
	t := &planText{PlanReport: PlanReport{Plan: plan}, page: &page{Style: style}}
	t.summary()
	t.nodes()
	t.capacity()
	t.findings()
	t.refusals()
	t.line("")
	return t.page.flush(w)
}

// LogProgress writes a line for each event to Log, and a summary to Out.
type LogProgress struct {
	Out, Log io.Writer
	// Style applies to Out.
	Style Style
}

func (l LogProgress) Event(e apply.Event) {
	_, _ = fmt.Fprintln(l.Log, e.Time.UTC().Format(time.RFC3339), statusLine(e.NodeStatus))
}

func (LogProgress) Tick(time.Time) {}

func (l LogProgress) End(r apply.Result) { _ = summarize(l.Style, r).flush(l.Out) }

func statusLine(s apply.NodeStatus) string {
	what := string(s.State)
	switch {
	case s.State == apply.Notice:
		return Safe(s.Message)
	case s.State == apply.Working:
		what = string(s.Step)
	case s.Step != "" && s.State != apply.Skipped:
		what += " at " + string(s.Step)
	}
	return Safe(strings.TrimSuffix(s.Node+" "+what+": "+s.Message, ": "))
}

// summaryRows is how many nodes in one state the summary lists. A log and JSON have them all.
const summaryRows = 10

var stateTones = map[apply.State]Tone{
	apply.Done: Green, apply.Failed: Red, apply.Waiting: Yellow, apply.Skipped: Yellow, apply.Pending: Faint, apply.Working: Cyan,
}

func summarize(style Style, r apply.Result) *page {
	p := &page{Style: style}
	var counts []string
	for _, state := range []apply.State{apply.Done, apply.Skipped, apply.Waiting, apply.Pending, apply.Failed} {
		if count := r.Count(state); count > 0 {
			counts = append(counts, p.Paint(stateTones[state], diag.Count(count, "node")+" "+string(state)))
			p.unfinished(r.Nodes, state)
		}
	}
	switch {
	case len(counts) > 0:
		p.linef("%s.", strings.Join(counts, ", "))
	case r.Outcome() == apply.Complete:
		p.linef("No node needs a change.")
	}
	var cordoned []string
	for _, n := range r.Nodes {
		if n.Cordoned {
			cordoned = append(cordoned, Safe(n.Node))
		}
	}
	if len(cordoned) > 0 {
		p.linef("Left cordoned, for the next run to resume: %s.", diag.List(cordoned))
	}
	return p
}

// unfinished lists the nodes in a state that have a message. Nodes with the same message are on one line.
func (p *page) unfinished(nodes []apply.NodeStatus, state apply.State) {
	var explained []apply.NodeStatus
	for _, n := range nodes {
		if n.State == state && n.Message != "" {
			explained = append(explained, n)
		}
	}
	rows := GroupBy(explained, func(n apply.NodeStatus) string { return n.Message })
	for _, group := range rows[:min(len(rows), summaryRows)] {
		row := group[0]
		names := make([]string, len(group))
		for i, n := range group {
			names[i] = n.Node
		}
		row.Node = diag.List(names)
		p.linef("%s", statusLine(row))
	}
	if more := len(rows) - summaryRows; more > 0 {
		p.linef("and %d more %s", more, state)
	}
}

// JSONProgress writes one JSON object per line. The objects are part of the command line's contract.
type JSONProgress struct{ Out io.Writer }

func (j JSONProgress) Event(e apply.Event) {
	e.Time = e.Time.UTC()
	jsonLine(j.Out, struct {
		Type string `json:"type"`
		apply.Event
	}{"progress", e})
}

func (JSONProgress) Tick(time.Time) {}

func (j JSONProgress) End(r apply.Result) {
	result := struct {
		Type     string             `json:"type"`
		Outcome  apply.Outcome      `json:"outcome"`
		Nodes    []apply.NodeStatus `json:"nodes"`
		Refusals []plan.Refusal     `json:"refusals"`
		Error    string             `json:"error,omitempty"`
	}{Type: "result", Outcome: r.Outcome(), Nodes: append([]apply.NodeStatus{}, r.Nodes...), Refusals: append([]plan.Refusal{}, r.Refusals...)}
	if r.Err != nil {
		result.Error = r.Err.Error()
	}
	jsonLine(j.Out, result)
}

func jsonLine[T any](w io.Writer, data T) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(data)
	_, _ = w.Write(secret.HideJSON(line.Bytes()))
}
