package explain

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A match is how far a key leads into a cluster's values.
type match struct {
	// path is the part that was found, of which the user wrote that many keys.
	path    []string
	written int
	// rest is the part that was not, and choices could have stood in its place.
	rest, choices []string
	// isLeaf is set where the path has a value that is no map.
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

// isTypo reports whether it missed by a typo of the hand.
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

// find reads a key as a whole path, as one below "gpu" or its components, and as
// one of a chart's values, with or without the component's name before it.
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
		if component, rest, _ := strings.Cut(strings.Replace(key, r.Component+":", r.Component+".", 1), "."); component == r.Component && rest != "" {
			try(chartPath(r.Component), split(rest))
		}
	}
	for _, r := range t.Output.Releases {
		try(chartPath(r.Component), parts)
	}
	return best
}

// follow takes as many parts as it can. A key such as 1g.18gb has dots of its
// own, which need no escape. A list is one value, so an index ends the path.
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
		m.written = m.written + 1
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

// split cuts a key at its dots. Escaped ones are joined again by follow.
func split(key string) []string { return strings.Split(strings.ReplaceAll(key, `\.`, "."), ".") }

// spell writes a path as --set takes it.
func spell(path []string) string {
	escaped := make([]string, len(path))
	for i, key := range path {
		escaped[i] = strings.ReplaceAll(key, ".", `\.`)
	}
	return strings.Join(escaped, ".")
}
