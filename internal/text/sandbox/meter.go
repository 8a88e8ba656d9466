package sandbox

import (
	"maps"
	"slices"
	"strconv"
	"text/template/parse"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// text/template has no hook for counting its work, so meter inserts calls to these functions into each parse tree.
const (
	// stepFunction spends the cost of one pass through a template or the body of a loop.
	stepFunction = "_step"
	// weighFunction spends the cost of a value that text/template itself prints, compares, ranges over or gets from a method.
	weighFunction = "_weigh"
)

type meterer struct {
	*Template
	// newlines lists the offset of each newline in the file.
	newlines []int
	nodes    int
	err      error
}

// meter rewrites the parse trees of t so that executing them counts against the Run's limit on work.
func meter(t *Template, text string) error {
	m := &meterer{Template: t}
	for i := range len(text) {
		if text[i] == '\n' {
			m.newlines = append(m.newlines, i)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.defined)) {
		m.meteredList(t.defined[name].Root, 0)
	}
	return m.err
}

func (m *meterer) line(pos parse.Pos) int {
	before, _ := slices.BinarySearch(m.newlines, int(pos))
	return before + 1
}

func (m *meterer) enter(pos parse.Pos, depth int) bool {
	m.nodes++
	if depth > maxDepth && m.err == nil {
		m.err = diag.Errorf(diag.Pos{File: m.path, Line: m.line(pos)}, "nested deeper than the limit of %d levels", maxDepth)
	}
	return m.err == nil
}

func (m *meterer) meteredList(list *parse.ListNode, depth int) {
	before := m.nodes
	m.list(list, depth)
	step := call(list.Pos, stepFunction, number(list.Pos, m.nodes-before+1))
	list.Nodes = slices.Insert(list.Nodes, 0, parse.Node(action(step)))
}

func (m *meterer) list(list *parse.ListNode, depth int) {
	if list == nil || !m.enter(list.Pos, depth) {
		return
	}
	for i, node := range list.Nodes {
		m.nodes++
		// The template action becomes a call of include, so that it counts towards the limit on depth.
		if n, ok := node.(*parse.TemplateNode); ok {
			node = asInclude(n)
			list.Nodes[i] = node
		}
		switch n := node.(type) {
		case *parse.TextNode:
			if len(n.Text) > 0 {
				m.lines[&n.Text[0]] = m.line(n.Pos)
			}
		case *parse.ActionNode:
			m.pipe(n.Pipe, depth)
			if len(n.Pipe.Decl) == 0 {
				m.weigh(n.Pipe)
			}
		case *parse.IfNode:
			m.branch(&n.BranchNode, m.list, depth+1)
		case *parse.WithNode:
			m.branch(&n.BranchNode, m.list, depth+1)
		case *parse.RangeNode:
			m.branch(&n.BranchNode, m.meteredList, depth+1)
			m.weigh(n.Pipe)
		}
	}
}

func (m *meterer) branch(n *parse.BranchNode, body func(*parse.ListNode, int), depth int) {
	m.pipe(n.Pipe, depth)
	body(n.List, depth)
	m.list(n.ElseList, depth)
}

func (m *meterer) pipe(p *parse.PipeNode, depth int) {
	if !m.enter(p.Pos, depth) {
		return
	}
	for _, command := range p.Cmds {
		function, _ := command.Args[0].(*parse.IdentifierNode)
		compares := function != nil && (function.Ident == "eq" || function.Ident == "ne")
		for i, arg := range command.Args {
			m.nodes++
			if chain, ok := arg.(*parse.ChainNode); ok {
				arg = chain.Node
			}
			if inner, ok := arg.(*parse.PipeNode); ok {
				m.pipe(inner, depth+1)
			}
			// A comparison that fails prints its operands, so they are metered too.
			if i > 0 && (compares && arg.Type() != parse.NodeString || readsFiles(command.Args[i])) {
				command.Args[i] = m.weighed(command.Args[i])
			}
		}
	}
	for i := len(p.Cmds) - 1; i >= 0; i-- {
		if readsFiles(p.Cmds[i].Args[0]) {
			p.Cmds = slices.Insert(p.Cmds, i+1, m.weighing(p.Pos))
		}
	}
}

// readsFiles reports whether a node may call a method of Files that makes a copy.
func readsFiles(node parse.Node) bool {
	var names []string
	switch n := node.(type) {
	case *parse.FieldNode:
		names = n.Ident
	case *parse.VariableNode:
		names = n.Ident
	case *parse.ChainNode:
		names = n.Field
	}
	return len(names) > 0 && slices.Contains([]string{"GetBytes", "Lines", "Glob", "AsConfig", "AsSecrets"}, names[len(names)-1])
}

func (m *meterer) weighed(arg parse.Node) parse.Node {
	return pipeline(m.weighing(arg.Position(), arg))
}

func (m *meterer) weighing(pos parse.Pos, arg ...parse.Node) *parse.CommandNode {
	return call(pos, weighFunction, append([]parse.Node{number(pos, m.line(pos))}, arg...)...)
}

func (m *meterer) weigh(p *parse.PipeNode) {
	p.Cmds = append(p.Cmds, m.weighing(p.Pos))
}

func asInclude(n *parse.TemplateNode) *parse.ActionNode {
	var data parse.Node = &parse.NilNode{NodeType: parse.NodeNil, Pos: n.Pos}
	if n.Pipe != nil {
		data = n.Pipe
	}
	name := &parse.StringNode{NodeType: parse.NodeString, Pos: n.Pos, Quoted: strconv.Quote(n.Name), Text: n.Name}
	return action(call(n.Pos, "include", name, data))
}

func call(pos parse.Pos, function string, args ...parse.Node) *parse.CommandNode {
	return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: pos, Args: append([]parse.Node{parse.NewIdentifier(function).SetPos(pos)}, args...)}
}

func number(pos parse.Pos, n int) *parse.NumberNode {
	return &parse.NumberNode{NodeType: parse.NodeNumber, Pos: pos, IsInt: true, Int64: int64(n), Text: strconv.Itoa(n)}
}

func pipeline(c *parse.CommandNode) *parse.PipeNode {
	return &parse.PipeNode{NodeType: parse.NodePipe, Pos: c.Pos, Cmds: []*parse.CommandNode{c}}
}

func action(c *parse.CommandNode) *parse.ActionNode {
	return &parse.ActionNode{NodeType: parse.NodeAction, Pos: c.Pos, Pipe: pipeline(c)}
}
