package report_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/report"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// parsed reads a comment as GitHub's Markdown. It returns everything that is not code, and separately the code spans.
func parsed(t *testing.T, r *report.Report) (prose []string, spans string) {
	source := []byte(written(t, r.Markdown))
	document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		switch words, isText := n.(*ast.Text); {
		case !entering:
		case !isText:
			prose = append(prose, kindMark+n.Kind().String())
		case n.Parent().Kind() == ast.KindCodeSpan:
			spans += string(words.Value(source)) + "\n"
		default:
			prose = append(prose, string(words.Value(source)))
		}
		return ast.WalkContinue, nil
	})
	return prose, spans
}

// kindMark begins the name of a node of Markdown, to tell it from text.
const kindMark = "\x00"

// markup returns the kinds of the nodes, apart from code spans.
func markup(prose []string) []string {
	return slices.DeleteFunc(slices.Clone(prose), func(s string) bool { return !strings.HasPrefix(s, kindMark) || s == kindMark+"CodeSpan" })
}

func TestASentenceIsProseWithItsNamesAsCode(t *testing.T) {
	findings := findingsOf("prod", 1)
	findings[0].Message = "1. 2 nodes (gh-22, gh-23) would lose nvidia.com/gpu: see deadbeef"
	findings[0].Fix = "pass --force to apply"
	comment := written(t, report.OfLayout(view.Layout{}, findings).Markdown)
	for _, want := range []string{"`1`. 2 nodes (`gh-22`, `gh-23`) would lose `nvidia.com/gpu`: see `deadbeef`\n", "fix: pass `--force` to apply\n"} {
		if !strings.Contains(comment, want) {
			t.Errorf("the comment lacks %q:\n%s", want, comment)
		}
	}
}

func TestOddNamesStayTextInAComment(t *testing.T) {
	for _, reportOf := range []func(string) *report.Report{
		func(name string) *report.Report { return showOf(name, 2) },
		func(name string) *report.Report { return planOf(t, name, 2) },
	} {
		want, _ := parsed(t, reportOf("plain"))
		for _, name := range append([]string{"`", "``a", " a ", "a\\"}, oddNames...) {
			got, spans := parsed(t, reportOf(name))
			if diff := cmp.Diff(markup(want), markup(got)); diff != "" {
				t.Errorf("%q changes the markup:\n%s", name, diff)
			}
			for _, text := range got {
				if strings.ContainsAny(text, "@#<>$[]`\\") || strings.Contains(text, "www.") || strings.Contains(text, ":tada:") {
					t.Errorf("%q leaves %q outside code", name, text)
				}
			}
			if !strings.Contains(spans, view.Safe(name)) {
				t.Errorf("%q is in no code span as it was given", name)
			}
		}
	}
}

func TestACommentFitsAPullRequest(t *testing.T) {
	for _, scene := range []struct {
		name  string
		count int
	}{{"n", 5000}, {strings.Repeat("n", 63), 100}, {strings.Repeat("é", 150), 100}, {strings.Repeat("`", 70000), 2}} {
		for _, r := range []*report.Report{showOf(scene.name, scene.count), planOf(t, scene.name, scene.count)} {
			if comment := written(t, r.Markdown); len(comment) > 65536 || !strings.Contains(comment, "Left out here") {
				t.Errorf("%d names of %d bytes give %d bytes, or leave nothing out", scene.count, len(scene.name), len(comment))
			}
		}
	}
	comment := written(t, planOf(t, "n", 5000).Markdown)
	for _, want := range []string{"5005 nodes to drain", "Left out here: 4980 of 5000.", "### Capacity", "### Nodes", "### Before apply", "```sh"} {
		if !strings.Contains(comment, want) {
			t.Errorf("the comment lacks %q", want)
		}
	}
}

func TestWarningsDoNotCrowdAnErrorOutOfAComment(t *testing.T) {
	findings := findingsOf("early", 100)
	for i := range findings {
		findings[i].Severity = diag.Warning
	}
	comment := written(t, report.OfLayout(view.Layout{}, append(findings, findingsOf("late", 1)...)).Markdown)
	if !strings.Contains(comment, "**error** `drift`: late") {
		t.Error(comment)
	}
}

func TestAPlanSaysWhereTodayIsNotAsDrawn(t *testing.T) {
	comment := written(t, campusPlan(t, plan.Options{}, func(p *view.PlanReport) {
		p.Nodes[1].Before.Resources = map[string]int{"nvidia.com/gpu": 1}
	}).Markdown)
	if strings.Count(comment, "today it advertises") != 1 || !strings.Contains(comment, "today it advertises 1 of `nvidia.com/gpu`, where its settings give 2") {
		t.Error(comment)
	}
}
