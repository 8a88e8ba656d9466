package explain

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A match records how much of a key was found in a cluster's values.
type match struct {
	// path is the part that was found. written counts the keys in it that the user wrote.
	path    []string
	written int
	// rest is the part that was not found, and choices are the keys that exist at that point.
	rest, choices []string
	// isLeaf is set if the value at path is not a map.
	isLeaf bool
}

func (m match) whole() bool { return len(m.path) > 0 && len(m.rest) == 0 }

func (m match) betterThan(other match) bool {
	switch {
	case other.whole():
		return false
	case m.whole() || other.rest == nil:
		return true
	case m.written != other.written:
		return m.written > other.written
	}
	return m.isTypo() && !other.isTypo()
}

// isTypo reports whether the first key that was not found is close to one that exists.
func (m match) isTypo() bool {
	_, typo := diag.Nearest(m.rest[0], m.choices)
	return typo
}

func (m match) miss(key string) error {
	switch {
	case len(m.choices) == 0 && m.isLeaf:
		return fmt.Errorf("there is no key %q: %s has no keys below it", key, spell(m.path))
	case len(m.choices) == 0:
		return fmt.Errorf("no layer sets %q, and nothing derives it", key)
	}
	nearest, _ := diag.Nearest(m.rest[0], m.choices)
	return fmt.Errorf("no layer sets %q, and nothing derives it; the nearest key is %s", key, spell(append(m.path, nearest)))
}

// find returns the best match for a key. It tries the key as a full path, below "gpu",
// below "gpu.components", and as a chart value with or without the component's name in front.
func (t *trees) find(key string) match {
	parts := split(key)
	best := t.follow(nil, parts)
	try := func(prefix, rest []string) {
		m := t.follow(prefix, rest)
		m.written += len(parts) - len(rest)
		if m.betterThan(best) {
			best = m
		}
	}
	try([]string{"gpu"}, parts)
	try([]string{"gpu", "components"}, parts)
	for _, r := range t.Output.Releases {
		dotted := strings.Replace(key, r.Component+":", r.Component+".", 1)
		if component, rest, _ := strings.Cut(dotted, "."); component == r.Component && rest != "" {
			try(chartPath(r.Component), split(rest))
		}
	}
	for _, r := range t.Output.Releases {
		try(chartPath(r.Component), parts)
	}
	return best
}

// follow matches as many parts as it can below prefix. The dots in a key such as
// 1g.18gb need no escaping. A list is a single value, so an index ends the path.
func (t *trees) follow(prefix, parts []string) match {
	m := match{path: slices.Clone(prefix), rest: parts}
	for len(m.rest) > 0 {
		m.choices = t.keysAt(m.path)
		if r, below := t.release(m.path); r != nil {
			m.choices = append(m.choices, r.Upstream().Keys().Named(below)...)
		}
		n := len(m.rest)
		for n > 0 && !slices.Contains(m.choices, unindexed(m.rest[:n])) {
			n--
		}
		if n == 0 {
			break
		}
		m.path = append(m.path, unindexed(m.rest[:n]))
		m.written++
		m.rest = m.rest[n:]
		if t.final.Get(m.path...).Kind() == values.List && strings.HasSuffix(parts[len(parts)-len(m.rest)-1], "]") {
			m.rest = nil
		}
	}
	found := t.final.Get(m.path...)
	m.isLeaf = found.IsSet() && found.Kind() != values.Map
	return m
}

func unindexed(parts []string) string {
	key := strings.Join(parts, ".")
	if i := strings.LastIndexByte(key, '['); i > 0 && strings.HasSuffix(key, "]") && !strings.Contains(key[:i], "]") {
		return key[:i]
	}
	return key
}

// split splits a key at every dot, even an escaped one. follow rejoins the parts that form one key.
func split(key string) []string { return strings.Split(strings.ReplaceAll(key, `\.`, "."), ".") }

// spell formats a path in the syntax of --set.
func spell(path []string) string {
	escaped := make([]string, len(path))
	for i, key := range path {
		escaped[i] = strings.ReplaceAll(key, ".", `\.`)
	}
	return strings.Join(escaped, ".")
}
