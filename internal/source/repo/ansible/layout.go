package ansible

import (
	"bytes"
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func isYAML(path string) bool { return filepath.Ext(path) == ".yml" || filepath.Ext(path) == ".yaml" }

var (
	startsAsList = regexp.MustCompile(`^(\s*(#.*|---.*)\n)*\s*-\s+(#.*\s+)?[\w.]+:`)
	ansibleWord  = regexp.MustCompile(`(?m)^[\s-]*(hosts|roles|block|when|register|([\w.]+\.)?(helm|k8s|shell|command|template|copy|include|(include|import)_\w+)):`)
	ansiblePath  = regexp.MustCompile(`(^|/)(roles|tasks|defaults|vars|group_vars|host_vars|inventor(y|ies)|playbooks|ansible)/|\.j2$`)
	word         = regexp.MustCompile(`[\w.-]+`)
)

// tasksText returns the text of a playbook or a file of tasks, and nil for any other file.
func tasksText(r *repo.Repo, path string) []byte {
	if !isYAML(path) {
		return nil
	}
	text, _ := r.Text(path) // Whatever needs the file reports why it cannot be read.
	if !startsAsList.Match(text) || !ansibleWord.Match(text) {
		return nil
	}
	return text
}

func roots(r *repo.Repo) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(leads(r, namesOf))), func(path string) bool { return isForTests(r, path) || isInDeadEnd(r, path) })
}

var leavesRole = regexp.MustCompile(`(include|import)_role|dependencies:\s*(-|\[\s*[^\s\]])|(include|_tasks|file):.*(/|\{\{)`)

type deadEndKey string

// isInDeadEnd reports whether a file is in a role that deploys nothing, and runs no task from elsewhere.
func isInDeadEnd(r *repo.Repo, path string) bool {
	role := roleOf(r, path)
	return role != "" && repo.Memo(r, deadEndKey(role), func() bool {
		return !slices.ContainsFunc(r.Below(role), func(file string) bool {
			return isYAML(file) && (bearingOf(r, file) != inert || leavesRole.MatchString(textOf(r, file)))
		})
	})
}

type (
	leadsKey struct{}
	indexKey struct{}
)

// leads returns the playbooks and the files of tasks that name, in one step or several, a file or a role that is about NVIDIA's components.
func leads(r *repo.Repo, namesOf func(r *repo.Repo, path string, isTasks bool) []string) map[string]bool {
	queue := slices.DeleteFunc(slices.Clone(r.Files()), func(path string) bool { return !r.Mentions(path) })
	inUse := func(path string) bool {
		return ansiblePath.MatchString(filepath.ToSlash(path)) || filepath.Base(path) == "ansible.cfg" || r.Mentions(path) && tasksText(r, path) != nil
	}
	if len(queue) == 0 || !slices.ContainsFunc(r.Files(), inUse) {
		return nil
	}
	index := repo.Memo(r, indexKey{}, func() taskIndex { return indexTasks(r) })
	reached := map[string]bool{}
	asked := map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		if reached[path] {
			continue
		}
		reached[path] = true
		for _, name := range namesOf(r, path, index.isTasks[path]) {
			if !asked[name] {
				queue = append(queue, index.namers[name]...)
			}
			asked[name] = true
		}
		if role := roleOf(r, path); role != "" {
			queue = append(queue, entryFiles(r, filepath.Join(role, "tasks"), "main")...)
		}
	}
	maps.DeleteFunc(reached, func(path string, _ bool) bool { return !index.isTasks[path] })
	return reached
}

// A bearing says what a file of plays or tasks may have to do with NVIDIA's components.
type bearing uint8

const (
	// An inert file can only set variables, and include others.
	inert bearing = iota
	// A generic file deploys something, which its caller may choose.
	generic
	// A related file leads to one of the components, or is in a role that does.
	related
)

var deploysSomething = regexp.MustCompile(`(?i)helm|kubectl|\boc\b|\bk8s:|manifest`)

type bearingKey string

func bearingOf(r *repo.Repo, path string) bearing {
	return repo.Memo(r, bearingKey(path), func() bearing { return bearingOfAll(r, cmp.Or(roleOf(r, path), path)) })
}

