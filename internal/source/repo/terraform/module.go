package terraform

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A module is one instance of a config.
type module struct {
	*run
	*config
	// path is its folder, from the root's.
	path string
	// argument returns what the caller gives a variable, or nil.
	argument func(name string) *values.Value
	// memo has the variables and locals that were evaluated.
	memo  map[string]evaluated
	state state
	depth int
	// forNVIDIA is set if a block that leads here names one of NVIDIA's components.
	forNVIDIA bool
}

// The limit on modules that call one another in turn, and what one instance counts against the root's budget.
const (
	maxModuleDepth = 16
	instanceSteps  = 50
)

// A state is what count, for_each and provider say of an instance and of the modules around it.
type state struct {
	address string
	// off says why there is no such instance.
	off diag.Note
	// offBy are the root's variables whose defaults have a part in that.
	offBy  []string
	unsure bool
	alias  string
}

type instance struct {
	scope
	state
}

func (r *run) newModule(path string) *module {
	dir, _ := r.Path(filepath.Join(r.dir, path))
	return &module{run: r, config: configOf(r.Repo, dir), path: path, memo: map[string]evaluated{}}
}

func (m *module) deploy() {
	m.Take(m.files...)
	for _, path := range slices.Sorted(maps.Keys(m.broken)) {
		if m.Mentions(path) && slices.ContainsFunc(m.files, m.declaresRelease) {
			m.Fail(m.broken[path])
		}
	}
	for _, block := range m.blocks {
		switch {
		case block.Type == "variable" && len(block.Labels) == 1:
			m.concealVariable(block)
		case block.Type == "module" && len(block.Labels) == 1:
			m.call(block)
		case block.Type != "resource" || len(block.Labels) != 2:
			continue
		case block.Labels[0] == "helm_release":
			m.each(block, func(i instance) { i.release(block) })
		case objectReaders[block.Labels[0]] != nil:
			m.each(block, func(i instance) { i.apply(block) })
		case m.Mentions(block.TypeRange.Filename) && m.isAboutNVIDIA(block):
			m.each(block, func(i instance) { i.foreign(block) })
		}
	}
}

func (m *module) declaresRelease(path string) bool {
	text, _ := m.Text(path) // A file that cannot be read declares nothing.
	return strings.Contains(string(text), `"helm_release"`)
}

// each visits the instances of a block. What cannot be read fails the root only if the block is about NVIDIA's components.
func (m *module) each(block *hclsyntax.Block, visit func(instance)) {
	total := m.totalFor(block)
	steps := maxResourceSteps
	if block.Type == "resource" && objectReaders[block.Labels[0]] != nil && !m.Relevant(block.TypeRange.Filename) {
		total = m.unrelated
		steps = maxUnrelatedSteps
	}
	var instances []instance
	err := m.meter(total, steps, func() { instances = m.instances(block) })
	for _, i := range instances {
		if err == nil {
			err = m.meter(total, steps, func() { visit(i) })
		}
	}
	_, namesChart := literalOf(block, "chart")
	switch {
	case err == nil:
		return
	case m.isAboutNVIDIA(block) || m.total.Spend(0) != nil:
		m.fail(posOf(block.TypeRange), err)
	case block.Labels[0] == "helm_release" && !namesChart && total.Spend(0) != nil:
		instance{scope{module: m}, m.state}.unread("", posOf(block.TypeRange), "its chart is not known: %v", err)
	}
}

// totalFor returns the budget that a block counts against.
func (m *module) totalFor(block *hclsyntax.Block) *partial.Budget {
	source, isLocal := m.sourceOf(block)
	if m.forNVIDIA || m.isAboutNVIDIA(block) || isLocal && m.Relevant(filepath.Join(m.dir, source)) {
		return m.total
	}
	return m.others
}

func (m *module) call(block *hclsyntax.Block) {
	source, isLocal := m.sourceOf(block)
	if !isLocal {
		m.each(block, func(i instance) { i.remote(block) })
		return
	}
	var children []*module
	m.each(block, func(i instance) { children = append(children, i.child(block, source)) })
	if m.err != nil && m.Relevant(filepath.Join(m.dir, source)) {
		m.fail(posOf(block.TypeRange), m.err)
	}
	total := m.totalFor(block)
	for _, child := range children {
		child.forNVIDIA = m.forNVIDIA || m.isAboutNVIDIA(block)
		err := total.Spend(instanceSteps + len(child.blocks))
		switch {
		case m.failed, total == m.others && (err != nil || child.depth > maxModuleDepth):
			return
		case child.depth > maxModuleDepth:
			m.fail(posOf(block.TypeRange), fmt.Errorf("this is over the limit of %d modules that call one another in turn", maxModuleDepth))
		case err != nil:
			m.fail(posOf(block.TypeRange), err)
		default:
			child.deploy()
		}
	}
}

// sourceOf returns the folder of a module that was given, from the root's.
func (m *module) sourceOf(block *hclsyntax.Block) (string, bool) {
	source, _ := literalOf(block, "source")
	folder := path.Join(m.path, source)
	return folder, (strings.HasPrefix(source, "./") || strings.HasPrefix(source, "../")) && m.IsDir(filepath.Join(m.dir, folder))
}

