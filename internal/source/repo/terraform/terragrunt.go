package terraform

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// isUnit reports whether a file is one by which Terragrunt runs a root. Its inputs are weaker than any file of variables.
func isUnit(path string) bool { return filepath.Base(path) == "terragrunt.hcl" }

// sourceTail matches the part of a unit's source that is written out: all of it, or what follows a function or a repository.
var sourceTail = regexp.MustCompile(`(?m)^\s*source\s*=\s*"(?:.*\}|.*\.git//)?([^"?$]*)[^"]*"`)

type unitsKey struct{}

// unitsOf returns the units that run the module in dir.
func unitsOf(r *repo.Repo, dir string) []string {
	return repo.Memo(r, unitsKey{}, func() map[string][]string {
		units := map[string][]string{}
		for _, path := range slices.DeleteFunc(slices.Clone(r.Files()), func(path string) bool { return !isUnit(path) }) {
			module := filepath.Dir(path)
			if match := sourceTail.FindStringSubmatch(parseFile(r, path).text); match != nil {
				var given bool
				module, given = r.Path(filepath.Join(module, match[1]))
				if !given {
					module, _ = r.FromTop(path, strings.TrimLeft(match[1], "./"))
				}
			}
			units[module] = append(units[module], path)
		}
		return units
	})[dir]
}

// inputOf returns what a unit gives a variable, or nil. What another .hcl file near it may give by an include is unknown.
func (r *run) inputOf(unit, name string) *values.Value {
	f := parseFile(r.Repo, unit)
	if f.err != nil {
		return r.unknownIn(unit)
	}
	c := newConfig(nil)
	c.add(unit, f)
	// A unit's functions read files from its own folder.
	outer := r.dir
	r.dir = filepath.Dir(unit)
	defer func() { r.dir = outer }()
	inputs := scope{module: &module{run: r, config: c, memo: map[string]evaluated{}}}.attribute(f.body, "inputs")
	if v := r.item(inputs, values.NewString(inputs.Pos(), name)); v != nil {
		return v
	}
	i := slices.IndexFunc(c.blocks, func(block *hclsyntax.Block) bool { return block.Type == "include" })
	if i >= 0 && namedElsewhere(r.Repo, unit)[name] {
		return partial.Unknown(posOf(c.blocks[i].TypeRange), "var."+name)
	}
	return nil
}

var assignedName = regexp.MustCompile(`(?m)([\w-]+)"?\s*[=:]`)

type namesKey string

// namedElsewhere returns the names that are assigned in the .hcl files that a unit may include: all but the units beside it.
func namedElsewhere(r *repo.Repo, unit string) map[string]bool {
	return repo.Memo(r, namesKey(unit), func() map[string]bool {
		names := map[string]bool{}
		for _, path := range r.Files() {
			below, _ := filepath.Rel(filepath.Dir(path), unit)
			if filepath.Ext(path) != ".hcl" || path == unit || strings.HasPrefix(filepath.Base(path), ".") || isUnit(path) && !filepath.IsLocal(below) {
				continue
			}
			for _, match := range assignedName.FindAllStringSubmatch(parseFile(r, path).text, -1) {
				names[match[1]] = true
			}
		}
		return names
	})
}
