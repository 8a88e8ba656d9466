package ansible

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// An inventory is what -i may name. One without hosts stands for an inventory that is made elsewhere.
type inventory struct {
	path string
	// dir has its group_vars and host_vars.
	dir    string
	files  []string
	hosts  []*host
	byName map[string]*host
	groups map[string]*group
}

// A host without a name is one that the inventory does not list.
type host struct {
	name string
	// groups go from the weakest to the strongest, and leave out "all".
	groups   []string
	vars     []*values.Value
	implicit bool
}

type group struct {
	hosts, children []string
	vars            []*values.Value
}

const maxGroupDepth = 16

var (
	inventoryName = regexp.MustCompile(`(?i)(^|/)(inventor(y|ies)/(.*/)?[\w-]+|[\w.-]*(hosts|inventory)[\w-]*|prod|production|staging|dev)(\.ya?ml)?$|\.ini$`)
	notInventory  = regexp.MustCompile(`(^|/)(group_vars|host_vars|molecule)/`)
)

type inventoriesKey struct{}

// inventoriesOf returns the inventories nearest to a playbook, and at least one.
func inventoriesOf(r *repo.Repo, playbook string) []*inventory {
	all := repo.Memo(r, inventoriesKey{}, func() []*inventory { return findInventories(r) })
	for _, dir := range above(r, filepath.Dir(playbook)) {
		var near, samples []*inventory
		for _, inv := range all {
			below, _ := filepath.Rel(dir, inv.path)
			switch {
			case !filepath.IsLocal(below) || len(inv.hosts) == 0 && inv.dir == filepath.Dir(playbook):
				continue
			case repo.IsSample(below):
				samples = append(samples, inv)
			default:
				near = append(near, inv)
			}
		}
		if len(near) > 0 {
			return near
		}
		if len(samples) > 0 {
			return samples
		}
	}
	return []*inventory{{}}
}

func findInventories(r *repo.Repo) []*inventory {
	var found []*inventory
	hasFile := map[string]bool{}
	varDirs := map[string]bool{}
	for _, file := range r.Files() {
		slashed := filepath.ToSlash(file)
		if dir, _, isVars := strings.Cut("/"+slashed, "/group_vars/"); isVars {
			varDirs[filepath.Clean(filepath.FromSlash(strings.TrimPrefix(dir, "/")))] = true
		}
		if !inventoryName.MatchString(slashed) || notInventory.MatchString(slashed) || roleOf(r, file) != "" || isForTests(r, file) {
			continue
		}
		if inv := readInventory(r, file); len(inv.hosts) > 0 {
			found = append(found, inv)
			hasFile[inv.dir] = true
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(varDirs)) {
		if !hasFile[dir] {
			found = append(found, &inventory{path: dir, dir: dir})
		}
	}
	return found
}

func readInventory(r *repo.Repo, file string) *inventory {
	inv := &inventory{path: file, dir: filepath.Dir(file), files: []string{file}, byName: map[string]*host{}, groups: map[string]*group{}}
	l := load(r, file)
	if l.tree.Kind() == values.Map {
		inv.addGroups(l.tree)
	} else if !isYAML(file) && !inv.addINI(file, l.text) {
		return &inventory{}
	}
	depths := map[string]int{}
	for range maxGroupDepth {
		for _, name := range slices.Sorted(maps.Keys(inv.groups)) {
			for _, child := range inv.groups[name].children {
				if name != "all" {
					depths[child] = min(max(depths[child], depths[name]+1), maxGroupDepth)
				}
			}
		}
	}
	names := slices.SortedFunc(maps.Keys(inv.groups), func(a, b string) int { return cmp.Or(depths[a]-depths[b], strings.Compare(a, b)) })
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "all" }) {
		for _, member := range inv.members(name, map[string]bool{}) {
			if h := inv.byName[member]; !slices.Contains(h.groups, name) {
				h.groups = append(h.groups, name)
			}
		}
	}
	return inv
}

func (inv *inventory) group(name string) *group {
	if inv.groups[name] == nil {
		inv.groups[name] = &group{}
	}
	return inv.groups[name]
}

func (inv *inventory) addHost(g *group, name string, vars *values.Value) {
	if inv.byName[name] == nil {
		inv.byName[name] = &host{name: name}
		inv.hosts = append(inv.hosts, inv.byName[name])
	}
	inv.byName[name].vars = append(inv.byName[name].vars, vars)
	g.hosts = append(g.hosts, name)
}

