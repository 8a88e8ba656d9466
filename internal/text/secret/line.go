package secret

import (
	"strings"
	"unicode/utf8"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// reach is the number of bytes of a line that are kept on each side of a position. A whole dump may be one line.
const reach = 4096

// HideLine returns the line of a file at pos, masked and split in two at the column.
func HideLine(lines []string, pos diag.Pos) (left, right string) {
	if pos.Line < 1 || pos.Line > len(lines) {
		return "", ""
	}
	line := lines[pos.Line-1]
	column := offsetOf(line, pos.Column)
	spans := known.spansAt(line, pos)

	// The name of a variable may be on the line before its value.
	before := ""
	from := max(column-reach, 0)
	to := min(column+reach, len(line))
	if from == 0 && pos.Line > 1 && len(lines[pos.Line-2]) < reach {
		before = lines[pos.Line-2] + "\n"
	}
	around := before + line[from:to]
	for _, s := range append(spansInSource(around), known.spans(around)...) {
		spans = append(spans, span{s.start - len(before) + from, s.end - len(before) + from})
	}
	for _, s := range spans {
		if s.start < column && column < s.end {
			column = max(s.start, from)
		}
	}
	return maskPart(line, span{from, column}, spans), maskPart(line, span{column, to}, spans)
}

// offsetOf returns the byte offset at which a column begins.
func offsetOf(line string, column int) int {
	offset := 0
	for ; column > 1 && offset < len(line); column-- {
		_, size := utf8.DecodeRuneInString(line[offset:])
		offset += size
	}
	return offset
}

func maskPart(text string, part span, spans []span) string {
	var inside []span
	for _, s := range spans {
		s = span{max(s.start, part.start) - part.start, min(s.end, part.end) - part.start}
		if s.start < s.end {
			inside = append(inside, s)
		}
	}
	return mask(text[part.start:part.end], inside)
}

// spansAt finds, in the line at pos, the credentials that Learn recorded from the same file.
func (k *knownSet) spansAt(line string, pos diag.Pos) []span {
	k.RLock()
	defer k.RUnlock()
	var spans []span
	for scalar, credentials := range k.byFile[pos.File] {
		switch below := pos.Line - scalar.pos.Line; {
		case below == 0:
			spans = append(spans, spansFrom(line, offsetOf(line, scalar.pos.Column), credentials)...)
		case below > 0 && below <= strings.Count(scalar.text, "\n")+1:
			spans = append(spans, spansInBlock(line, scalar.text, credentials)...)
		}
	}
	return spans
}

// spansFrom finds a scalar's credentials in the line on which the scalar starts.
func spansFrom(line string, start int, credentials []string) []span {
	rest := line[start:]
	if strings.HasPrefix(rest, "|") || strings.HasPrefix(rest, ">") {
		return nil
	}
	var spans []span
	for _, credential := range credentials {
		found := occurrences(rest, []string{credential})
		if len(found) == 0 {
			// The credential is written with escapes, or continues on the next line.
			return []span{{start, len(line)}}
		}
		for _, s := range found {
			spans = append(spans, span{start + s.start, start + s.end})
		}
	}
	return spans
}

// spansInBlock finds a scalar's credentials in a later line, which may belong to a block scalar.
func spansInBlock(line, block string, credentials []string) []span {
	content := strings.TrimSpace(line)
	if content == "" || !strings.Contains(block, content) {
		return nil
	}
	for _, credential := range credentials {
		if strings.Contains(credential, content) {
			return []span{{strings.Index(line, content), len(line)}}
		}
	}
	return occurrences(line, credentials)
}

// LearnLine is like Learn for a line that could not be parsed. A parser's error may quote a
// password that the parser mistook for an alias or a tag.
func LearnLine(lines []string, pos diag.Pos) {
	if pos.Line < 1 || pos.Line > len(lines) {
		return
	}
	around := strings.Join(lines[max(pos.Line-2, 0):pos.Line], "\n")
	if len(around) > reach {
		return
	}
	for _, credential := range parts(around, spansInSource(around)) {
		known.add(Found{credentials: []string{strings.TrimLeft(credential, "*&!")}})
	}
}
