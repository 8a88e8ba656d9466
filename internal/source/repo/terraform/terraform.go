// Package terraform reads the helm_release resources of Terraform and OpenTofu, in the order of getValues in their Helm provider.
//
// HashiCorp's library parses, and cty supplies types, operators and functions. This package walks the expressions
// itself, so that each value keeps its line, an unknown value stays local, and the work is limited.
package terraform

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Reader reads each folder of .tf files that no module block calls.
var Reader = repo.Reader{Tool: "Terraform", Roots: roots, Read: read, Links: links}

// The limits of one resource and of one root. Objects in files that do not lead to NVIDIA's components have their own, and are skipped beyond them.
// So are the releases and modules that do not name one of the components.
const (
	maxResourceSteps  = 100_000
	maxRootSteps      = 500_000
	maxUnrelatedSteps = 5_000
)

// roots returns the first file of each module.
func roots(r *repo.Repo) []string {
	var found []string
	seen := map[string]bool{}
	for _, path := range r.Files() {
		dir := filepath.Dir(path)
		if !isSource(path) || seen[dir] {
			continue
		}
		seen[dir] = true
		isRelevant := func(path string) bool { return r.Relevant(path) && (isSource(path) || isVarFile(path)) }
		if files := sourcesIn(r, dir); len(files) > 0 && slices.ContainsFunc(r.List(dir), isRelevant) {
			found = append(found, files[0])
		}
	}
	return found
}

// quotedPath matches a relative path in quotes, as far as it is written out.
var quotedPath = regexp.MustCompile(`"(?:\$\{path\.\w+\}/|\./)?([\w.][\w./-]*)["$\\]`)

func links(r *repo.Repo, path string) repo.Links {
	var found repo.Links
	if !isSource(path) {
		return found
	}
	text, _ := r.Text(path) // Whatever needs the file reports why it cannot be read.
	for line := range strings.Lines(string(text)) {
		if !strings.Contains(line, "file") && !strings.Contains(line, "./") && !strings.Contains(line, "path.") && !strings.Contains(line, "chart") {
			continue
		}
		for _, match := range quotedPath.FindAllStringSubmatch(line, -1) {
			found.Paths = append(found.Paths, filepath.Join(filepath.Dir(path), match[1]))
		}
	}
	return found
}

// A run evaluates one root with one set of variables.
type run struct {
	*repo.Deployment
	dir string
	// budget is that of the resource in hand, total that of the root, unrelated that of its unrelated objects, and others that of its other releases and modules.
	budget, total, unrelated, others *partial.Budget
	failed                           bool
	// err is why the resource in hand cannot be read: a limit, or a file that does not parse.
	err error
	// read are the files that functions have read for the resource in hand.
	read []string
	// defaults are the root's variables whose defaults were read for it, and switches those that turn off one of NVIDIA's charts.
	defaults, switches []string
	// open are the root's variables that count as unknown, in spite of their defaults.
	open []string
	// sets are the lists that are sets.
	sets map[*values.Value]bool

	outcome
}

// An outcome is what a run found.
type outcome struct {
	// scripts and objects are by the alias of their provider.
	scripts map[string]*repo.Script
	objects map[string][]*values.Value
	// remarks record what is unread, unused or refused.
	remarks []remark
}

type remark struct {
	note   diag.Note
	record func(d *repo.Deployment)
}

