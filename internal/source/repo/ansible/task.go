package ansible

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A task is a call of a module, whose name lacks that of its collection.
type task struct {
	tree   *values.Value
	module string
	// args is a map of templates. Free text is under "free_form".
	args *values.Value
}

var (
	collection = regexp.MustCompile(`^(ansible\.(builtin|legacy|posix)|kubernetes\.core|community\.(kubernetes|okd)|redhat\.openshift)\.`)
	modules    = strings.Fields(`helm helm_repository k8s command shell template copy get_url lineinfile blockinfile replace set_fact include_vars
		include include_tasks import_tasks include_role import_role`)
	assignment = regexp.MustCompile(`(\w+)=("[^"]*"|'[^']*'|(?:\{\{.*?\}\}|\S)+)`)
)

func taskOf(tree *values.Value) task {
	for _, f := range tree.Fields() {
		module := collection.ReplaceAllString(f.Key, "")
		if !slices.Contains(modules, module) {
			continue
		}
		args := f.Value
		if args.IsScalar() {
			args = freeForm(args, module)
		}
		return task{tree, module, values.Merge(tree.Get("args"), args)}
	}
	return task{tree: tree}
}

func freeForm(text *values.Value, module string) *values.Value {
	var fields []values.Field
	rest := text
	if module != "command" && module != "shell" {
		for _, match := range assignment.FindAllStringSubmatch(text.Text(), -1) {
			fields = append(fields, values.F(match[1], values.NewString(text.Pos(), strings.Trim(match[2], `"'`))))
		}
		if len(fields) > 0 {
			rest = values.NewString(text.Pos(), strings.TrimSpace(assignment.ReplaceAllString(text.Text(), "")))
		}
	}
	if rest.Text() != "" {
		fields = append(fields, values.F("free_form", rest))
	}
	return values.NewMap(text.Pos(), fields...)
}

// arg evaluates the first of an argument's names that the task has, or else module_defaults. It returns nil if there is none.
func (s scope) arg(t task, names ...string) *values.Value {
	group := "group/" + strings.TrimSuffix(t.module, "_repository")
	for _, args := range []*values.Value{t.args, s.moduleDefaults.Get(t.module), s.moduleDefaults.Get(group)} {
		for _, name := range names {
			if v := s.expand(args.Get(name)); v.IsSet() && v.Text() != omitted {
				return v
			}
		}
	}
	return nil
}

// withModuleDefaults adds those of a play, a role, a block or a task. Each replaces all the earlier ones of its module or group.
func (s scope) withModuleDefaults(tree *values.Value) scope {
	for _, defaults := range listOf(tree.Get("module_defaults")) {
		for _, f := range defaults.Fields() {
			group, name := path.Split(f.Key)
			s.moduleDefaults = s.moduleDefaults.With([]string{group + collection.ReplaceAllString(name, "")}, f.Value)
		}
	}
	return s
}

// now returns the scope with the facts that are set so far. Later ones do not change it.
func (s scope) now() scope {
	s.layers[includedVars] = s.included
	s.layers[facts] = s.set
	return s
}

func (s scope) taskFile(file string) {
	if s, isNew := s.opening(file); isNew {
		s.dirs = slices.Compact(append(slices.Clone(s.dirs), filepath.Dir(file)))
		s.tasks(s.tasksIn(file))
	}
}

func (s scope) tasks(list *values.Value) {
	for _, tree := range list.Items() {
		if !s.meter(tree.Pos(), func() { s.Spend(taskSteps) }) {
			return
		}
		inner := s.now().with(taskVars, tree.Get("vars")).withModuleDefaults(tree)
		if tree.Get("block") == nil {
			inner.perform(taskOf(tree))
			continue
		}
		inner = inner.guarded(tree)
		inner.tasks(tree.Get("block"))
		inner.unsure(tree.Pos(), "rescue").tasks(tree.Get("rescue"))
		inner.tasks(tree.Get("always"))
	}
}

func (s scope) perform(t task) {
	module := t.module
	isVariablesOrInclude := module == "set_fact" || strings.HasPrefix(module, "include") || strings.HasPrefix(module, "import")
	if !isVariablesOrInclude && bearingOf(s.Repo, t.tree.Pos().File) == inert {
		module = ""
	}
	switch module {
	case "include", "include_tasks", "include_role":
		s.with(parameters, t.tree.Get("vars")).include(t)
	case "import_tasks", "import_role":
		s.include(t)
	case "set_fact":
		s.setFact(t)
	case "include_vars":
		s.act(t, scope.includeVars)
	case "helm":
		s.act(t, scope.helmModule)
	case "helm_repository":
		s.act(t, scope.repositoryModule)
	case "k8s":
		s.act(t, scope.k8sModule)
	case "command", "shell":
		s.act(t, scope.command)
	case "template", "copy":
		s.act(t, scope.copyFile)
	case "get_url", "lineinfile", "blockinfile", "replace":
		s.act(t, scope.editFile)
	}
	if name := t.tree.Get("register"); name != nil {
		s.set = &layer{names: unknownOf(values.NewMap(name.Pos(), values.F(name.Text(), name))), below: s.set}
	}
}

