package adopt

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

var notInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// words joins what is not empty into a name that suits a label and a file.
func words(parts ...string) string {
	var kept []string
	for _, part := range parts {
		part = strings.Trim(notInName.ReplaceAllString(part, "-"), "._-")
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, "-")
}

// names are those that are taken, in lower case, as some file systems compare them.
type names map[string]bool

// claim returns name, cut to a length, and numbered if it is taken.
func (taken names) claim(name string, longest int) string {
	for i, suffix := 2, ""; ; i, suffix = i+1, fmt.Sprintf("-%d", i) {
		free := words(name[:min(len(name), longest-len(suffix))]) + suffix
		if !taken[strings.ToLower(free)] {
			taken[strings.ToLower(free)] = true
			return free
		}
	}
}

// ClusterNames returns a name for each cluster's files. The input calls its
// clusters by a folder, a file or the address of a server, or not at all.
func ClusterNames(called []string) []string {
	const longest = 100
	short := make([]string, len(called))
	count := map[string]int{}
	for i, name := range called {
		short[i] = path.Base(filepath.ToSlash(name))
		for _, ext := range []string{".yaml", ".yml", ".json", ".values"} {
			short[i] = strings.TrimSuffix(short[i], ext)
		}
		count[short[i]]++
	}
	taken := names{}
	for i, name := range called {
		if count[short[i]] > 1 {
			short[i] = words(path.Base(path.Dir(filepath.ToSlash(name))), short[i])
		}
		short[i] = taken.claim(cmp.Or(words(short[i]), "default"), longest)
	}
	return short
}