type groupKey string

// bearingOfAll returns the bearing of a role, or of a file that is in none.
func bearingOfAll(r *repo.Repo, path string) bearing {
	return repo.Memo(r, groupKey(path), func() bearing {
		files := append(r.Below(path), path)
		plain := repo.Memo(r, leadsKey{}, func() map[string]bool { return leads(r, ownNamesOf) })
		switch {
		case slices.ContainsFunc(files, func(file string) bool { return plain[file] || r.Mentions(file) }):
			return related
		case slices.ContainsFunc(files, func(file string) bool { return isYAML(file) && deploysSomething.MatchString(textOf(r, file)) }):
			return generic
		}
		return inert
	})
}

type textKey string

func textOf(r *repo.Repo, path string) string {
	return repo.Memo(r, textKey(path), func() string {
		text, _ := r.Text(path) // Whatever needs the file reports why it cannot be read.
		return string(text)
	})
}

// A taskIndex has the playbooks and the files of tasks, and for each word those that have it.
type taskIndex struct {
	namers  map[string][]string
	isTasks map[string]bool
}

func indexTasks(r *repo.Repo) taskIndex {
	namers := map[string][]string{}
	isTasks := map[string]bool{}
	for _, path := range r.Files() {
		text := tasksText(r, path)
		isTasks[path] = text != nil
		if filepath.Base(filepath.Dir(path)) == "meta" {
			text, _ = r.Text(path)
		}
		for _, w := range word.FindAll(text, -1) {
			// A module or a role may have the name of its collection before its own.
			for _, name := range []string{string(w), string(w[bytes.LastIndexByte(w, '.')+1:])} {
				if files := namers[name]; len(files) == 0 || files[len(files)-1] != path {
					namers[name] = append(files, path)
				}
			}
		}
	}
	return taskIndex{namers, isTasks}
}

// namesOf returns the words by which a task may come to use a file. Any task that runs Helm may use a file of variables.
func namesOf(r *repo.Repo, path string, isTasks bool) []string {
	var names []string
	if !strings.HasPrefix(filepath.Base(path), "main.") {
		names = append(names, filepath.Base(path))
	}
	role := roleOf(r, path)
	if role != "" {
		return append(names, filepath.Base(role))
	}
	if !isTasks {
		return append(names, "helm", "with_fileglob")
	}
	return append(names, filepath.Base(filepath.Dir(path)))
}

// ownNamesOf is namesOf, less the words that only suggest that a task may use the file.
func ownNamesOf(r *repo.Repo, path string, isTasks bool) []string {
	name := filepath.Base(path)
	if roleOf(r, path) != "" || isTasks && strings.HasPrefix(name, "main.") {
		return namesOf(r, path, isTasks)
	}
	return []string{name}
}

func isForTests(r *repo.Repo, path string) bool {
	dir := filepath.Dir(path)
	inMolecule := filepath.Base(filepath.Dir(dir)) == "molecule"
	return inMolecule || filepath.Base(dir) == "handlers" || filepath.Base(dir) == "tests" && isRole(r, filepath.Dir(dir))
}

func isRole(r *repo.Repo, dir string) bool {
	return len(entryFiles(r, filepath.Join(dir, "tasks"), "main")) > 0 || filepath.Base(filepath.Dir(dir)) == "roles" && r.IsDir(dir)
}

// above returns a directory and those above it, as far as they were given.
func above(r *repo.Repo, dir string) []string {
	dirs := []string{dir}
	for next := filepath.Dir(dir); r.IsDir(next) && !slices.Contains(dirs, next); next = filepath.Dir(next) {
		dirs = append(dirs, next)
	}
	return dirs
}

// roleOf returns the folder of the role that a file is a part of, or "".
func roleOf(r *repo.Repo, path string) string {
	parts := []string{"tasks", "defaults", "vars", "templates", "files", "meta", "handlers"}
	for _, dir := range above(r, filepath.Dir(path)) {
		if slices.Contains(parts, filepath.Base(dir)) && isRole(r, filepath.Dir(dir)) {
			return filepath.Dir(dir)
		}
	}
	return ""
}

