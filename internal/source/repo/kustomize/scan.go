package kustomize

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// scan plans all the YAML below a directory, as fluxcd/pkg's kustomize/kustomize_generator.go does.
func (c *cursor) scan(dir string, pos diag.Pos, rules []ignoreRule) {
	for _, path := range c.repo.List(dir) {
		file, hasKustomization := File(c.repo, path)
		switch extension := filepath.Ext(path); {
		case hasKustomization:
			if !ignores(rules, file) {
				c.base(path, pos)
			}
		case c.repo.IsDir(path):
			// A chart's files are no objects, so something must keep them from Flux.
			if !c.repo.IsFile(filepath.Join(path, "Chart.yaml")) {
				c.scan(path, pos, slices.Concat(rules, c.rulesIn(path)))
			}
		case (extension == ".yaml" || extension == ".yml") && !ignores(rules, path):
			c.file(path)
		}
	}
}

// An ignoreRule is a line of a .sourceignore, which has the format of a .gitignore.
type ignoreRule struct {
	dir     string
	pattern *regexp.Regexp
	keeps   bool
}

// rulesAbove returns the rules of a directory and of those above it.
func (c *cursor) rulesAbove(dir string) []ignoreRule {
	if parent, given := c.repo.Path(filepath.Join(dir, "..")); given && parent != dir {
		return slices.Concat(c.rulesAbove(parent), c.rulesIn(dir))
	}
	return c.rulesIn(dir)
}

var wildcards = strings.NewReplacer(`\*\*/`, `(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`, `\[`, `[`, `\]`, `]`)

func (c *cursor) rulesIn(dir string) []ignoreRule {
	text, _ := c.repo.Text(filepath.Join(dir, ".sourceignore")) // Most directories have none.
	var rules []ignoreRule
	for line := range strings.Lines(string(text)) {
		line, keeps := strings.CutPrefix(strings.TrimSpace(line), "!")
		if line == "" || line[0] == '#' {
			continue
		}
		line = strings.TrimSuffix(line, "/")
		start := "^"
		if !strings.Contains(line, "/") {
			start = "(^|/)"
		}
		if pattern, err := regexp.Compile(start + wildcards.Replace(regexp.QuoteMeta(strings.TrimPrefix(line, "/"))) + "(/|$)"); err == nil {
			rules = append(rules, ignoreRule{dir, pattern, keeps})
		}
	}
	return rules
}

func ignores(rules []ignoreRule, path string) bool {
	for _, rule := range slices.Backward(rules) {
		if below, _ := filepath.Rel(rule.dir, path); rule.pattern.MatchString(filepath.ToSlash(below)) {
			return !rule.keeps
		}
	}
	return false
}
