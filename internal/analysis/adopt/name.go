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

// words joins the non-empty parts into a name that is valid as a label value and as a file name.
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

// names is the set of names already taken. They are in lower case, because some file systems ignore case.
type names map[string]bool

// claim takes and returns a free name: name, truncated to longest, with a number added if it is taken.
func (taken names) claim(name string, longest int) string {
	suffix := ""
	for i := 2; ; i++ {
		free := words(name[:min(len(name), longest-len(suffix))]) + suffix
		if !taken[strings.ToLower(free)] {
			taken[strings.ToLower(free)] = true
			return free
		}
		suffix = fmt.Sprintf("-%d", i)
	}
}

// ClusterNames returns a distinct file name for each cluster. called has the input's
// name for each one: a folder, a file, the address of a server, or "".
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