// entryFiles returns the file of a name, with any of Ansible's extensions, or the files in the directory of that name.
func entryFiles(r *repo.Repo, dir, name string) []string {
	extensions := []string{"", ".yml", ".yaml", ".json"}
	for _, extension := range extensions {
		path, _ := r.Path(filepath.Join(dir, name+extension))
		if r.IsFile(path) {
			return []string{path}
		}
		if r.IsDir(path) {
			return slices.DeleteFunc(r.Below(path), func(file string) bool {
				return !slices.Contains(extensions, filepath.Ext(file)) || strings.HasPrefix(filepath.Base(file), ".")
			})
		}
	}
	return nil
}

var hashMerge = regexp.MustCompile(`(?m)^hash_behaviour\s*=\s*merge`)

// mergesMaps reads the ansible.cfg that is nearest to a playbook.
func mergesMaps(r *repo.Repo, playbook string) bool {
	for _, dir := range above(r, filepath.Dir(playbook)) {
		if text, err := r.Text(filepath.Join(dir, "ansible.cfg")); err == nil {
			return hashMerge.Match(text)
		}
	}
	return false
}

type rolesKey struct{}

// findRole returns the folder of a role, or "". Past the places in which Ansible always looks, it takes the nearest role of that name.
func findRole(r *repo.Repo, name, playbookDir, caller string) string {
	for _, dir := range []string{filepath.Join(playbookDir, "roles"), filepath.Dir(caller), playbookDir, "."} {
		path, given := r.Path(filepath.Join(dir, name))
		if given && (isRole(r, path) || r.IsDir(filepath.Join(path, "tasks")) || r.IsDir(filepath.Join(path, "meta"))) {
			return path
		}
	}
	byName := repo.Memo(r, rolesKey{}, func() map[string][]string {
		roles := map[string][]string{}
		for _, path := range r.Files() {
			role := filepath.Dir(filepath.Dir(path))
			if filepath.Base(filepath.Dir(path)) == "tasks" && !slices.Contains(roles[filepath.Base(role)], role) {
				roles[filepath.Base(role)] = append(roles[filepath.Base(role)], role)
			}
		}
		return roles
	})
	found := slices.Concat(byName[filepath.Base(name)], byName[name[strings.LastIndexByte(name, '.')+1:]])
	for _, dir := range above(r, playbookDir) {
		if i := slices.IndexFunc(found, func(role string) bool { return slices.Contains(above(r, role), dir) }); i >= 0 {
			return found[i]
		}
	}
	return ""
}

type loadKey string

// A loaded file is a playbook, a file of tasks or a file of variables.
type loaded struct {
	tree *values.Value
	text string
	// starts has the offset of each line.
	starts []int
	err    error
}

func load(r *repo.Repo, path string) loaded {
	return repo.Memo(r, loadKey(path), func() loaded {
		text, err := r.Text(path)
		if err != nil {
			return loaded{err: err}
		}
		l := loaded{text: string(text)}
		l.starts = []int{0}
		for line := range strings.Lines(l.text) {
			l.starts = append(l.starts, l.starts[len(l.starts)-1]+len(line))
		}
		l.tree, l.err = values.ParseYAML(diag.Pos{File: path, Line: 1, Column: 1}, text)
		secret.Learn(l.tree)
		return l
	})
}

// withLines returns a string of a loaded file with the line of each word, which YAML does not keep where it folds lines.
func withLines(r *repo.Repo, v *values.Value) *values.Value {
	pos := v.Pos()
	l := load(r, pos.File)
	if pos.Line < 1 || pos.Line >= len(l.starts) || !strings.ContainsAny(v.Text(), " \n") {
		return v
	}
	source := l.text[min(l.starts[pos.Line-1]+max(pos.Column, 1)-1, len(l.text)):]
	if strings.HasPrefix(source, "|") || strings.HasPrefix(source, ">") {
		source = l.text[l.starts[pos.Line]:]
		pos = diag.Pos{File: pos.File, Line: pos.Line + 1, Column: 1}
	}
	return values.Written(pos, source, v.Text())
}
