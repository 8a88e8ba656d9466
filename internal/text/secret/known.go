package secret

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// known are the credentials that this process has read. There is one set, as
// there is one standard output: no writer can then be given the wrong one.
var known = knownSet{byFile: map[string]map[scalarAt][]string{}, byPrefix: map[string][]spelling{}}

type knownSet struct {
	sync.RWMutex
	// byFile has the credentials of each scalar.
	byFile   map[string]map[scalarAt][]string
	byPrefix map[string][]spelling
}

type scalarAt struct {
	pos  diag.Pos
	text string
}

// A spelling is one way in which a message may quote a credential.
type spelling struct {
	text string
	// beside is set for a credential that could be an ordinary word, such as "nvidia".
	// It is masked only in text that also has this name.
	beside string
}

const (
	// prefixLength is the least that is looked for away from its place in a file.
	prefixLength = 4
	// A credential of longLength is no part of another word.
	longLength = 16
)

// addresses are the keys of a Secret whose values output has other reasons to show.
var addresses = set("name namespace url server host endpoint type project user username cluster region")

// Learn notes the credentials of a tree, so that Hide, HideTree and HideLine mask them from now on.
func Learn(tree *values.Value) {
	_, found := Remove(tree)
	for _, f := range found {
		known.add(f)
	}
}

func (k *knownSet) add(f Found) {
	k.Lock()
	defer k.Unlock()
	if k.byFile[f.Pos.File] == nil {
		k.byFile[f.Pos.File] = map[scalarAt][]string{}
	}
	k.byFile[f.Pos.File][scalarAt{f.Pos, f.text}] = f.credentials
	for _, credential := range f.credentials {
		beside := ""
		if isWord(credential) || credential == f.text && addresses[strings.ToLower(f.Name)] {
			beside = f.Name
		}
		for _, text := range spellings(credential) {
			k.index(spelling{text, beside})
		}
	}
}

func (k *knownSet) index(s spelling) {
	if len(s.text) < prefixLength {
		return
	}
	prefix := s.text[:prefixLength]
	if !slices.Contains(k.byPrefix[prefix], s) {
		k.byPrefix[prefix] = append(k.byPrefix[prefix], s)
	}
}

// isWord reports whether a credential may well stand in output for something else.
func isWord(credential string) bool {
	const shortLength = 8
	plain := strings.Trim(credential, "abcdefghijklmnopqrstuvwxyz./-") == "" || strings.Trim(credential, "0123456789.") == ""
	return len(credential) < shortLength || len(credential) < longLength && plain
}

// spellings returns a credential as it is, as JSON, Go, YAML and a shell quote it, and the lines of a key.
func spellings(credential string) []string {
	credential = strings.TrimSpace(credential)
	asJSON, _ := json.Marshal(credential) // Any string encodes.
	asGo := strconv.Quote(credential)
	all := []string{
		credential, string(asJSON[1 : len(asJSON)-1]), asGo[1 : len(asGo)-1],
		strings.ReplaceAll(credential, "'", "''"), strings.ReplaceAll(credential, "'", `'\''`),
	}
	for line := range strings.Lines(credential) {
		line = strings.TrimSpace(line)
		if len(line) >= longLength && !strings.Contains(line, " ") {
			all = append(all, line)
		}
	}
	return all
}

// spans finds the known credentials, also where a message cuts one short.
func (k *knownSet) spans(text string) []span {
	k.RLock()
	defer k.RUnlock()
	if len(k.byPrefix) == 0 {
		return nil
	}
	var spans []span
	for start := 0; start+prefixLength <= len(text); start++ {
		for _, s := range k.byPrefix[text[start:start+prefixLength]] {
			end := start + commonPrefix(text[start:], s.text)
			quoted := end-start == len(s.text) || strings.HasPrefix(text[end:], "…")
			distinct := len(s.text) >= longLength || !joins(text, start-1) && !joins(text, end)
			if quoted && distinct && hasName(text, s.beside) {
				spans = append(spans, span{start, end})
			}
		}
	}
	return spans
}

// hasName reports whether text has the name, and not only as a part of a longer word. Any text has the empty name.
func hasName(text, name string) bool {
	for from := 0; name != ""; {
		i := strings.Index(text[from:], name)
		if i < 0 {
			return false
		}
		start := from + i
		if !isAlphanumeric(text, start-1) && !isAlphanumeric(text, start+len(name)) {
			break
		}
		from = start + 1
	}
	return true
}

func isAlphanumeric(text string, i int) bool {
	return i >= 0 && i < len(text) && text[i] <= unicode.MaxASCII && (unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i])))
}

func commonPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// joins reports whether the byte at i makes its neighbour part of a longer name, as the dot of nvidia.com does.
func joins(text string, i int) bool {
	return isAlphanumeric(text, i) || isAlphanumeric(text, i-1) && isAlphanumeric(text, i+1) && strings.IndexByte("./-", text[i]) >= 0
}

// Hide masks a message: the credentials that were learned, and any that it has in a form that proves them one.
func Hide(text string) string {
	spans := append(known.spans(text), spansOf(inProse, text)...)
	if strings.Contains(text, `{"`) {
		spans = append(spans, spansOf(inFlow, text)...)
	}
	return mask(text, spans)
}

// HideAttr is Hide for a logger.
func HideAttr(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind != slog.KindString && kind != slog.KindAny {
		return attr
	}
	return slog.String(attr.Key, Hide(attr.Value.String()))
}

// HideJSON is Hide for each string of valid JSON, which stays valid.
func HideJSON(data []byte) []byte {
	hidden := make([]byte, 0, len(data))
	// A large report repeats few strings.
	done := map[string][]byte{}
	for {
		start := bytes.IndexByte(data, '"')
		if start < 0 {
			return append(hidden, data...)
		}
		end := start + 1
		for data[end] != '"' {
			if data[end] == '\\' {
				end++
			}
			end++
		}
		literal := data[start : end+1]
		if done[string(literal)] == nil {
			done[string(literal)] = hideLiteral(literal)
		}
		hidden = append(append(hidden, data[:start]...), done[string(literal)]...)
		data = data[end+1:]
	}
}

func hideLiteral(literal []byte) []byte {
	var text string
	_ = json.Unmarshal(literal, &text) // It is a string of valid JSON.
	hidden := Hide(text)
	if hidden == text {
		return literal
	}
	literal, _ = json.Marshal(hidden)
	return literal
}

// HideTree masks a tree, or a branch that no longer shows what its values are
// for. It returns the same tree if that has no credential.
func HideTree(tree *values.Value) *values.Value {
	w := walker{
		find: func(v *values.Value, at place) []string {
			known.RLock()
			defer known.RUnlock()
			return append(credentialsOf(v, at), known.byFile[v.Pos().File][scalarAt{v.Pos(), v.Text()}]...)
		},
		replace: func(f Found) string {
			if masked := mask(f.text, occurrences(f.text, f.credentials)); masked != f.text {
				return masked
			}
			return Masked
		},
	}
	return w.walk(tree, place{})
}

// occurrences finds credentials of any length, so it is for the text that they came from.
func occurrences(text string, credentials []string) []span {
	var spans []span
	for _, credential := range credentials {
		for _, s := range spellings(credential) {
			for from := 0; s != "" && strings.Contains(text[from:], s); {
				start := from + strings.Index(text[from:], s)
				from = start + len(s)
				spans = append(spans, span{start, from})
			}
		}
	}
	return spans
}
