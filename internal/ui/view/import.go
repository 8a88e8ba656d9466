package view

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"gpufleet.dev/gpufleet/internal/analysis/adopt"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Imported reports the fleet that import wrote to dir, what the fleet leaves out, and
// the result of checking it against the input.
func Imported(w io.Writer, style Style, dir string, adoptions []*adopt.Adoption) error {
	p := &page{Style: style}
	for i, a := range adoptions {
		if i > 0 {
			p.linef("")
		}
		p.adoption(dir, a)
	}
	return p.flush(w)
}

func (p *page) adoption(dir string, a *adopt.Adoption) {
	var paths []string
	for _, f := range a.Files("") {
		paths = append(paths, filepath.Join(dir, f.Path))
	}
	p.linef("%s: wrote %s", p.Paint(Bold, Safe(a.Source.Name)), Safe(strings.Join(paths, " and ")))
	p.linef("  profile %s, %s", Safe(a.Fleet.Profile.Selection), diag.Count(len(a.Fleet.Pools), "pool"))
	table := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, pool := range a.Fleet.Pools {
		_, _ = fmt.Fprintf(table, "  %s\t%s\t%s × %s\t%s\n",
			Safe(pool.Name), diag.Count(a.Members[pool.Name], "node"), pool.GPUs, pool.Model, Safe(poolOffer(pool)))
	}
	_ = table.Flush() // Writing to a page cannot fail.
	for _, e := range a.Outside {
		p.linef("  %s %s: %s", p.Paint(Yellow, "in no pool:"), Safe(diag.List(e.Nodes)), Safe(e.Why))
	}
	for _, note := range a.Notes {
		p.linef("  %s %s", p.Paint(Cyan, "note:"), Safe(note))
	}
	if errors := a.Source.Findings.Count(diag.Error); errors > 0 {
		p.linef("  %s The input has %s of its own, which gpufleet check explains.", p.Paint(Cyan, "note:"), diag.Count(errors, "error"))
	}
	for _, step := range a.ToSupply {
		p.linef("  %s %s", p.Paint(Yellow, "to do:"), Safe(step))
	}
	for _, problem := range a.Problems {
		p.linef("  %s %s", p.Paint(Red, "error:"), Safe(problem))
	}
	if len(a.Problems) == 0 && len(a.Fleet.Pools) > 0 {
		p.linef("  %s no new error, no resource renamed, no node drained.", p.Paint(Green, "Checked against the input:"))
		if len(a.ToSupply) > 0 {
			p.linef("  It cannot be rendered until you have done the to-do items above.")
		}
		p.linef("  Run the first render with --live, so that it keeps the config that the nodes use:")
		p.linef("    gpufleet render %s --cluster %s --live --out rendered", Safe(render.Quote(dir)), Safe(render.Quote(a.Source.Name)))
	}
}

func poolOffer(pool *fleet.Pool) string {
	var devices []string
	for _, d := range pool.Devices {
		devices = append(devices, d.String())
	}
	return string(pool.Advertiser) + ": " + strings.Join(devices, ", ")
}
