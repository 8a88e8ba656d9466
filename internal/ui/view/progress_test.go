package view

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/rollout"
)

var progressStart = time.Date(2026, 1, 2, 3, 4, 0, 0, time.UTC)

// playRollout sends events ten seconds apart, after which gh-21 is done, gh-22 is waiting and gh-23 is working.
func playRollout(p Progress) apply.Result {
	statuses := []apply.NodeStatus{
		{Node: "gh-21", State: apply.Working, Step: rollout.Cordon, Message: "cordoning", Cordoned: true},
		{State: apply.Notice, Message: "the server says \x1b[2J<b>"},
		{Node: "gh-21", State: apply.Done},
		{Node: "gh-22", State: apply.Waiting, Step: rollout.Drain, Message: "waits for ml/a to finish", Cordoned: true},
		{Node: "gh-23", State: apply.Working, Step: rollout.Reshape, Message: "waits for the MIG manager to apply a key with a long name", Cordoned: true},
	}
	for i, s := range statuses {
		p.Event(apply.Event{Time: progressStart.Add(time.Duration(i) * 10 * time.Second), NodeStatus: s})
	}
	return apply.Result{Nodes: statuses[2:4]}
}

func expectText(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(strings.TrimPrefix(want, "\n"), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

const progressSummary = `gh-22 waiting at drain: waits for ml/a to finish
1 node done, 1 node waiting.
Left cordoned, for the next run to resume: gh-22.
`

func TestALogHasOnePlainLineForEachEvent(t *testing.T) {
	var out, log strings.Builder
	p := LogProgress{Out: &out, Log: &log}
	p.End(playRollout(p))
	expectText(t, out.String(), progressSummary)
	expectText(t, log.String(), `
2026-01-02T03:04:00Z gh-21 cordon: cordoning
2026-01-02T03:04:10Z the server says \x1b[2J<b>
2026-01-02T03:04:20Z gh-21 done
2026-01-02T03:04:30Z gh-22 waiting at drain: waits for ml/a to finish
2026-01-02T03:04:40Z gh-23 reshape: waits for the MIG manager to apply a key with a long name
`)
}

func TestJSONHasOneObjectALine(t *testing.T) {
	var out strings.Builder
	p := JSONProgress{Out: &out}
	p.Event(apply.Event{Time: progressStart, NodeStatus: apply.NodeStatus{Node: "a", State: apply.Working, Step: rollout.Drain, Message: "x\ny", Cordoned: true}})
	p.End(apply.Result{Nodes: []apply.NodeStatus{{Node: "a", State: apply.Done}}})
	p.End(apply.Result{Err: errors.New("lost")})
	p.End(apply.Result{Refusals: []plan.Refusal{{Check: "gate", Message: "off", Fix: "on", Nodes: []string{"a"}}}})
	expectText(t, out.String(), `
{"type":"progress","time":"2026-01-02T03:04:00Z","node":"a","state":"working","step":"drain","message":"x\ny","cordoned":true}
{"type":"result","outcome":"complete","nodes":[{"node":"a","state":"done"}],"refusals":[]}
{"type":"result","outcome":"stopped","nodes":[],"refusals":[],"error":"lost"}
{"type":"result","outcome":"refused","nodes":[],"refusals":[{"check":"gate","message":"off","fix":"on","nodes":["a"]}]}
`)
}

// screenAfter returns what a terminal would show. It interprets the one escape
// sequence that the live view erases lines with.
func screenAfter(output string) string {
	wipe := regexp.MustCompile("\r\x1b\\[(\\d+)A\x1b\\[J")
	for at := wipe.FindStringSubmatchIndex(output); at != nil; at = wipe.FindStringSubmatchIndex(output) {
		up, _ := strconv.Atoi(output[at[2]:at[3]])
		lines := strings.SplitAfter(output[:at[0]], "\n")
		output = strings.Join(lines[:len(lines)-1-up], "") + output[at[1]:]
	}
	return output
}

func TestATerminalKeepsALineForEachNodeUnderWay(t *testing.T) {
	var terminal strings.Builder
	height := 24
	p := &LiveProgress{Summary: LogProgress{Out: &terminal}, Terminal: &terminal, Total: 3, Size: func() (int, int) { return 70, height }}
	result := playRollout(p)
	p.Tick(progressStart.Add(2 * time.Minute))
	const above = "the server says \\x1b[2J<b>\ngh-21 done in 20s\n"
	const working = "gh-23  ███▒···  reshape    1m20s  waits for the MIG manager to apply…\n"
	expectText(t, screenAfter(terminal.String()), above+working+"gh-22  █▒·····  drain      1m30s  waits for ml/a to finish\n1 of 3 done\n")

	height = 3
	p.Tick(progressStart.Add(2 * time.Minute))
	expectText(t, screenAfter(terminal.String()), above+working+"1 of 3 done, 1 more not shown\n")

	p.End(result)
	expectText(t, screenAfter(terminal.String()), above+progressSummary)
}

func TestTheSummaryDoesNotGrowWithTheCluster(t *testing.T) {
	var r apply.Result
	for i := range 500 {
		r.Nodes = append(r.Nodes,
			apply.NodeStatus{Node: fmt.Sprint("a", i), State: apply.Waiting, Message: fmt.Sprint("waits for pod ", i), Cordoned: true},
			apply.NodeStatus{Node: fmt.Sprint("b", i), State: apply.Skipped, Message: "someone else cordoned it"})
	}
	if text := summarize(Style{}, r).String(); strings.Count(text, "\n") != 14 || !strings.Contains(text, "b5 and 494 more skipped: someone else") {
		t.Errorf("the summary is:\n%s", text)
	}
}
