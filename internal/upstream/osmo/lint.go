package osmo

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/jinja"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// lint checks each rule once for each platform that uses it, and drops repeated problems.
func (r *reader) lint(written *values.Value) {
	users := map[*Rule][]*platform{}
	for _, name := range r.Pools() {
		for _, p := range r.pools[name].platforms {
			for _, rule := range p.rules {
				users[rule] = append(users[rule], p)
			}
		}
	}
	for _, f := range written.Fields() {
		rules := r.Sets[f.Key]
		// A set with the name of a default set is used by the default pool of OSMO's charts.
		if len(rules) > 0 && users[rules[0]] == nil && defaults().Get(keySets, f.Key) == nil {
			r.add(Unused, diag.Warning, f.Pos, "", "no pool or platform uses the set %s", f.Key)
		}
		for _, rule := range rules {
			l := linter{reader: r, rule: rule, inPool: !r.poolless && users[rule] != nil}
			if users[rule] == nil {
				l.run(&platform{})
			}
			for _, p := range users[rule] {
				l.run(p)
			}
			l.portability()
		}
	}
	seen := map[Problem]bool{}
	r.Problems = slices.DeleteFunc(r.Problems, func(p Problem) bool {
		twice := seen[p]
		seen[p] = true
		return twice
	})
}

// A linter evaluates one rule on a sample request and a sample node that define every variable.
type linter struct {
	*reader
	rule *Rule
	// inPool is set if a pool uses the rule, so that its default variables are known.
	inPool bool
}

var (
	sampleRequest = request{cpu: 4.0, gpu: 2, class: "h100", memory: "16Gi", storage: "100Gi"}
	sampleNode    = &shape{vars: variables{
		nodeCPU: 31, nodeGPU: 8, nodeMemory: "133169152.0Ki", nodeStorage: "521142272.0Ki",
		nodeProduct: "NVIDIA-H100", nodeDriver: "580.65.06", nodeGPUMemory: "81559Mi",
	}}
	// uncomputed matches arithmetic that is left in the rendered text because it was outside the braces.
	uncomputed = regexp.MustCompile(`^[ (]*[\d.]+[A-Za-z]*\)*( *[-+*/%]+ *\(*[\d.]+[A-Za-z]*\)*)+ *$`)
)

func (l linter) run(p *platform) {
	e := newEvaluation(p, sampleRequest.variables(), true)
	e.node = sampleNode
	left, leftRead := l.operand(e, l.rule.left)
	right, rightRead := l.operand(e, l.rule.right)
	l.render(e, l.rule.message)
	if leftRead && rightRead {
		l.compare(left, right)
	}
}

func (l linter) render(e *evaluation, of template) (string, bool) {
	defined := true
	for _, name := range of.Names() {
		if _, found := e.lookup(name); !found && of.Needs(name) {
			l.undefined(e, of.pos, name)
			defined = false
		}
	}
	text, err := of.Render(e.vars, ruleWorkLimit)
	if _, mistyped := errors.AsType[*jinja.TypeError](err); mistyped {
		l.add(Arithmetic, diag.Error, of.pos, sizesAreText, "rule %s cannot be evaluated: with sample values, %v", l.rule.name, err)
	} else if err != nil && defined {
		l.add(Arithmetic, diag.Warning, of.pos, "", "rule %s cannot be evaluated with sample values: %v", l.rule.name, err)
	}
	return text, err == nil
}

const sizesAreText = "a size is text: compute with a number such as USER_MEMORY_Gi and write the unit after the braces, as in {{ USER_MEMORY_Gi * 1.25 }}Gi"

func (l linter) undefined(e *evaluation, pos diag.Pos, name string) {
	known := slices.Concat(slices.Sorted(maps.Keys(e.asked)), nodeNames, slices.Sorted(maps.Keys(e.defaults)))
	severity := diag.Warning
	if l.inPool || strings.HasPrefix(name, "USER_") || strings.HasPrefix(name, "K8_") {
		severity = diag.Error
	}
	l.add(UnknownVariable, severity, pos, suggest(name, known), "rule %s reads %s, which no request, node or default variable defines", l.rule.name, name)
}

func (l linter) operand(e *evaluation, of template) (operand, bool) {
	text, rendered := l.render(e, of)
	o, err := classify(text, l.rule.cores)
	switch {
	case !rendered:
		return o, false // render has reported why.
	case err != nil:
		l.add(Units, diag.Error, of.pos, "", "rule %s: %v", l.rule.name, err)
	case uncomputed.MatchString(text) && (l.isOrdering() || strings.ContainsAny(text, " *+")):
		fix := "move it inside the braces, as in {{ K8_CPU * 0.8 }}"
		if strings.ContainsAny(text, "KMGT") {
			fix = sizesAreText
		}
		l.add(Arithmetic, diag.Error, of.pos, fix, "rule %s has arithmetic outside the braces, which is never computed", l.rule.name)
	default:
		if o.kind == isNumber && strings.HasSuffix(text, "m") {
			l.add(NotPortable, diag.Warning, of.pos, "write it in cores", "rule %s has %s for millicores, which OSMO reads as a size", l.rule.name, text)
		}
		return o, true
	}
	return o, false
}

func (l linter) isOrdering() bool { return l.rule.Operator != "EQ" && l.rule.Operator != "NE" }

func (l linter) compare(left, right operand) {
	rule := l.rule
	bare := left
	other := right
	if left.kind == isSize {
		bare = right
		other = left
	}
	switch {
	case (left.kind == isText) != (right.kind == isText) && l.isOrdering():
		l.add(Units, diag.Error, rule.pos, "a number has no sign, exponent or space, and the units are "+unitNames,
			"rule %s orders text against a number: %q %s %q", rule.name, rule.Left, rule.Operator, rule.Right)
	case other.kind == isSize && bare.kind == isNumber && bare.number != 0 && !strings.Contains(rule.Left+rule.Right, "_Ki"):
		l.add(Units, diag.Warning, rule.pos, "give both sides a unit, or neither",
			"rule %s compares a size with a bare number, which counts as KiB: %q %s %q", rule.name, rule.Left, rule.Operator, rule.Right)
	}
}

var firstPlaceholder = regexp.MustCompile(`\{\{[^}]+\}\}`)

// portability reports rules that work in gpufleet and fail in OSMO itself.
func (l linter) portability() {
	rule := l.rule
	for _, of := range []template{rule.left, rule.right, rule.message} {
		for _, name := range of.Names() {
			if slices.Contains([]string{userClass, nodeProduct, nodeDriver, nodeGPUMemory}, name) {
				l.add(NotPortable, diag.Warning, of.pos, "", "rule %s reads %s, which OSMO does not supply", rule.name, name)
				return
			}
		}
	}
	if !rule.isStatic() && !strings.Contains(firstPlaceholder.FindString(rule.Left)+firstPlaceholder.FindString(rule.Right), "K8_") {
		l.add(NotPortable, diag.Warning, rule.pos, "name it in the first {{ }} of an operand",
			"rule %s reads %s where OSMO does not look for a node's variables", rule.name, rule.nodeVariables()[0])
	}
}