func read(d *repo.Deployment) {
	dir := filepath.Dir(d.Root)
	failed := false
	evaluate := func(files, open []string) *run {
		r := &run{Deployment: d, dir: dir, open: open, sets: map[*values.Value]bool{}}
		r.scripts = map[string]*repo.Script{}
		r.objects = map[string][]*values.Value{}
		r.total = &partial.Budget{Steps: maxRootSteps}
		r.others = &partial.Budget{Steps: maxRootSteps}
		r.unrelated = &partial.Budget{Steps: maxResourceSteps}
		if !failed {
			r.rootModule(files).deploy()
		}
		failed = failed || r.failed
		return r
	}
	// A root whose only releases are off by default exists to have them turned on.
	deploy := func(files []string) *outcome {
		r := evaluate(files, nil)
		if len(r.scripts) == 0 && len(r.switches) > 0 {
			if on := evaluate(files, r.switches); len(on.scripts) > 0 {
				return &on.outcome
			}
		}
		return &r.outcome
	}
	automatic, environments := varFiles(d.Repo, dir)
	environments = append(environments, unitsOf(d.Repo, dir)...)
	base := deploy(automatic)
	made := map[diag.Note]bool{}
	name := filepath.ToSlash(dir)
	if name == "." {
		name = "terraform"
	}
	// Without a file of its own, the root is run with its bare defaults only if an environment leaves them as they are.
	usesBase := len(environments) == 0 || slices.ContainsFunc(automatic, func(path string) bool { return strings.HasPrefix(filepath.Base(path), "terraform.") })
	for _, path := range environments {
		found := deploy(append(slices.Clip(automatic), path))
		if found.repeats(base) {
			usesBase = true
			continue
		}
		found.record(d.To(clusterOf(name, dir, path)), made)
	}
	// A root that only applies objects may serve the cluster of another.
	if len(base.scripts) > 0 || len(environments) > 0 {
		d = d.To(name)
	}
	if usesBase {
		base.record(d, made)
	}
}

func clusterOf(root, dir, environment string) string {
	if isUnit(environment) {
		return filepath.ToSlash(filepath.Dir(environment))
	}
	below, _ := filepath.Rel(dir, environment)
	return fmt.Sprintf("%s (%s)", root, filepath.ToSlash(below))
}

func (o *outcome) repeats(other *outcome) bool {
	return maps.EqualFunc(o.scripts, other.scripts, (*repo.Script).Repeats) &&
		maps.EqualFunc(o.objects, other.objects, func(a, b []*values.Value) bool { return slices.EqualFunc(a, b, values.Equal) }) &&
		slices.EqualFunc(o.remarks, other.remarks, func(a, b remark) bool { return a.note == b.note })
}

// record leaves out the remarks that an earlier environment has made.
func (o *outcome) record(d *repo.Deployment, made map[diag.Note]bool) {
	for _, r := range o.remarks {
		if !made[r.note] {
			r.record(d)
		}
	}
	for _, r := range o.remarks {
		made[r.note] = true
	}
	if len(o.scripts) == 0 {
		o.scripts[""] = &repo.Script{}
	}
	for _, alias := range slices.Sorted(maps.Keys(o.scripts)) {
		script := o.scripts[alias]
		// Each provider has its own aliases, so an object whose alias no release has may be for any of them.
		for _, other := range slices.Sorted(maps.Keys(o.objects)) {
			if other == alias || o.scripts[other] == nil {
				for _, object := range o.objects[other] {
					script.Apply(object, partial.Unknown(object.Pos(), "another resource"))
				}
			}
		}
		to := d
		if alias != "" && len(o.scripts) > 1 {
			to = d.To(fmt.Sprintf("%s (helm.%s)", d.Cluster, alias))
		}
		to.Run(script)
	}
}

// meter evaluates a part of a block within a budget of its own, which counts against total. It returns why the block could not be read.
func (r *run) meter(total *partial.Budget, steps int, evaluate func()) error {
	r.budget = &partial.Budget{Steps: steps}
	r.err = nil
	r.read = nil
	r.defaults = nil
	if total.Spend(1) == nil {
		evaluate()
	}
	return cmp.Or(total.Spend(r.budget.Spent()), r.err)
}

func (r *run) fail(pos diag.Pos, err error) {
	r.failed = true
	r.Fail(located(pos, err))
}

// located gives a position to an error that has none.
func located(pos diag.Pos, err error) error {
	if _, has := errors.AsType[*diag.InputError](err); has {
		return err
	}
	return &diag.InputError{Pos: pos, Err: err}
}