func (s scope) act(t task, do func(scope, task)) {
	var items []scope
	s.meter(t.tree.Pos(), func() { items = s.iterations(t) })
	s.failIfLimited(t)
	for _, item := range items {
		s.read = nil
		if !s.meter(t.tree.Pos(), func() { do(item, t) }) {
			return
		}
		s.failIfLimited(t)
	}
}

// iterations returns a scope for each item of a task's loop, with the task's conditions. An unknown loop has one unknown item.
func (s scope) iterations(t task) []scope {
	loop := loopOf(t)
	if loop == nil {
		return []scope{s.guarded(t.tree)}
	}
	name := cmp.Or(t.tree.Get("loop_control", "loop_var").Text(), "item")
	items := s.itemsOf(loop.Key, s.expand(loop.Value))
	if items.Kind() != values.List {
		unknown := cmp.Or(partial.FirstUnknown(items), partial.Unknown(loop.Pos, name))
		return []scope{s.bind(name, unknown).unsure(loop.Pos, name).guarded(t.tree)}
	}
	var found []scope
	for i, item := range items.Items() {
		if s.Spend(iterationSteps) {
			index := t.tree.Get("loop_control", "index_var").Text()
			found = append(found, s.bind(name, item).bind(index, values.NewInt(item.Pos(), i)).guarded(t.tree))
		}
	}
	return found
}

// What a task, an item of a loop and the search for a file count against the budget.
const (
	taskSteps      = 10
	iterationSteps = 10
	searchSteps    = 5
)

func loopOf(t task) *values.Field {
	for _, f := range t.tree.Fields() {
		if f.Key == "loop" || strings.HasPrefix(f.Key, "with_") {
			return &f
		}
	}
	return nil
}

func (s scope) itemsOf(keyword string, over *values.Value) *values.Value {
	if partial.IsUnknown(over) {
		return over
	}
	var items []*values.Value
	switch keyword {
	case "loop", "with_list":
		return over
	case "with_dict":
		return dictToItems(over)
	case "with_first_found":
		return values.NewList(over.Pos(), s.firstFound(over))
	case "with_items":
		for _, item := range listOf(over) {
			items = append(items, listOf(item)...)
		}
	case "with_fileglob":
		for _, pattern := range listOf(over) {
			for _, file := range s.find(pattern, "files") {
				items = append(items, values.NewString(pattern.Pos(), file))
			}
		}
	default:
		return nil
	}
	return values.NewList(over.Pos(), items...)
}

func (s scope) include(t task) {
	var steps []func()
	s.act(t, func(s scope, t task) {
		if strings.HasSuffix(t.module, "_role") {
			options := s.expand(t.args)
			if role := s.roleNamed(t.args); role != "" {
				steps = append(steps, func() { s.runRole(role, options) })
			} else {
				s.unseenRole(t.args)
			}
			return
		}
		name := s.arg(t, "file", "free_form")
		if partial.IsOpen(name) {
			s = s.unsure(name.Pos(), "include")
		}
		for _, file := range s.find(name, "tasks") {
			steps = append(steps, func() { s.taskFile(file) })
		}
	})
	for _, step := range steps {
		step()
	}
}

func (s scope) includeVars(t task) {
	variables := s.variablesNamed(s.arg(t, "file", "dir", "free_form"))
	if name := s.arg(t, "name"); name != nil {
		variables = []*values.Value{values.NewMap(name.Pos(), values.F(name.Text(), partial.Overlay(name.Pos(), variables...)))}
	}
	for _, v := range variables {
		s.included = &layer{names: v, gate: s.gate, below: s.included}
	}
}

func (s scope) setFact(t task) {
	var final *values.Value
	var read []string
	if loopOf(t) == nil {
		s = s.guarded(t.tree)
	}
	s.set = &layer{names: t.args, gate: s.gate, below: s.set, resolve: func() *values.Value {
		if final == nil {
			before := len(s.read)
			v := s.factsOf(t)
			if s.Err != nil {
				return unknownOf(t.args)
			}
			final = v
			read = slices.Compact(slices.Sorted(slices.Values(s.read[before:])))
		}
		s.read = append(s.read, read...)
		return final
	}}
}

// factsOf evaluates a set_fact. Each item of its loop sees what the one before has set.
func (s scope) factsOf(t task) *values.Value {
	if loopOf(t) == nil {
		return s.expand(t.args)
	}
	final := values.NewMap(t.tree.Pos())
	for _, item := range s.iterations(t) {
		state := item.gate.given(s.gate)
		if state.off != nil {
			continue
		}
		earlier := final
		item.layers[facts] = &layer{names: earlier, resolve: func() *values.Value { return earlier }, below: s.layers[facts]}
		for _, f := range item.expand(t.args).Fields() {
			if state.unsure != nil {
				f.Value = partial.Either(state.unsure, f.Value, item.variable(f.Key, f.Pos))
			}
			final = final.With([]string{f.Key}, f.Value)
		}
	}
	return final
}