// literalOf returns an argument that is written out as a string.
func literalOf(block *hclsyntax.Block, name string) (string, bool) {
	literal, isTemplate := expressionOf(block.Body, name).(*hclsyntax.TemplateExpr)
	if !isTemplate || !literal.IsStringLiteral() {
		return "", false
	}
	v, _ := literal.Value(nil)
	return v.AsString(), true
}

func expressionOf(body *hclsyntax.Body, name string) hclsyntax.Expression {
	if attribute := body.Attributes[name]; attribute != nil {
		return attribute.Expr
	}
	return nil
}

func (i instance) child(block *hclsyntax.Block, source string) *module {
	child := i.newModule(source)
	child.state = i.state
	child.depth = i.depth + 1
	child.argument = func(name string) *values.Value { return i.attribute(block.Body, name) }
	return child
}

// instances returns those that count or for_each asks for. Where that is none, or is unknown, it returns one that says so.
func (m *module) instances(block *hclsyntax.Block) []instance {
	s := scope{module: m}
	own := m.state
	name := strings.Join(block.Labels, ".")
	if block.Type == "module" {
		name = "module." + name
	}
	own.address = strings.TrimPrefix(own.address+"."+name, ".")
	own.alias = cmp.Or(aliasOf(block), own.alias)
	argument := "count"
	if block.Body.Attributes[argument] == nil {
		argument = "for_each"
	}
	before := len(m.defaults)
	over := s.attribute(block.Body, argument)
	if over == nil {
		return []instance{{s, own}}
	}
	var instances []instance
	for _, e := range m.repetitions(argument, over) {
		one := own
		one.address += "[" + e.key.Text() + "]"
		names := values.NewMap(over.Pos(), values.F("index", e.key), values.F("key", e.key), values.F("value", e.value))
		instances = append(instances, instance{s.with("count", names).with("each", names), one})
	}
	if len(instances) > 0 {
		return instances
	}
	if partial.IsOpen(over) {
		own.unsure = true
	} else if own.off.Message == "" {
		own.off = diag.Notef(posOf(block.Body.Attributes[argument].SrcRange), "the %s of %s asks for none", argument, own.address)
		own.offBy = distinct(m.defaults[before:])
		if len(own.offBy) > 0 {
			own.off.Message += ", with the default of " + diag.List(own.offBy)
		}
	}
	return []instance{{s.with("count", partial.Unknown(over.Pos(), "count.index")).with("each", partial.Unknown(over.Pos(), "each")), own}}
}

func (m *module) repetitions(argument string, over *values.Value) []element {
	if partial.IsOpen(over) {
		return nil
	}
	var all []element
	if argument == "count" {
		count, _ := strconv.Atoi(over.Text())
		for i := 0; i < count && m.spend(instanceSteps); i++ {
			index := values.NewInt(over.Pos(), i)
			all = append(all, element{index, index})
		}
		return all
	}
	for _, item := range over.Items() {
		all = append(all, element{item, item})
	}
	if over.Kind() == values.Map {
		return m.elements(over)
	}
	return all
}

// aliasOf returns the alias of the provider that a resource names, or that a module is given for Helm.
func aliasOf(block *hclsyntax.Block) string {
	named := expressionOf(block.Body, "provider")
	if passed, isMap := expressionOf(block.Body, "providers").(*hclsyntax.ObjectConsExpr); isMap {
		for _, item := range passed.Items {
			if hcl.ExprAsKeyword(item.KeyExpr) == "helm" {
				named = item.ValueExpr
			}
		}
	}
	if reference, isReference := named.(*hclsyntax.ScopeTraversalExpr); isReference {
		return nameAt(reference.Traversal, 1)
	}
	return ""
}

// nested returns the nested blocks of one type as maps, with those that dynamic blocks make. The values
// of a block of which it is not known how many there are, if any, are unknown, except for its name.
func (s scope) nested(body *hclsyntax.Body, blockType string) []*values.Value {
	var found []*values.Value
	for _, block := range body.Blocks {
		switch {
		case block.Type == blockType:
			found = append(found, s.arguments(block))
		case typeOf(block) == blockType && len(block.Body.Blocks) == 1:
			found = append(found, s.dynamic(block)...)
		}
	}
	return found
}

func (s scope) dynamic(block *hclsyntax.Block) []*values.Value {
	iterator := typeOf(block)
	if named := expressionOf(block.Body, "iterator"); named != nil {
		iterator = hcl.ExprAsKeyword(named)
	}
	content := block.Body.Blocks[0]
	over := s.attribute(block.Body, "for_each")
	if partial.IsOpen(over) {
		unknown := partial.FirstUnknown(over)
		return []*values.Value{s.with(iterator, unknown).arguments(content).With([]string{"value"}, unknown)}
	}
	var found []*values.Value
	for _, e := range s.elements(over) {
		names := values.NewMap(over.Pos(), values.F("key", e.key), values.F("value", e.value))
		found = append(found, s.with(iterator, names).arguments(content))
	}
	return found
}

// arguments returns all the arguments of a block as a map.
func (s scope) arguments(block *hclsyntax.Block) *values.Value {
	var fields []values.Field
	for _, name := range slices.Sorted(maps.Keys(block.Body.Attributes)) {
		fields = append(fields, values.Field{Key: name, Pos: posOf(block.Body.Attributes[name].NameRange), Value: s.attribute(block.Body, name)})
	}
	return values.NewMap(posOf(block.TypeRange), fields...)
}
