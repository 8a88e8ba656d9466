package ansible

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/jinja"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The levels of variables, from the weakest to the strongest, as in get_vars of Ansible's vars/manager.py.
const (
	roleDefaults = iota
	inventoryVars
	playVars
	roleVars
	taskVars
	includedVars
	facts
	parameters
	levels
)

// A layer defines variables, over those of the layers below it.
type layer struct {
	// names is a map whose keys are the variables. A value is a template, unless the layer has a resolve.
	names *values.Value
	// resolve returns the final values, which may lack some of the names.
	resolve func() *values.Value
	// gate is the condition of the task that set them.
	gate  *gate
	below *layer
}

// A scope is where a task stands, with the variables that it sees.
type scope struct {
	*player
	layers [levels]*layer
	// dirs are those in which to look for a file, from the last to the first.
	dirs        []string
	playbookDir string
	role        string
	// groups are those that the host is known to be in.
	groups []string
	// first is set if the host is the first of its play.
	first bool
	gate  *gate
	// deferred are the conditions of import_playbook, which each play evaluates with its own variables.
	deferred []*values.Value
	// moduleDefaults has the arguments that module_defaults gives, by module or by group.
	moduleDefaults *values.Value
	// open are the files whose tasks lead here.
	open []string
}

// with adds variables at a level. Where they are a list of maps, the last one wins.
func (s scope) with(level int, variables ...*values.Value) scope {
	for _, v := range variables {
		s = s.with(level, v.Items()...)
		if len(v.Fields()) > 0 {
			s.layers[level] = &layer{names: v, below: s.layers[level]}
		}
	}
	return s
}

// bind gives a variable a value that is no template.
func (s scope) bind(name string, v *values.Value) scope {
	names := values.NewMap(v.Pos(), values.F(name, v))
	s.layers[parameters] = &layer{names: names, resolve: func() *values.Value { return names }, below: s.layers[parameters]}
	return s
}

// unknownOf returns variables of the same names whose values are unknown.
func unknownOf(variables ...*values.Value) *values.Value {
	var fields []values.Field
	for _, v := range variables {
		for _, f := range v.Fields() {
			fields = append(fields, values.F(f.Key, partial.Unknown(f.Pos, f.Key)))
		}
	}
	return values.NewMap(diag.Pos{}, fields...)
}

// variablesIn takes in files of variables. After one that is encrypted or does not parse, no variable is known to be undefined.
func (p *player) variablesIn(files []string) []*values.Value {
	var found []*values.Value
	for _, file := range files {
		l := load(p.Repo, file)
		if l.err != nil && p.Mentions(file) {
			p.Fail(l.err)
		}
		p.unseen = p.unseen || l.err != nil || l.tree.IsScalar()
		found = append(found, l.tree)
	}
	p.Take(files...)
	return found
}

// varDirs are those whose group_vars and host_vars count.
func (p *player) varDirs(playbookDir string) []string {
	return slices.DeleteFunc(slices.Compact([]string{p.inventory.dir, filepath.Dir(p.Root), playbookDir}), func(dir string) bool { return dir == "" })
}

func (p *player) named(folder, playbookDir string, names ...string) []*values.Value {
	var found []*values.Value
	for _, dir := range p.varDirs(playbookDir) {
		for _, name := range names {
			found = append(found, p.variablesIn(entryFiles(p.Repo, filepath.Join(dir, folder), name))...)
		}
	}
	return found
}

func (s scope) withInventory() scope {
	for _, name := range append([]string{"all"}, s.groups...) {
		if g := s.inventory.groups[name]; g != nil {
			s = s.with(inventoryVars, g.vars...)
		}
	}
	s = s.with(inventoryVars, s.named("group_vars", s.playbookDir, "all")...)
	s = s.with(inventoryVars, s.named("group_vars", s.playbookDir, s.groups...)...)
	if s.host.name != "" {
		return s.with(inventoryVars, slices.Concat(s.host.vars, s.named("host_vars", s.playbookDir, s.host.name))...)
	}
	return s.with(inventoryVars, unknownOf(s.ofOthers()...))
}

// ofOthers returns the variables of the groups and hosts that an unlisted host may be, or be in.
func (s scope) ofOthers() []*values.Value {
	var found []*values.Value
	isOther := func(name string) bool { return name != "all" && !slices.Contains(s.groups, name) }
	for _, dir := range s.varDirs(s.playbookDir) {
		for _, path := range slices.Concat(s.List(filepath.Join(dir, "group_vars")), s.List(filepath.Join(dir, "host_vars"))) {
			if isOther(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))) {
				found = append(found, s.variablesIn(entryFiles(s.Repo, filepath.Dir(path), filepath.Base(path)))...)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.inventory.groups)) {
		if isOther(name) {
			found = append(found, s.inventory.groups[name].vars...)
		}
	}
	for _, h := range s.inventory.hosts {
		found = append(found, h.vars...)
	}
	return found
}

