package report

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"gpufleet.dev/gpufleet/internal/ui/view"
)

// GitHub takes a comment of 65,536 characters. These are the bytes that each list
// may take, which leaves 7,000 for the title, the headings and the counts of what is left out.
const (
	roomForFindings     = 12000
	roomForCapacity     = 6000
	roomForNodes        = 26000
	roomForRenames      = 2000
	roomForReplacements = 2000
	roomForRefusals     = 5000
	roomForCommands     = 4000
	roomForNotes        = 1000
)

// longestSpan is the most bytes of one name or message.
const longestSpan = 1000

// A comment is Markdown of a bounded size.
type comment struct{ strings.Builder }

// A list is a part of a comment that may be cut short.
type list struct {
	// head comes before the entries, where there are any.
	head  string
	count int
	entry func(i int) string
	// most is how many entries a reader wants, and room how many bytes they may take.
	most, room int
}

// list leaves out an entry that does not fit, and never a piece of one.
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
			room = room - len(entry)
			shown = shown + 1
		}
	}
	if shown < l.count {
		fmt.Fprintf(&c.Builder, "\n*Left out here: %d of %d. `-o html` has them all.*\n", l.count-shown, l.count)
	}
}

// code returns foreign text as a code span, where Markdown sees no markup, and a
// forge no mention, reference or address.
func code(text string) string {
	text = view.Safe(text)
	if len(text) > longestSpan {
		end := longestSpan
		for !utf8.RuneStart(text[end]) {
			end--
		}
		text = text[:end] + "…"
	}
	if strings.TrimSpace(text) == "" {
		return "*unnamed*"
	}
	fence := fenceFor(text, 1)
	if len(fence) > 1 || text != strings.TrimSpace(text) {
		text = " " + text + " "
	}
	return fence + text + fence
}

// cell is code for a table. Parsers disagree on an escaped bar after a backslash, so a bar is spelled out.
func cell(text string) string { return code(strings.ReplaceAll(text, "|", `\x7c`)) }

// block returns lines that are already safe as a fenced block.
func block(language, lines string) string {
	fence := fenceFor(lines, 3)
	return fence + language + "\n" + lines + fence + "\n"
}

// fenceFor returns more backticks than the text has in a row.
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
