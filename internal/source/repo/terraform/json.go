package terraform

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func isJSON(path string) bool { return filepath.Ext(path) == ".json" }

// labelCounts has the top-level blocks that matter, with how many labels each has.
var labelCounts = map[string]int{"resource": 2, "data": 2, "module": 1, "variable": 1, "output": 1, "locals": 0}

// nestedBlocks is the same for the blocks of a resource. Only a provider's schema tells them from arguments.
var nestedBlocks = map[string]int{"set": 0, "set_list": 0, "set_sensitive": 0, "set_wo": 0, "postrender": 0, "metadata": 0, "dynamic": 1, "content": 0}

// A translator turns Terraform's JSON syntax into the tree of its native one.
type translator struct {
	// whole is the range of the file.
	whole hcl.Range
	err   error
}

func parseJSON(path string, text []byte) *file {
	documents, err := repo.ParseDocuments(path, text)
	t := &translator{whole: hcl.Range{Filename: path, End: hcl.Pos{Byte: len(text)}}, err: err}
	body := &hclsyntax.Body{}
	for _, f := range values.Merge(documents...).Fields() {
		if count, matters := labelCounts[f.Key]; matters {
			body.Blocks = append(body.Blocks, t.blocks(f.Key, nil, count, f.Value)...)
		}
	}
	return &file{text: string(text), body: body, err: t.err}
}

func rangeAt(pos diag.Pos) hcl.Range {
	start := hcl.Pos{Line: pos.Line, Column: pos.Column}
	return hcl.Range{Filename: pos.File, Start: start, End: start}
}

// blocks returns those that v has below count levels of labels. Any level may be a list.
func (t *translator) blocks(kind string, labels []string, count int, v *values.Value) []*hclsyntax.Block {
	var found []*hclsyntax.Block
	for _, item := range v.Items() {
		found = append(found, t.blocks(kind, labels, count, item)...)
	}
	if len(labels) == count && v.Kind() == values.Map {
		return []*hclsyntax.Block{{Type: kind, Labels: labels, Body: t.body(kind, v), TypeRange: rangeAt(v.Pos()), CloseBraceRange: t.whole}}
	}
	for _, f := range v.Fields() {
		found = append(found, t.blocks(kind, append(slices.Clip(labels), f.Key), count, f.Value)...)
	}
	return found
}

func (t *translator) body(kind string, v *values.Value) *hclsyntax.Body {
	body := &hclsyntax.Body{Attributes: hclsyntax.Attributes{}}
	mayNest := kind == "resource" || kind == "dynamic"
	for _, f := range v.Without("//").Fields() {
		if count, isBlock := nestedBlocks[f.Key]; isBlock && mayNest && f.Value.Kind() >= values.List {
			body.Blocks = append(body.Blocks, t.blocks(f.Key, nil, count, f.Value)...)
			continue
		}
		read := t.template
		switch kind + "." + f.Key {
		case "variable.default":
			read = constant
		case "variable.type", "resource.provider", "module.providers", "dynamic.iterator":
			read = t.code
		}
		body.Attributes[f.Key] = &hclsyntax.Attribute{Name: f.Key, Expr: expressionFor(f.Value, read), SrcRange: rangeAt(f.Pos), NameRange: rangeAt(f.Pos)}
	}
	return body
}

// expressionFor returns the expression of a tree, whose keys and strings go through read.
func expressionFor(v *values.Value, read func(text *values.Value) hclsyntax.Expression) hclsyntax.Expression {
	switch v.Kind() {
	case values.String:
		return read(v)
	case values.List:
		list := &hclsyntax.TupleConsExpr{SrcRange: rangeAt(v.Pos())}
		for _, item := range v.Items() {
			list.Exprs = append(list.Exprs, expressionFor(item, read))
		}
		return list
	case values.Map:
		object := &hclsyntax.ObjectConsExpr{SrcRange: rangeAt(v.Pos())}
		for _, f := range v.Fields() {
			object.Items = append(object.Items, hclsyntax.ObjectConsItem{KeyExpr: read(values.NewString(f.Pos, f.Key)), ValueExpr: expressionFor(f.Value, read)})
		}
		return object
	}
	return constant(v)
}

func constant(v *values.Value) hclsyntax.Expression {
	return &hclsyntax.LiteralValueExpr{Val: scalarOf(v), SrcRange: rangeAt(v.Pos())}
}

func (t *translator) code(text *values.Value) hclsyntax.Expression {
	return t.parse(text, hclsyntax.LexExpression, hclsyntax.ParseExpression)
}

func (t *translator) template(text *values.Value) hclsyntax.Expression {
	return t.parse(text, hclsyntax.LexTemplate, hclsyntax.ParseTemplate)
}

func (t *translator) parse(text *values.Value, lex lexer, parse func([]byte, string, hcl.Pos) (hclsyntax.Expression, hcl.Diagnostics)) hclsyntax.Expression {
	at := rangeAt(text.Pos())
	if err := checkLimits(at.Filename, []byte(text.Text()), lex); err != nil {
		t.err = cmp.Or(t.err, err)
		return constant(text)
	}
	e, problems := parse([]byte(text.Text()), at.Filename, at.Start)
	if t.err == nil && problems.HasErrors() {
		t.err = diag.Errorf(text.Pos(), "not valid HCL: %s", strings.ToLower(problems[0].Summary))
	}
	// The lines of a string are one line of the file.
	_ = hclsyntax.VisitAll(e, func(node hclsyntax.Node) hcl.Diagnostics {
		if literal, isLiteral := node.(*hclsyntax.LiteralValueExpr); isLiteral {
			literal.SrcRange = at
		}
		return nil
	})
	return e
}
