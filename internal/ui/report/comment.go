package report

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"gpufleet.dev/gpufleet/internal/ui/view"
)

// GitHub limits a comment to 65,536 characters. These are the bytes that each list may use, which
// leaves 3,500 for the title, the headings and the counts of omitted entries.
const (
	roomForClusters     = 2000
	roomForFindings     = 10000
	roomForSettings     = 7000
	roomForDefaults     = 3000
	roomForRestarts     = 3000
	roomForPruned       = 2000
	roomForCapacity     = 4000
	roomForNodes        = 17000
	roomForRenames      = 2000
	roomForReplacements = 2000
	roomForRefusals     = 4000
	roomForCommands     = 4000
	roomForNotes        = 2000
	// Each of show's five lists about use has this room, which in a plan is taken by others.
	roomForUse = 3000
)

// longestSpan is the length in bytes at which a name or a message is truncated.
const longestSpan = 1000

// A comment is Markdown of a bounded size.
type comment struct{ strings.Builder }

// A list is a part of a comment that may be truncated.
type list struct {
	// head is written before the entries, unless there are none.
	head  string
	count int
	entry func(i int) string
	// most limits the number of entries, and room their total bytes.
	most, room int
}

// list writes the entries that fit. An entry is written whole or not at all.
func (c *comment) list(l list) {
	if l.count == 0 {
		return
	}
	c.WriteString("\n" + l.head)
	room := l.room
	shown := 0
	for i := range min(l.count, l.most) {
		if entry := l.entry(i); len(entry) <= room {
			c.WriteString(entry)
			room -= len(entry)
			shown++
		}
	}
	if shown < l.count {
		fmt.Fprintf(&c.Builder, "\n*Left out here: %d of %d. `-o html` has them all.*\n", l.count-shown, l.count)
	}
}

// code returns untrusted text as a code span, in which Markdown sees no markup, and
// GitHub sees no mention, issue reference or link.
func code(text string) string { return span(truncated(view.Safe(text))) }

func truncated(text string) string {
	if len(text) <= longestSpan {
		return text
	}
	end := longestSpan
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}

// span is code for text that has passed through view.Safe.
func span(text string) string {
	if strings.TrimSpace(text) == "" {
		return "*unnamed*"
	}
	fence := fenceFor(text, 1)
	if len(fence) > 1 || text != strings.TrimSpace(text) {
		text = " " + text + " "
	}
	return fence + text + fence
}

// cell is like code, for a table cell. It writes a vertical bar as \x7c, because
// parsers disagree about an escaped bar after a backslash.
func cell(text string) string { return code(strings.ReplaceAll(text, "|", `\x7c`)) }

// block returns lines as a fenced code block. They must have passed through view.Safe.
func block(language, lines string) string {
	fence := fenceFor(lines, 3)
	return fence + language + "\n" + lines + fence + "\n"
}

// fenceFor returns a run of backticks that is longer than any in text, and no shorter than least.
func fenceFor(text string, least int) string {
	run := 0
	for _, r := range text {
		run++
		if r != '`' {
			run = 0
		}
		least = max(least, run+1)
	}
	return strings.Repeat("`", least)
}