// readsOwn reports whether a play singles a host out, or the tasks asked for a variable that it has of its own.
func (p *player) readsOwn(h *host) bool {
	own := h.vars
	if h.name != "" {
		own = slices.Concat(own, p.named("host_vars", "", h.name))
	}
	return p.singledOut[h.name] || slices.ContainsFunc(unknownOf(own...).Keys(), func(name string) bool { return p.asked[name] && !strings.HasPrefix(name, "ansible_") })
}

func (s scope) environment() jinja.Environment {
	return jinja.Environment{Session: s.Session, Variable: s.variable, Call: s.call}
}

// omitted is the value of the variable omit, which removes the argument that has it.
const omitted = "__omit_place_holder__"

func (s scope) variable(name string, pos diag.Pos) *values.Value {
	s.asked[name] = true
	if v := s.special(name, pos); v != nil {
		return v
	}
	if v := s.lookUp(name, parameters, s.layers[parameters]); v != nil {
		return v
	}
	if s.unseen || strings.HasPrefix(name, "ansible_") || slices.Contains(runtimeVariables, name) {
		return partial.Unknown(pos, name)
	}
	s.undefined++
	return nil
}

var runtimeVariables = strings.Fields(`hostvars vars groups group_names inventory_hostname inventory_hostname_short inventory_dir inventory_file
	play_hosts role_names environment template_path template_host template_run_date`)

func (s scope) lookUp(name string, level int, from *layer) *values.Value {
	for l := from; l != nil && s.Spend(1+len(l.names.Fields())/64); l = l.below {
		if l.names.Get(name) == nil {
			continue
		}
		state := l.gate.given(s.gate)
		if state.off != nil {
			continue
		}
		v := s.valueIn(l, name)
		if s.mergesMaps && v.Kind() == values.Map {
			v = helm.Over(s.lookUp(name, level, l.below), v)
		}
		switch {
		case v == nil:
			continue
		case state.unsure != nil:
			return partial.Either(state.unsure, v, s.lookUp(name, level, l.below))
		}
		return v
	}
	if level == roleDefaults {
		return nil
	}
	return s.lookUp(name, level-1, s.layers[level-1])
}

func (s scope) valueIn(l *layer, name string) *values.Value {
	if l.resolve != nil {
		return l.resolve().Get(name)
	}
	return s.expand(l.names.Get(name))
}

func (s scope) special(name string, pos diag.Pos) *values.Value {
	listed := s.host.name != ""
	switch {
	case name == "omit":
		return values.NewString(pos, omitted)
	case name == "playbook_dir":
		return values.NewString(pos, s.playbookDir)
	case name == "role_path" && s.role != "":
		return values.NewString(pos, s.role)
	case name == "role_name" && s.role != "":
		return values.NewString(pos, filepath.Base(s.role))
	case name == "inventory_dir" && s.inventory.dir != "":
		return values.NewString(pos, s.inventory.dir)
	case name == "ansible_check_mode":
		return values.NewBool(pos, false)
	case name == "inventory_hostname" && listed:
		return values.NewString(pos, s.host.name)
	case name == "group_names" && listed:
		return values.NewStrings(pos, slices.Sorted(slices.Values(s.groups)))
	case name == "groups" && listed && len(s.inventory.hosts) > 0:
		return s.inventory.groupsVariable(pos)
	}
	return nil
}

// expand evaluates the templates in a tree. It returns nil for nil.
func (s scope) expand(v *values.Value) *values.Value {
	defer s.Budget.Leave()
	if !s.Note(s.Budget.Enter()) {
		return partial.Unknown(v.Pos(), "limit")
	}
	switch v.Kind() {
	case values.List:
		var items []*values.Value
		for _, item := range v.Items() {
			items = append(items, s.expand(item))
		}
		return values.NewList(v.Pos(), slices.DeleteFunc(items, func(item *values.Value) bool { return item.Text() == omitted })...)
	case values.Map:
		var fields []values.Field
		for _, f := range v.Fields() {
			f.Value = s.expand(f.Value)
			if jinja.IsTemplate(f.Key) {
				// Ansible evaluates such a key only where the map passes through another template.
				f.Key = partial.Unknown(f.Pos, "key").Text()
			}
			if f.Value.Text() != omitted {
				fields = append(fields, f)
			}
		}
		return values.NewMap(v.Pos(), fields...)
	case values.String:
		if strings.HasPrefix(v.Text(), "$ANSIBLE_VAULT") {
			return partial.Unknown(v.Pos(), "vault")
		}
		s.Spend(len(v.Text()) / partial.BytesPerStep)
		return s.environment().Evaluate(withLines(s.Repo, v))
	}
	return v
}