func (inv *inventory) addGroups(groups *values.Value) {
	for _, f := range groups.Fields() {
		g := inv.group(f.Key)
		g.vars = append(g.vars, f.Value.Get("vars"))
		for _, h := range f.Value.Get("hosts").Fields() {
			inv.addHost(g, h.Key, h.Value)
		}
		g.children = append(g.children, f.Value.Get("children").Keys()...)
		inv.addGroups(f.Value.Get("children"))
	}
}

var (
	section  = regexp.MustCompile(`^\[([^\]:]+)(?::(\w+))?\]`)
	hostLine = regexp.MustCompile(`^[\w.:\[\]-]+(\s*(#|$)|\s+\w+=)`)
)

// addINI reads Ansible's own format, which only looks like INI. It reports whether the text is in that format.
func (inv *inventory) addINI(file, text string) bool {
	g := inv.group("ungrouped")
	kind := ""
	for i, line := range strings.Split(text, "\n") {
		pos := diag.Pos{File: file, Line: i + 1, Column: 1}
		line = strings.TrimSpace(line)
		words, _ := shlex.Split(line)
		switch header := section.FindStringSubmatch(line); {
		case line == "" || line[0] == '#' || line[0] == ';':
			continue
		case header != nil:
			g = inv.group(header[1])
			kind = header[2]
		case kind == "vars":
			g.vars = append(g.vars, assigned(pos, line))
		case !hostLine.MatchString(line) || len(words) == 0:
			return false
		case kind == "children":
			g.children = append(g.children, words[0])
		default:
			inv.addHost(g, words[0], assigned(pos, words[1:]...))
		}
	}
	return true
}

var pythonLiteral = regexp.MustCompile(`^(-?[1-9]\d*|0|-?\d+\.\d+|True|False|[\[{"'].*)$`)

// assigned returns the map of some name=value, in which a value has a type only if Python can read it.
func assigned(pos diag.Pos, pairs ...string) *values.Value {
	var fields []values.Field
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		v := values.NewString(pos, strings.TrimSpace(text))
		if typed, err := v.Document(); err == nil && pythonLiteral.MatchString(v.Text()) && !strings.HasPrefix(v.Text(), "{{") {
			v = typed
		}
		fields = append(fields, values.F(strings.TrimSpace(name), v))
	}
	return values.NewMap(pos, fields...)
}

// members returns the hosts of a group and of its children, in order.
func (inv *inventory) members(name string, seen map[string]bool) []string {
	g := inv.groups[name]
	if g == nil || seen[name] {
		return nil
	}
	seen[name] = true
	found := slices.Clone(g.hosts)
	for _, child := range g.children {
		found = append(found, inv.members(child, seen)...)
	}
	return found
}

// groupsVariable returns the hosts of each group. Tasks may add other groups.
func (inv *inventory) groupsVariable(pos diag.Pos) *values.Value {
	unknown := partial.Unknown(pos, "groups")
	fields := []values.Field{values.F(unknown.Text(), unknown)}
	for _, name := range slices.Sorted(maps.Keys(inv.groups)) {
		fields = append(fields, values.F(name, values.NewStrings(pos, inv.members(name, map[string]bool{}))))
	}
	var all []string
	for _, h := range inv.hosts {
		all = append(all, h.name)
	}
	return values.NewMap(pos, append(fields, values.F("all", values.NewStrings(pos, all)))...)
}

var subscript = regexp.MustCompile(`^(.+)\[(-?\d+)(:\d*)?\]$`)

func terms(pattern string) []string {
	return strings.FieldsFunc(subscript.ReplaceAllString(pattern, "$1"), func(r rune) bool { return r == ',' || r == ':' || r == ' ' })
}

// matching returns the hosts that the pattern of a play selects.
func (inv *inventory) matching(pattern string) []*host {
	found := slices.DeleteFunc(slices.Clone(inv.hosts), func(h *host) bool { return !h.matches(pattern) })
	if strings.HasSuffix(pattern, "[0]") && len(terms(pattern)) == 1 && len(found) > 0 {
		if members := inv.members(terms(pattern)[0], map[string]bool{}); len(members) > 0 {
			return []*host{inv.byName[members[0]]}
		}
		return found[:1]
	}
	return found
}

func (h *host) matches(pattern string) bool {
	matched := false
	for _, term := range terms(pattern) {
		has := slices.ContainsFunc(slices.Concat(h.groups, []string{"all", h.name}), func(name string) bool {
			found, _ := path.Match(strings.TrimLeft(term, "!&"), name)
			return found
		})
		if term[0] == '!' && has || term[0] == '&' && !has {
			return false
		}
		matched = matched || has && term[0] != '&'
	}
	return matched
}
