package view

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// LiveProgress redraws a line for each node under way at the bottom of a terminal. When
// a node ends, its final line is printed above those lines.
type LiveProgress struct {
	// Summary prints the result at the end.
	Summary  LogProgress
	Terminal io.Writer
	Style    Style
	// Size returns the terminal's columns and rows.
	Size func() (width, height int)
	// Total is the number of nodes in the rollout.
	Total int

	rows  []liveRow
	done  int
	drawn int
}

type liveRow struct {
	apply.NodeStatus
	since time.Time
}

func (l *LiveProgress) Event(e apply.Event) {
	p := l.erased()
	row := liveRow{e.NodeStatus, e.Time}
	i := slices.IndexFunc(l.rows, func(r liveRow) bool { return r.Node == e.Node })
	if i >= 0 {
		row.since = l.rows[i].since
	}
	switch live := e.State == apply.Working || e.State == apply.Waiting; {
	case live && i >= 0:
		l.rows[i] = row
	case live:
		l.rows = append(l.rows, row)
	default:
		l.rows = slices.DeleteFunc(l.rows, func(r liveRow) bool { return r.Node == e.Node })
		l.printFinal(p, row, e.Time)
	}
	l.draw(p, e.Time)
}

// printFinal writes a line that stays above the redrawn ones.
func (l *LiveProgress) printFinal(p *page, row liveRow, now time.Time) {
	switch line := statusLine(row.NodeStatus); row.State {
	case apply.Notice:
		p.linef("%s", line)
	case apply.Done:
		l.done++
		p.linef("%s in %s", p.Paint(Green, line), now.Sub(row.since).Round(time.Second))
	default:
		p.linef("%s", p.Paint(stateTones[row.State], line))
	}
}

func (l *LiveProgress) Tick(now time.Time) {
	l.draw(l.erased(), now)
}

func (l *LiveProgress) End(r apply.Result) {
	_ = l.erased().flush(l.Terminal)
	l.Summary.End(r)
}

// erased returns a page that begins by erasing the lines that draw last wrote.
func (l *LiveProgress) erased() *page {
	p := &page{Style: l.Style}
	if l.drawn > 0 {
		p.WriteString("\r\x1b[" + strconv.Itoa(l.drawn) + "A\x1b[J")
	}
	l.drawn = 0
	return p
}

// draw writes the lines of the nodes under way. They must fit the terminal, since a
// line that wraps or scrolls away cannot be erased.
func (l *LiveProgress) draw(p *page, now time.Time) {
	width, height := l.Size()
	rows := slices.Clone(l.rows)
	slices.SortStableFunc(rows, func(a, b liveRow) int { return strings.Compare(string(b.State), string(a.State)) }) // Working, then waiting.
	rows = rows[:min(len(rows), max(height-2, 0))]
	nameWidth := 0
	for _, row := range rows {
		nameWidth = max(nameWidth, len(row.Node))
	}
	for _, row := range rows {
		line := fmt.Sprintf("%-*s  %s  %-9s %6s  %s", nameWidth, row.Node, progressBar(row.Step), row.Step, now.Sub(row.since).Round(time.Second), row.Message)
		p.linef("%s", p.Paint(stateTones[row.State], clipped(Safe(line), width)))
	}
	footer := fmt.Sprintf("%d of %d done", l.done, l.Total)
	if hidden := len(l.rows) - len(rows); hidden > 0 {
		footer += fmt.Sprintf(", %d more not shown", hidden)
	}
	p.linef("%s", p.Paint(Bold, clipped(footer, width)))
	l.drawn = len(rows) + 1
	_ = p.flush(l.Terminal)
}

// progressBar draws how many of the rollout's steps a node has completed.
func progressBar(step rollout.Step) string {
	path := rollout.DrainSteps()
	if step == rollout.Driver {
		step = rollout.Withdraw // Most nodes have no such step, so it shares the place of the next.
	}
	at := slices.Index(path, step)
	if at < 0 {
		return strings.Repeat(" ", len(path))
	}
	return strings.Repeat("█", at) + "▒" + strings.Repeat("·", len(path)-at-1)
}

// clipped truncates a line to less than width, since some terminals wrap at the last column.
func clipped(line string, width int) string {
	if runes := []rune(line); len(runes) >= width {
		return string(runes[:max(width-2, 0)]) + "…"
	}
	return line
}

// StatusLine writes status over the terminal's current line, and leaves the cursor at its start.
func StatusLine(terminal io.Writer, width int, status string) {
	_, _ = io.WriteString(terminal, "\r\x1b[K"+clipped(Safe(status), width)+"\r")
}
