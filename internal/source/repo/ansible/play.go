package ansible

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A player follows a root for one host.
type player struct {
	*run
	host *host
	// included and set are the variables of include_vars and of set_fact, which outlast their play.
	included, set *layer
	written       []written
	// repositories has the address of each that helm repo add has named.
	repositories map[string]*values.Value
	// read are the files that the task in hand has read.
	read []string
	own  repo.Script

	// asked are the variables that were read, and singledOut the hosts that a play treats unlike the rest of their groups.
	asked, singledOut map[string]bool
	// unseen is set once there are variables that cannot be read, and undefined counts the reads of an undefined one.
	unseen    bool
	undefined int
}

func isPlay(v *values.Value) bool { return v.Get("hosts") != nil || importedBy(v) != nil }

func importedBy(play *values.Value) *values.Value {
	return cmp.Or(play.Get("import_playbook"), play.Get("ansible.builtin.import_playbook"))
}

func (p *player) follow() {
	s := scope{player: p, playbookDir: filepath.Dir(p.Root)}
	tree := p.tasksIn(p.Root)
	isTask := func(v *values.Value) bool { return v.Get("include") == nil }
	role := roleOf(p.Repo, p.Root)
	switch {
	case slices.ContainsFunc(tree.Items(), isPlay) || role == "" && !slices.ContainsFunc(tree.Items(), isTask):
		s.playbook(p.Root)
	case p.host.name != "":
		return
	case role == "":
		s.dirs = []string{s.playbookDir}
		s.withInventory().taskFile(p.Root)
	default:
		if filepath.Base(filepath.Dir(role)) == "roles" {
			s.playbookDir = filepath.Dir(filepath.Dir(role))
		}
		s.dirs = []string{s.playbookDir}
		if main := entryFiles(p.Repo, filepath.Join(role, "tasks"), "main"); len(main) > 0 && main[0] != p.Root {
			s.gate = shut(diag.Pos{File: p.Root}, "nothing includes this file of tasks")
		}
		s.withInventory().enter(role, nil).taskFile(p.Root)
	}
}

var (
	installs = regexp.MustCompile(`(?m)chart_ref|^[\s-]*([\w.]+\.)?k8s:|helm.*\s(install|upgrade)\s`)
	hasHosts = regexp.MustCompile(`(?m)^[ -]{2,4}hosts:`)
)

// tasksIn returns the plays or the tasks of a file. One that does not parse ends the command only if something runs it.
func (p *player) tasksIn(file string) *values.Value {
	l := load(p.Repo, file)
	if l.err != nil && p.Mentions(file) && installs.MatchString(l.text) {
		if file != p.Root || hasHosts.MatchString(l.text) {
			p.Fail(l.err)
		}
		if problem, located := errors.AsType[*diag.InputError](l.err); located {
			chart, _ := helm.ChartIn(l.text)
			p.unread[problem.Pos] = site.Sighting{Chart: chart, Note: diag.Notef(problem.Pos, "%v", problem.Err)}
		}
	}
	if file != p.Root {
		p.Take(file)
	}
	return l.tree
}

// opening returns the scope within a file. A file that is open already is not followed again.
func (s scope) opening(file string) (scope, bool) {
	if len(s.open) >= input.MaxDepth {
		s.Fail(diag.Errorf(diag.Pos{File: file}, "this is over the limit of %d files that include one another in turn", input.MaxDepth))
		return s, false
	}
	isNew := !slices.Contains(s.open, file)
	s.open = append(slices.Clip(s.open), file)
	return s, isNew
}

func (s scope) playbook(file string) {
	s, isNew := s.opening(file)
	if !isNew {
		return
	}
	s.playbookDir = filepath.Dir(file)
	s.dirs = []string{s.playbookDir}
	for _, play := range s.tasksIn(file).Items() {
		imported := cmp.Or(importedBy(play), play.Get("include"))
		if imported == nil {
			s.play(play)
			continue
		}
		var files []string
		inner := s.with(taskVars, play.Get("vars"))
		s.meter(play.Pos(), func() { files = inner.find(inner.expand(imported), "") })
		inner.deferred = append(slices.Clip(s.deferred), play.Get("when"))
		for _, file := range files {
			inner.playbook(file)
		}
	}
}

func (s scope) play(play *values.Value) {
	applies := false
	s.meter(play.Pos(), func() {
		s.Spend(roleSteps)
		s, applies = s.selected(s.with(playVars, play.Get("vars")).expand(play.Get("hosts")))
		if applies {
			s = s.withInventory().withPlay(play)
		}
	})
	if !applies {
		return
	}
	for _, when := range s.deferred {
		s = s.when(when)
	}
	s.tasks(play.Get("pre_tasks"))
	for _, entry := range play.Get("roles").Items() {
		s.listedRole(entry)
	}
	s.tasks(play.Get("tasks"))
	s.tasks(play.Get("post_tasks"))
	s.unsure(play.Pos(), "notify").tasks(play.Get("handlers"))
}

