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

// known contains the credentials that this process has read. It is global, like standard
// output, so that no writer can be given the wrong set.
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
	// beside is the name of a credential that could be an ordinary word, such as "nvidia". Such
	// a credential is masked only in text that also contains its name.
	beside string
}

const (
	// prefixLength is the length of the shortest credential that is searched for outside its own position in a file.
	prefixLength = 4
	// A credential of at least longLength bytes is masked even inside a longer word.
	longLength = 16
)

// addresses are the keys of a Secret whose values may also appear in output for other reasons.
var addresses = set("name namespace url server host endpoint type project user username cluster region")

// Learn records the credentials in a tree, so that Hide, HideTree and HideLine mask them from now on.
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

// isWord reports whether a credential is so short or plain that the same text may appear in output with another meaning.
func isWord(credential string) bool {
	const shortLength = 8
	plain := strings.Trim(credential, "abcdefghijklmnopqrstuvwxyz./-") == "" || strings.Trim(credential, "0123456789.") == ""
	return len(credential) < shortLength || len(credential) < longLength && plain
}

// spellings returns a credential unquoted, and as JSON, Go, YAML and a shell quote it. It
// adds each long line of a multi-line credential, such as a private key.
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

// spans finds the known credentials in text, including one that a message truncated.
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

// hasName reports whether text contains name as a whole word. An empty name always matches.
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

// Hide masks the credentials in a message: those recorded by Learn, and any whose form shows that it is a credential.
func Hide(text string) string {
	spans := append(known.spans(text), spansOf(inProse, text)...)
	if strings.Contains(text, `{"`) {
		spans = append(spans, spansOf(inFlow, text)...)
	}
	return mask(text, spans)
}

// HideAttr applies Hide to a log attribute. It fits slog.HandlerOptions.ReplaceAttr.
func HideAttr(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind != slog.KindString && kind != slog.KindAny {
		return attr
	}
	return slog.String(attr.Key, Hide(attr.Value.String()))
}

// HideJSON applies Hide to each string in data, which must be valid JSON. The result is valid JSON too.
func HideJSON(data []byte) []byte {
	hidden := make([]byte, 0, len(data))
	// Results are cached, since a large report repeats a few strings many times.
	cache := map[string][]byte{}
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
		if cache[string(literal)] == nil {
			cache[string(literal)] = hideLiteral(literal)
		}
		hidden = append(hidden, data[:start]...)
		hidden = append(hidden, cache[string(literal)]...)
		data = data[end+1:]
	}
}

func hideLiteral(literal []byte) []byte {
	var text string
	_ = json.Unmarshal(literal, &text) // The literal comes from valid JSON.
	hidden := Hide(text)
	if hidden == text {
		return literal
	}
	literal, _ = json.Marshal(hidden)
	return literal
}

// HideTree masks the credentials in a tree, even in a subtree that lacks the keys that
// identified them. It returns the same tree if there are none.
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

// occurrences finds credentials however short they are, so use it only on the text that they came from.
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
