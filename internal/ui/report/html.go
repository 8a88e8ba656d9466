package report

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

//go:embed page
var pageFiles embed.FS

// The page initially shows this many rows, nodes of a row, and entries of a list. A
// button shows more, and the filter searches them all.
const (
	firstRows    = 30
	firstMembers = 10
	firstEntries = 20
	// mostUseRows bounds each table of use.
	mostUseRows = 200
)

// A page is a Report as the templates need it.
type page struct {
	*Report
	Style  template.CSS
	Script template.JS
	Policy string

	Facets   []*facet
	Sections []section
	// Drawings are the distinct stacks of the rows that start hidden. The script copies them into a row
	// when it is shown, which keeps the page of a large and varied fleet small.
	Drawings []stack
	drawn    map[string]int
}

// A section is one cluster's rows.
type section struct {
	Name string
	Rows []pageRow
}

// A planPart is the sections that each cluster's plan has to itself.
type planPart struct {
	*view.PlanReport
	Several bool
	index   int
}

// ID returns a section's id, which is unique in the page.
func (p planPart) ID(section string) string {
	if p.Several {
		return section + "-" + strconv.Itoa(p.index)
	}
	return section
}

type pageRow struct {
	*row
	page   *page
	Hidden bool
	// Choices are the drop-down options that match the row, and Terms are the search words that do.
	Choices, Terms string
}

// HTML writes one self-contained page. Its Content Security Policy allows no other style or script.
func (r *Report) HTML(w io.Writer) error {
	style := pageFile("style.css")
	script := pageFile("filter.js")
	p := &page{
		Report: r, Style: template.CSS(style), Script: template.JS(script), drawn: map[string]int{},
		Policy: fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; base-uri 'none'; form-action 'none'", hash(style), hash(script)),
	}
	facets := newFacets(r)
	p.Facets = slices.DeleteFunc(slices.Clone(facets), func(f *facet) bool { return len(f.Options) < 2 || len(f.Options) > mostOptions })
	for _, c := range r.Clusters {
		s := section{Name: c.Name}
		for i, row := range c.Rows {
			s.Rows = append(s.Rows, pageRow{row, p, i >= firstRows, choices(p.Facets, c, row), terms(facets, c, row)})
		}
		p.Sections = append(p.Sections, s)
	}
	var out bytes.Buffer
	if err := templates().Execute(&out, p); err != nil {
		return err
	}
	_, err := out.WriteTo(w)
	return err
}

// Drawn adds any new stacks to Drawings, and returns the index of each stack there.
func (r pageRow) Drawn(stacks []stack) string {
	p := r.page
	indexes := make([]string, len(stacks))
	for i, s := range stacks {
		look := fmt.Sprint(s)
		if _, has := p.drawn[look]; !has {
			p.drawn[look] = len(p.Drawings)
			p.Drawings = append(p.Drawings, s)
		}
		indexes[i] = strconv.Itoa(p.drawn[look])
	}
	return strings.Join(indexes, " ")
}

var indentation = regexp.MustCompile(`\r?\n\s*`)

// pageFile returns an embedded file without indentation. It also removes carriage
// returns, since a browser removes them before it checks a hash.
func pageFile(name string) string {
	data, err := pageFiles.ReadFile("page/" + name)
	if err != nil {
		panic(err) // The file is part of the program.
	}
	return indentation.ReplaceAllString(string(data), "\n")
}

func hash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

var templates = sync.OnceValue(func() *template.Template {
	t := template.New("page").Funcs(template.FuncMap{
		"text": view.Safe, "count": diag.Count, "notes": view.Notes, "needs": view.TemplateNeeds, "some": diag.List,
		"part":          func(r *Report, i int) planPart { return planPart{r.Plans[i], r.Several, i} },
		"list":          func(names []string) string { return view.Safe(strings.Join(names, ", ")) },
		"short":         func(names []string) bool { return diag.List(names) == strings.Join(names, ", ") },
		"minus":         func(a, b int) int { return a - b },
		"firstMembers":  func() int { return firstMembers },
		"firstRows":     func() int { return firstRows },
		"mostUseRows":   func() int { return mostUseRows },
		"unusableTitle": func() string { return view.UnusableTitle },
		"firstEntries":  func() int { return firstEntries },
	})
	return template.Must(t.Parse(pageFile("page.html") + pageFile("nodes.html") + pageFile("use.html") + pageFile("plan.html") + pageFile("install.html")))
})