// selected reports whether a play runs on the host. A play that selects no host of the inventory runs on an unlisted one.
func (s scope) selected(hosts *values.Value) (scope, bool) {
	pattern := hosts.Text()
	for _, item := range hosts.Items() {
		pattern += item.Text() + ","
	}
	s.Spend(len(s.inventory.hosts) / 4)
	matched := s.inventory.matching(pattern)
	for _, term := range terms(pattern) {
		s.singledOut[strings.TrimLeft(term, "!&")] = true
	}
	isLocal := len(matched) == 0 && slices.ContainsFunc(terms(pattern), func(term string) bool { return term == "localhost" || term == "127.0.0.1" })
	s.groups = s.host.groups
	s.first = len(matched) == 0 || matched[0] == s.host
	switch {
	case s.host.implicit:
		return s, isLocal
	case s.host.name != "":
		return s, slices.Contains(matched, s.host)
	}
	if len(terms(pattern)) == 1 && pattern != "all" {
		s.groups = terms(pattern)
	}
	return s, len(matched) == 0 && !isLocal
}

func (s scope) withPlay(play *values.Value) scope {
	s = s.with(playVars, play.Get("vars")).withModuleDefaults(play)
	for _, prompt := range play.Get("vars_prompt").Items() {
		s = s.with(playVars, unknownOf(values.NewMap(prompt.Pos(), values.F(prompt.Get("name").Text(), prompt))))
	}
	names := play.Get("vars_files")
	for _, name := range listOf(names) {
		s = s.with(playVars, s.now().variablesNamed(s.now().expand(name))...)
	}
	// The variables of each role that a play lists are seen by all its tasks.
	for _, entry := range play.Get("roles").Items() {
		if role := s.roleNamed(entry); role != "" {
			s = s.withRoleVariables(role, nil)
		}
	}
	return s
}

func listOf(v *values.Value) []*values.Value {
	if v.Kind() == values.List || !v.IsSet() {
		return v.Items()
	}
	return []*values.Value{v}
}

// variablesNamed returns the variables of a file, or of the first of several that exists. If it is not known which file is meant, they are unknown.
func (s scope) variablesNamed(names *values.Value) []*values.Value {
	for _, name := range listOf(names) {
		files := s.find(name, "vars")
		if partial.IsOpen(name) {
			s.unseen = true
			return []*values.Value{unknownOf(s.variablesIn(files)...)}
		}
		if len(files) > 0 {
			return s.variablesIn(entryFiles(s.Repo, filepath.Dir(files[0]), filepath.Base(files[0])))
		}
	}
	s.unseen = true
	return nil
}

// roleSteps is what finding the files of a role or a play counts against the budget.
const roleSteps = 200

func roleName(entry *values.Value) *values.Value {
	return cmp.Or(entry.Get("role"), entry.Get("name"), entry)
}

// unseenRole records a role that was not given, if it is named after one of NVIDIA's charts.
func (s scope) unseenRole(entry *values.Value) {
	name := roleName(entry)
	if chart, named := helm.ChartIn(name.Text()); named {
		s.sight(chart, name.Pos(), "the role %s was not given", name.Text())
	}
}

func (s scope) roleNamed(entry *values.Value) string {
	s.Spend(roleSteps)
	name := s.expand(roleName(entry))
	if name.Text() == "" || partial.IsOpen(name) {
		return ""
	}
	return findRole(s.Repo, name.Text(), s.playbookDir, s.role)
}

// withRoleVariables adds a role's defaults and vars. options are those of include_role.
func (s scope) withRoleVariables(role string, options *values.Value) scope {
	from := func(folder string) []*values.Value {
		name := cmp.Or(options.Get(folder+"_from").Text(), "main")
		return s.variablesIn(entryFiles(s.Repo, filepath.Join(role, folder), name))
	}
	return s.with(roleDefaults, from("defaults")...).with(roleVars, from("vars")...)
}

// enter runs the roles that a role depends on, and returns the scope of its own tasks.
func (s scope) enter(role string, options *values.Value) scope {
	s.role = role
	s.dirs = append(slices.Clip(s.dirs), role)
	for _, file := range entryFiles(s.Repo, filepath.Join(role, "meta"), "main") {
		inner, isNew := s.withRoleVariables(role, options).opening(file)
		for _, entry := range load(s.Repo, file).tree.Get("dependencies").Items() {
			if !isNew {
				break
			}
			if dependency := inner.listedRole(entry); dependency != "" {
				s = s.withRoleVariables(dependency, nil)
			}
		}
	}
	return s.withRoleVariables(role, options)
}

// listedRole runs a role that a play or another role lists, and returns its folder.
func (s scope) listedRole(entry *values.Value) (role string) {
	s.meter(entry.Pos(), func() {
		role = s.roleNamed(entry)
		if role == "" {
			s.with(taskVars, entry.Get("vars")).guarded(entry).unseenRole(entry)
		}
	})
	if role == "" {
		return ""
	}
	own := entry
	for _, keyword := range []string{"role", "name", "vars", "when", "tags", "become", "environment"} {
		own = own.Without(keyword)
	}
	s = s.with(parameters, own).with(taskVars, entry.Get("vars")).withModuleDefaults(entry)
	s.withRoleVariables(role, nil).guarded(entry).runRole(role, nil)
	return role
}

func (s scope) runRole(role string, options *values.Value) {
	tasks := filepath.Join(role, "tasks")
	if main := entryFiles(s.Repo, tasks, "main"); !slices.Contains(main, s.Root) {
		s.Take(main...)
	}
	s = s.enter(role, options)
	for _, file := range entryFiles(s.Repo, tasks, cmp.Or(options.Get("tasks_from").Text(), "main")) {
		s.taskFile(file)
	}
	for _, file := range entryFiles(s.Repo, filepath.Join(role, "handlers"), "main") {
		s.unsure(diag.Pos{File: file}, "notify").taskFile(file)
	}
}
