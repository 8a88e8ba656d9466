package sandbox

import (
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Files is Helm's .Files: the content of a chart's files, by path within the chart. The
// files are read beforehand, so a template never touches the file system.
type Files map[string]string

// withheld marks an entry of Files that has, instead of content, the reason why the file may not be read.
const withheld = "\x00withheld: "

// Withhold returns the entry of Files for a file that may not be read. Reading that file fails with the reason.
func Withhold(reason string) string { return withheld + reason }

// Get returns the content of a file. As in Helm, a missing file gives "".
func (f Files) Get(name string) (string, error) {
	if clean := path.Clean(name); path.IsAbs(name) || clean == ".." || strings.HasPrefix(clean, "../") {
		return "", fmt.Errorf("%s is outside the element", name)
	}
	for part := name; part != "."; part = path.Dir(part) {
		if reason, ok := strings.CutPrefix(f[part], withheld); ok {
			return "", fmt.Errorf("%s %s", part, reason)
		}
	}
	return f[name], nil
}

// GetBytes is Get as bytes.
func (f Files) GetBytes(name string) ([]byte, error) {
	text, err := f.Get(name)
	return []byte(text), err
}

// Lines returns the lines of a file.
func (f Files) Lines(name string) ([]string, error) {
	text, err := f.Get(name)
	if text == "" {
		return []string{}, err
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n"), nil
}

var globSyntax = strings.NewReplacer("**", ".*", "*", "[^/]*", "?", "[^/]", "{", "(?:", ",", "|", "}", ")", "[!", "[^",
	".", `\.`, "+", `\+`, "(", `\(`, ")", `\)`, "|", `\|`, "^", `\^`, "$", `\$`)

// Glob returns the files that match a pattern, in which ** also matches slashes.
func (f Files) Glob(pattern string) (Files, error) {
	matcher, err := regexp.Compile("^(?:" + globSyntax.Replace(pattern) + ")$")
	if err != nil {
		return nil, fmt.Errorf("%q is not a pattern of file names", pattern)
	}
	matches := Files{}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if !matcher.MatchString(name) {
			continue
		}
		matches[name], err = f.Get(name)
		if err != nil {
			return nil, err
		}
	}
	return matches, nil
}

// AsConfig returns the files as the data of a ConfigMap.
func (f Files) AsConfig() (string, error) {
	return f.asData(func(b []byte) string { return string(b) })
}

// AsSecrets returns the files as the data of a Secret.
func (f Files) AsSecrets() (string, error) { return f.asData(base64.StdEncoding.EncodeToString) }

func (f Files) asData(encode func([]byte) string) (string, error) {
	data := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		content, err := f.GetBytes(name)
		if err != nil {
			return "", err
		}
		data[path.Base(name)] = encode(content)
	}
	return toYAML(data)
}
