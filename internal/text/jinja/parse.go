package jinja

import (
	"errors"
	"fmt"
	"slices"

	statements "github.com/nikolalohinski/gonja/v2/builtins/control_structures"
	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/parser"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

// gonja's parser is recursive, so these limits bound its stack.
const (
	maxSource    = 1 << 20
	maxTagTokens = 1000
	maxNesting   = 50
)

// Compile parses source. It rejects a template that Render could not evaluate as Jinja does.
func Compile(source string) (*Template, error) {
	root, err := parse(source, config.New(), slices.Clip)
	if err != nil {
		return nil, err
	}
	c := compiler{names: map[string]bool{}}
	body := c.block(root.Nodes)
	if c.err != nil {
		return nil, c.err
	}
	return &Template{body: body, names: c.names}, nil
}

func parse(source string, settings *config.Config, rewrite func([]*tokens.Token) []*tokens.Token) (root *nodes.Template, err error) {
	defer func() {
		// gonja panics on some malformed tags.
		if recover() != nil {
			err = errors.New("a tag is malformed")
		}
	}()
	if len(source) > maxSource {
		return nil, fmt.Errorf("a template is limited to %d MiB", maxSource>>20)
	}
	list, err := bounded(tokens.LexAll(source, settings))
	if err != nil {
		return nil, err
	}
	// The parser gets no loader, since no allowed tag reads another file.
	root, err = parser.NewParser("", tokens.NewStream(rewrite(list)), settings, nil, tags{}).Parse()
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return root, err
}

// bounded returns the tokens of a stream, or an error if a tag is too long or too deeply nested.
func bounded(stream *tokens.Stream) ([]*tokens.Token, error) {
	var list []*tokens.Token
	opened := 0
	depth := 0
	for ; !stream.End(); stream.Next() {
		t := stream.Current()
		if t.Type == tokens.BlockBegin || t.Type == tokens.VariableBegin || t.Type == tokens.CommentBegin {
			opened = len(list)
		}
		if len(list) == opened+1 && list[opened].Type == tokens.BlockBegin {
			depth += nesting[t.Val]
		}
		list = append(list, t)
		if len(list)-opened > maxTagTokens || depth > maxNesting {
			return nil, fmt.Errorf("a tag is limited to %d words and signs, and %d levels of nesting", maxTagTokens, maxNesting)
		}
	}
	if stream.IsError() {
		return nil, errors.New(stream.Current().Val)
	}
	return list, nil
}

var nesting = map[string]int{"if": 1, "for": 1, "raw": 1, "endif": -1, "endfor": -1, "endraw": -1}

// tags gives the parser the statements that a template may use.
type tags struct{}

func (tags) Get(name string) (parser.ControlStructureParser, bool) {
	switch name {
	case "if", "for", "raw":
		return statements.All.Get(name)
	case "set":
		return parseAssignment, true
	}
	return func(_, _ *parser.Parser) (nodes.ControlStructure, error) {
		return nil, fmt.Errorf("{%% %s %%} is not supported here; the tags are if, for, set and raw", name)
	}, true
}

// An assignment is {% set name = value %}. It replaces gonja's own node, whose fields are unexported.
type assignment struct {
	*nodes.Name
	value nodes.Output
}

func parseAssignment(_, args *parser.Parser) (nodes.ControlStructure, error) {
	malformed := errors.New("an assignment is {% set name = value %}")
	a := &assignment{Name: &nodes.Name{Name: args.Match(tokens.Name)}}
	if a.Name.Name == nil || args.Match(tokens.Assign) == nil {
		return nil, malformed
	}
	var err error
	a.value.Expression, err = args.ParseExpression()
	if err != nil {
		return nil, err
	}
	a.value.Condition, a.value.Alternative, err = args.ParseCondition()
	if err != nil {
		return nil, err
	}
	if !args.End() {
		return nil, malformed
	}
	return a, nil
}
