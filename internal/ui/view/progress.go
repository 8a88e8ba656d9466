package view

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
)

// Progress shows a rollout as it goes, and how it ended. Output that cannot be
// written is dropped: that is no reason to leave a node halfway.
type Progress interface {
	Event(rollout.Event)
	// Tick is called about once a second.
	Tick(now time.Time)
	End(rollout.Result)
}

// Preview writes what apply is about to do, or why it will not.
func Preview(w io.Writer, style Style, plan *rollout.Plan) error {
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
	// Style is that of Out.
	Style Style
}

func (l LogProgress) Event(e rollout.Event) {
	_, _ = fmt.Fprintln(l.Log, e.Time.UTC().Format(time.RFC3339), statusLine(e.NodeStatus))
}

func (LogProgress) Tick(time.Time) {}

func (l LogProgress) End(r rollout.Result) { _ = summarize(l.Style, r).flush(l.Out) }

func statusLine(s rollout.NodeStatus) string {
	what := string(s.State)
	switch {
	case s.State == rollout.Notice:
		return Safe(s.Message)
	case s.State == rollout.Working:
		what = string(s.Step)
	case s.Step != "" && s.State != rollout.Skipped:
		what += " at " + string(s.Step)
	}
	return Safe(strings.TrimSuffix(s.Node+" "+what+": "+s.Message, ": "))
}

// summaryRows is how many nodes in one state the summary lists. A log and JSON have them all.
const summaryRows = 10

var stateTones = map[rollout.State]Tone{
	rollout.Done: Green, rollout.Failed: Red, rollout.Waiting: Yellow, rollout.Skipped: Yellow, rollout.Pending: Faint, rollout.Working: Cyan,
}

func summarize(style Style, r rollout.Result) *page {
	p := &page{Style: style}
	var counts []string
	for _, state := range []rollout.State{rollout.Done, rollout.Skipped, rollout.Waiting, rollout.Pending, rollout.Failed} {
		if count := r.Count(state); count > 0 {
			counts = append(counts, p.Paint(stateTones[state], diag.Count(count, "node")+" "+string(state)))
			p.unfinished(r.Nodes, state)
		}
	}
	switch {
	case len(counts) > 0:
		p.linef("%s.", strings.Join(counts, ", "))
	case r.Outcome() == rollout.Complete:
		p.linef("No node needs a change.")
	}
	var cordoned []string
	for _, n := range r.Nodes {
		if n.Cordoned {
			cordoned = append(cordoned, Safe(n.Node))
		}
	}
	if len(cordoned) > 0 {
		p.linef("Left cordoned, for the next run to carry on with: %s.", diag.List(cordoned))
	}
	return p
}

// unfinished lists the nodes in a state that need explaining, with like ones on one line.
func (p *page) unfinished(nodes []rollout.NodeStatus, state rollout.State) {
	var explained []rollout.NodeStatus
	for _, n := range nodes {
		if n.State == state && n.Message != "" {
			explained = append(explained, n)
		}
	}
	rows := FoldBy(explained, func(n rollout.NodeStatus) string { return n.Message })
	for _, alike := range rows[:min(len(rows), summaryRows)] {
		row, names := alike[0], make([]string, len(alike))
		for i, n := range alike {
			names[i] = n.Node
		}
		row.Node = diag.List(names)
		p.linef("%s", statusLine(row))
	}
	if more := len(rows) - summaryRows; more > 0 {
		p.linef("and %d more %s", more, state)
	}
}

// JSONProgress writes one object a line. Their form is part of the command line's contract.
type JSONProgress struct{ Out io.Writer }

func (j JSONProgress) Event(e rollout.Event) {
	e.Time = e.Time.UTC()
	jsonLine(j.Out, struct {
		Type string `json:"type"`
		rollout.Event
	}{"progress", e})
}

func (JSONProgress) Tick(time.Time) {}

func (j JSONProgress) End(r rollout.Result) {
	result := struct {
		Type     string               `json:"type"`
		Outcome  rollout.Outcome      `json:"outcome"`
		Nodes    []rollout.NodeStatus `json:"nodes"`
		Refusals []rollout.Refusal    `json:"refusals"`
		Error    string               `json:"error,omitempty"`
	}{Type: "result", Outcome: r.Outcome(), Nodes: append([]rollout.NodeStatus{}, r.Nodes...), Refusals: append([]rollout.Refusal{}, r.Refusals...)}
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
