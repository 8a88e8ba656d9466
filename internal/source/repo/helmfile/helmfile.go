// Package helmfile reads helmfile's state files, in the order of its pkg/app/desired_state_file_loader.go and pkg/state.
package helmfile

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Reader deploys each helmfile that no other takes in, once for each of its environments.
var Reader = repo.Reader{Tool: "helmfile", Roots: roots, Read: read, Links: links}

const (
	defaultEnvironment = "default"
	maxEnvironments    = 100
)

// anyEnvironment is the name under which a helmfile is read to learn which environments it has.
var anyEnvironment = helm.UnknownText("the environment")

var (
	stateFileName = regexp.MustCompile(`\.ya?ml(\.gotmpl)?$`)
	topLevelKey   = regexp.MustCompile(`(?m)^([a-zA-Z]\w*):`)
	// outwardPath matches a path that leaves a directory, up to where a template or a pattern begins.
	outwardPath = regexp.MustCompile(`\.\./[\w./-]*`)
)

// stateKeys are the keys of a state file. helmfile refuses any other.
var stateKeys = strings.Fields(`apiVersions bases chart commonLabels defaultInherit environments helmBinary helmDefaults helmfiles hooks kubeContext
	kubeVersion kustomizeBinary lockFilePath missingFileHandler missingFileHandlerConfig namespace releases repositories templates values`)

func hasUsualName(path string) bool {
	name := filepath.Base(path)
	return (strings.Contains(name, "helmfile") || filepath.Base(filepath.Dir(path)) == "helmfile.d") && stateFileName.MatchString(name)
}

func links(r *repo.Repo, path string) repo.Links {
	if !hasUsualName(path) {
		return repo.Links{}
	}
	dir := filepath.Dir(path)
	found := repo.Links{Paths: []string{dir}}
	text, _ := r.Text(path) // Read reports why it cannot be read.
	for _, name := range outwardPath.FindAll(text, -1) {
		target := filepath.Join(dir, filepath.FromSlash(string(name)))
		if _, given := r.Path(target); !given {
			target = filepath.Dir(target)
		}
		found.Paths = append(found.Paths, target)
	}
	return found
}

func roots(r *repo.Repo) []string {
	return slices.DeleteFunc(slices.Clone(r.Files()), func(path string) bool {
		return !r.Relevant(path) || !stateFileName.MatchString(path) || !isState(r, path)
	})
}

// isState reports whether a file deploys something. One that is passed with --file may have any name, and is known by its keys.
func isState(r *repo.Repo, path string) bool {
	text, err := r.Text(path)
	var keys []string
	for _, m := range topLevelKey.FindAllSubmatch(text, -1) {
		keys = append(keys, string(m[1]))
	}
	deploys := slices.ContainsFunc(keys, func(key string) bool { return key == "releases" || key == "helmfiles" || key == "bases" })
	if hasUsualName(path) {
		return deploys || err != nil
	}
	hasOthers := slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(stateKeys, key) })
	isOtherTool := strings.HasPrefix(filepath.Base(path), "helmwave") || strings.HasPrefix(filepath.Base(path), "kustomization")
	return deploys && !hasOthers && !isOtherTool
}

func read(d *repo.Deployment) {
	first := load(d, defaultEnvironment)
	runs := []*run{first}
	names := first.declared
	if first.mayHaveOthers && !first.exhausted {
		probe := load(d, anyEnvironment)
		names = slices.Concat(names, probe.declared)
		if len(probe.found) > 0 && !slices.Contains(probe.found, defaultEnvironment) {
			runs = nil
			names = slices.DeleteFunc(names, func(name string) bool { return name == defaultEnvironment })
		}
		names = append(names, probe.found...)
	}
	for i := 0; i < len(names) && !slices.ContainsFunc(runs, func(r *run) bool { return r.exhausted }); i++ {
		if slices.ContainsFunc(runs, func(r *run) bool { return r.environment == names[i] }) {
			continue
		}
		if len(runs) > maxEnvironments {
			d.Fail(diag.Errorf(diag.Pos{File: d.Root}, "the helmfile is over the limit of %d environments", maxEnvironments))
			return
		}
		r := load(d, names[i])
		runs = append(runs, r)
		names = append(names, r.declared...)
	}
	first.dropUndeclared(runs)
	// Where only the default environment has anything of NVIDIA's, there is no cluster to tell it from.
	others := slices.ContainsFunc(runs, func(r *run) bool { return r != first && len(r.releases)+len(r.unread) > 0 })
	for _, r := range runs {
		r.deploy(others)
	}
}

// dropUndeclared drops the releases of a default environment that is not declared. It keeps them
// if one of them has a line that no other environment uses, since that was written for the default.
func (r *run) dropUndeclared(runs []*run) {
	isUndeclared := func(rel *release) bool { return rel.undeclared }
	if !slices.ContainsFunc(r.releases, isUndeclared) {
		return
	}
	own := map[diag.Pos]bool{}
	for _, rel := range r.releases {
		if rel.undeclared && !rel.enabled.IsPlaceholder() {
			maps.Copy(own, rel.lines())
		}
	}
	for _, other := range runs {
		for _, rel := range other.releases {
			if other != r && len(own) > 0 {
				lines := rel.lines()
				maps.DeleteFunc(own, func(pos diag.Pos, _ bool) bool { return lines[pos] })
			}
		}
	}
	if len(own) == 0 {
		r.releases = slices.DeleteFunc(r.releases, isUndeclared)
	}
}

// deploy records what a run found. An environment is one cluster, unless its releases name several contexts.
func (r *run) deploy(amongOthers bool) {
	var contexts []string
	for _, rel := range r.releases {
		if context := rel.context(); context != "" && !slices.Contains(contexts, context) {
			contexts = append(contexts, context)
		}
	}
	cluster := func(context string) *repo.Deployment {
		var parts []string
		if amongOthers {
			parts = append(parts, r.environment)
		}
		if len(contexts) == 1 && !amongOthers {
			parts = contexts
		} else if len(contexts) > 1 && context != "" {
			parts = append(parts, context)
		}
		if len(parts) == 0 {
			return r.d
		}
		return r.d.To(strings.Join(parts, "/"))
	}
	for _, rel := range r.releases {
		rel.deploy(cluster(rel.context()))
	}
	r.d.Fail(r.failure)
	// helmfile always has a default environment, in which a file that was written for the others may well fail.
	if amongOthers && r.environment == defaultEnvironment && !slices.Contains(r.declared, defaultEnvironment) && !r.exhausted {
		return
	}
	for _, why := range r.unread {
		cluster("").Unread("", why.Pos, "%s", why.Message)
	}
}
