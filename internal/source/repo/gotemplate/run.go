package gotemplate

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	texttemplate "text/template"
	"text/template/parse"

	"gpufleet.dev/gpufleet/internal/text/sandbox"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A value is what an expression gives.
type value struct {
	data any
	// from are the trees that it may have come from. They decide only its position.
	from origins
}

// A run executes a template once, on one course.
type run struct {
	*Engine
	course
	visits map[fork]int
	forks  []fork
	// doubts are the tokens of the unknown conditions whose branches are running.
	doubts     []string
	firstDoubt string
	depth      int

	frame
}

// A frame is the state of one template, which those that it includes do not share.
type frame struct {
	source *Source
	// at is the offset of the node that is running.
	at        int
	out       *output
	variables []variable
}

type variable struct {
	name string
	value
	// doubts is how many there were when it was declared.
	doubts int
}

var (
	errBreak    = errors.New("break")
	errContinue = errors.New("continue")
)

func (r *run) start(s *Source, data *values.Value) (*output, error) {
	// Each run has its own copy of the data, since a template may change it.
	dot, err := r.valueOf(data)
	if err != nil {
		return nil, located(s.pos(0), err)
	}
	return r.execute(s.main, dot)
}

func (r *run) valueOf(tree *values.Value) (value, error) {
	count := 0
	v := value{r.native(tree, &count), origins{tree}}
	return v, r.calls.Spend(count * valueCost)
}

func (r *run) execute(t *template, dot value) (*output, error) {
	outer := r.frame
	defer func() { r.frame = outer }()
	r.frame = frame{source: t.source, out: &output{source: t.source}, variables: []variable{{"$", dot, len(r.doubts)}}}
	return r.out, r.list(t.root, dot)
}

// enter counts one more level of nesting, until leave.
func (r *run) enter() error {
	r.depth++
	if r.depth > sandbox.MaxDepth {
		return fmt.Errorf("%w of %d levels of nesting", errLimit, sandbox.MaxDepth)
	}
	return r.calls.Spend(stepCost)
}

func (r *run) leave() { r.depth-- }

func (r *run) list(list *parse.ListNode, dot value) error {
	if list == nil {
		return nil
	}
	declared := len(r.variables)
	defer func() { r.variables = r.variables[:declared] }()
	defer r.leave()
	if err := r.enter(); err != nil {
		return located(r.source.pos(int(list.Pos)), err)
	}
	for _, node := range list.Nodes {
		r.at = int(node.Position())
		err := r.node(node, dot)
		if errors.Is(err, errBreak) || errors.Is(err, errContinue) {
			return err
		}
		if err != nil {
			return located(r.source.pos(int(node.Position())), err)
		}
	}
	return nil
}

func (r *run) node(node parse.Node, dot value) error {
	switch n := node.(type) {
	case *parse.TextNode:
		return r.write(span{at: int(n.Pos), literal: true}, string(n.Text))
	case *parse.ActionNode:
		v, err := r.pipeline(n.Pipe, dot)
		if err != nil || len(n.Pipe.Decl) > 0 {
			return err
		}
		return r.print(n, v)
	case *parse.TemplateNode:
		data, err := r.pipeline(n.Pipe, dot)
		if err != nil {
			return err
		}
		text, err := r.include(n.Name, data)
		if err != nil {
			return err
		}
		return r.print(n, text)
	case *parse.IfNode:
		return r.branch(&n.BranchNode, dot)
	case *parse.WithNode:
		return r.branch(&n.BranchNode, dot)
	case *parse.RangeNode:
		return r.loop(n, dot)
	case *parse.BreakNode:
		return errBreak
	case *parse.ContinueNode:
		return errContinue
	}
	return nil
}

func (r *run) print(node parse.Node, v value) error {
	if err := r.calls.Weigh(v.data); err != nil {
		return err
	}
	text := r.options.NoValue
	if v.data != nil {
		text = fmt.Sprint(v.data)
	}
	return r.write(span{at: int(node.Position()), from: v.from}, text)
}

func (r *run) write(s span, text string) error {
	if len(r.out.text)+len(text) > sandbox.MaxText {
		return fmt.Errorf("%w of %d MiB of text", errLimit, sandbox.MaxText>>20)
	}
	r.out.write(s, text)
	return r.calls.Spend(stepCost + len(text))
}

// truth returns whether a value counts as true, or else the token that leaves it open.
func truth(data any) (holds bool, doubt string) {
	switch v := data.(type) {
	case string:
		if doubt := tokenIn(v); doubt != "" && token.ReplaceAllString(v, "") == "" {
			return false, doubt
		}
	case map[string]any:
		for key := range v {
			if tokenIn(key) == "" {
				return true, ""
			}
		}
		return false, openKey(v)
	}
	holds, _ = texttemplate.IsTrue(data)
	return holds, ""
}

