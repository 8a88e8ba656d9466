package terraform

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// HashiCorp's parser is recursive, so these limits bound its stack.
const (
	maxSource    = 1 << 20
	maxOperators = 10_000
)

// A config is the files of one folder, which together are a module.
type config struct {
	files  []string
	blocks []*hclsyntax.Block
	// byAddress has each block by its type and labels, such as "variable.name".
	byAddress map[string]*hclsyntax.Block
	locals    map[string]*hclsyntax.Attribute
	// broken has the error of each file that does not parse.
	broken map[string]error
}

func isSource(path string) bool {
	extension := filepath.Ext(strings.TrimSuffix(path, ".json"))
	return (extension == ".tf" || extension == ".tofu") && !strings.HasPrefix(filepath.Base(path), ".")
}

// sourcesIn returns the files of a module. OpenTofu reads a .tofu file in place of the .tf file of the same name.
func sourcesIn(r *repo.Repo, dir string) []string {
	return slices.DeleteFunc(r.List(dir), func(path string) bool {
		return !isSource(path) || !r.IsFile(path) || r.IsFile(strings.TrimSuffix(path, ".tf")+".tofu")
	})
}

type configKey string

func configOf(r *repo.Repo, dir string) *config {
	return repo.Memo(r, configKey(dir), func() *config {
		c := newConfig(sourcesIn(r, dir))
		for _, overrides := range []bool{false, true} {
			for _, path := range c.files {
				if isOverride(path) == overrides {
					c.add(path, parseFile(r, path))
				}
			}
		}
		return c
	})
}

func newConfig(files []string) *config {
	return &config{files: files, byAddress: map[string]*hclsyntax.Block{}, locals: map[string]*hclsyntax.Attribute{}, broken: map[string]error{}}
}

func isOverride(path string) bool {
	path = strings.TrimSuffix(path, ".json")
	return strings.HasSuffix("_"+strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), "_override")
}

func (c *config) add(path string, f *file) {
	if f.err != nil {
		c.broken[path] = f.err
		return
	}
	for _, block := range f.body.Blocks {
		address := strings.Join(append([]string{block.Type}, block.Labels...), ".")
		switch earlier := c.byAddress[address]; {
		case block.Type == "locals":
			maps.Copy(c.locals, block.Body.Attributes)
		case earlier != nil && isOverride(path):
			earlier.Body = overridden(earlier.Body, block.Body)
		default:
			own := *block
			c.byAddress[address] = &own
			c.blocks = append(c.blocks, &own)
		}
	}
}

// overridden replaces the arguments of a block by name, and its nested blocks by type.
func overridden(body, override *hclsyntax.Body) *hclsyntax.Body {
	merged := *body
	merged.Attributes = maps.Clone(body.Attributes)
	maps.Copy(merged.Attributes, override.Attributes)
	merged.Blocks = slices.DeleteFunc(slices.Clone(body.Blocks), func(block *hclsyntax.Block) bool {
		return slices.ContainsFunc(override.Blocks, func(other *hclsyntax.Block) bool { return typeOf(other) == typeOf(block) })
	})
	merged.Blocks = append(merged.Blocks, override.Blocks...)
	return &merged
}

// typeOf returns the type of a nested block, or of those that a dynamic block makes.
func typeOf(block *hclsyntax.Block) string {
	if block.Type == "dynamic" && len(block.Labels) == 1 {
		return block.Labels[0]
	}
	return block.Type
}

// A file is parsed HCL: a body, or else a template.
type file struct {
	text     string
	body     *hclsyntax.Body
	template hclsyntax.Expression
	err      error
}

type fileKey string

func parseFile(r *repo.Repo, path string) *file {
	return repo.Memo(r, fileKey(path), func() *file {
		text, err := r.Text(path)
		if err == nil && isJSON(path) && isSource(path) {
			return parseJSON(path, text)
		}
		if err == nil {
			err = checkLimits(path, text, hclsyntax.LexConfig)
		}
		if err != nil {
			return &file{err: err}
		}
		parsed, problems := hclsyntax.ParseConfig(text, path, hcl.InitialPos)
		body, _ := parsed.Body.(*hclsyntax.Body)
		return &file{text: string(text), body: body, err: errorOf(problems)}
	})
}

func parseTemplate(path, text string) *file {
	if err := checkLimits(path, []byte(text), hclsyntax.LexTemplate); err != nil {
		return &file{err: err}
	}
	template, problems := hclsyntax.ParseTemplate([]byte(text), path, hcl.InitialPos)
	return &file{text: text, template: template, err: errorOf(problems)}
}

type lexer func([]byte, string, hcl.Pos) (hclsyntax.Tokens, hcl.Diagnostics)

func checkLimits(path string, text []byte, lex lexer) error {
	if len(text) > maxSource {
		return diag.Errorf(diag.Pos{File: path}, "a file of Terraform's is over the limit of %d MiB", maxSource>>20)
	}
	tokens, _ := lex(text, path, hcl.InitialPos) // The parser reports the same problems.
	depth := 0
	operators := 0
	for _, t := range tokens {
		switch t.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			depth++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(depth-1, 0)
		case hclsyntax.TokenTemplateControl:
			depth++
			operators++
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion, hclsyntax.TokenStar:
			operators++
		}
		if depth > input.MaxDepth || operators > maxOperators {
			return diag.Errorf(posOf(t.Range), "this file is over the limit of %d levels of nesting, or of %d operators", input.MaxDepth, maxOperators)
		}
	}
	return nil
}

func errorOf(problems hcl.Diagnostics) error {
	for _, p := range problems {
		if p.Severity == hcl.DiagError && p.Subject != nil {
			return diag.Errorf(posOf(*p.Subject), "not valid HCL: %s", strings.ToLower(p.Summary))
		}
	}
	if problems.HasErrors() {
		return errors.New("not valid HCL")
	}
	return nil
}

func posOf(r hcl.Range) diag.Pos {
	return diag.Pos{File: r.Filename, Line: r.Start.Line, Column: r.Start.Column}
}