// choose returns the way that this run goes at a branch on an unknown condition, which it adds to the doubts.
func (r *run) choose(node parse.Node, doubt string) bool {
	first := fork{node: node.Position(), in: r.source}
	at := first
	at.visit = r.visits[first]
	r.visits[first]++
	r.forks = append(r.forks, at)
	r.doubts = append(r.doubts, doubt)
	r.firstDoubt = cmp.Or(r.firstDoubt, doubt)
	return r.usual != r.turns[at]
}

// scope returns a function that ends the variables and doubts that begin from now on.
func (r *run) scope() func() {
	declared := len(r.variables)
	doubts := len(r.doubts)
	return func() {
		r.variables = r.variables[:declared]
		r.doubts = r.doubts[:doubts]
	}
}

func (r *run) branch(n *parse.BranchNode, dot value) error {
	defer r.scope()()
	v, err := r.pipeline(n.Pipe, dot)
	if err != nil {
		return err
	}
	holds, doubt := truth(v.data)
	if doubt != "" {
		holds = r.choose(n, doubt)
	}
	switch {
	case !holds:
		return r.list(n.ElseList, dot)
	case n.NodeType == parse.NodeWith:
		return r.list(n.List, v)
	}
	return r.list(n.List, dot)
}

func (r *run) loop(n *parse.RangeNode, dot value) error {
	defer r.scope()()
	over, err := r.commands(n.Pipe, dot)
	if err != nil {
		return err
	}
	entries, err := r.entries(over)
	if err != nil {
		return err
	}
	ran := false
	for _, entry := range entries {
		leave := r.scope()
		// One pass with unknown data stands for any number of them.
		if doubt := tokenIn(entry.key.data); doubt == "" || r.choose(n, doubt) {
			ran = true
			err = r.pass(n, entry)
		}
		leave()
		if errors.Is(err, errBreak) {
			break
		}
		if err != nil && !errors.Is(err, errContinue) {
			return err
		}
	}
	if ran {
		return nil
	}
	return r.list(n.ElseList, dot)
}

func (r *run) pass(n *parse.RangeNode, e entry) error {
	bound := []value{e.key, e.item}[2-len(n.Pipe.Decl):]
	for i, name := range n.Pipe.Decl {
		r.bind(name.Ident[0], bound[i], n.Pipe.IsAssign)
	}
	return r.list(n.List, e.item)
}

type entry struct{ key, item value }

func (r *run) entries(over value) ([]entry, error) {
	if doubt := tokenIn(over.data); doubt != "" {
		return []entry{{value{data: doubt}, value{data: doubt}}}, nil
	}
	var entries []entry
	switch v := reflect.ValueOf(over.data); {
	case over.data == nil:
		return nil, nil
	case v.CanInt():
		if err := r.calls.Spend(stepCost * int(min(v.Int(), sandbox.MaxText))); err != nil {
			return nil, err
		}
		for i := range int(v.Int()) {
			entries = append(entries, entry{value{data: i}, value{data: i}})
		}
	case v.Kind() == reflect.Slice:
		if err := r.calls.Spend(valueCost * v.Len()); err != nil {
			return nil, err
		}
		for i := range v.Len() {
			entries = append(entries, entry{value{data: i}, value{v.Index(i).Interface(), over.from.item(i)}})
		}
	case v.Kind() == reflect.Map:
		if err := r.calls.Spend((valueCost + over.from.width()) * v.Len()); err != nil {
			return nil, err
		}
		for key, item := range v.Seq2() {
			entries = append(entries, entry{value{data: key.String()}, value{item.Interface(), over.from.get(key.String())}})
		}
		slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key.data.(string), b.key.data.(string)) })
	default:
		return nil, fmt.Errorf("range cannot iterate over a value of type %T", over.data)
	}
	return entries, nil
}

// bind declares a variable, or assigns to one. What an unknown condition assigns to a variable from outside it is unknown.
func (r *run) bind(name string, v value, assign bool) {
	old := r.variable(name)
	switch {
	case !assign || old == nil:
		r.variables = append(r.variables, variable{name, v, len(r.doubts)})
	case old.doubts < len(r.doubts):
		old.value = value{data: r.doubts[len(r.doubts)-1]}
	default:
		old.value = v
	}
}

func (r *run) variable(name string) *variable {
	for i := len(r.variables) - 1; i >= 0; i-- {
		if r.variables[i].name == name {
			return &r.variables[i]
		}
	}
	return nil
}
