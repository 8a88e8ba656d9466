package view

import (
	"io"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/internal/render"
)

// Rendered says what was written to dir, and how to install it.
func Rendered(w io.Writer, style Style, dir string, folders []*render.Folder, removed []string) error {
	p := &page{Style: style}
	for _, folder := range folders {
		path := filepath.Join(dir, folder.Cluster)
		if len(folder.Files) == 0 {
			p.linef("%s: no pools, so nothing to install", p.Paint(Bold, Safe(folder.Cluster)))
			continue
		}
		var names []string
		for _, f := range folder.Files {
			names = append(names, f.Name)
		}
		p.linef("%s: %s", p.Paint(Bold, Safe(path)), strings.Join(names, ", "))
		if len(folder.Kept) > 0 {
			p.linef("  kept, as nodes may still use it: %s", Safe(strings.Join(folder.Kept, "; ")))
		}
		for _, c := range folder.Commands {
			if c.Line == "" {
				p.linef("  %s", Safe(c.Comment))
			}
		}
		p.linef("  install with: sh %s", Safe(render.Quote(filepath.Join(path, render.InstallFile))))
	}
	for _, path := range removed {
		p.linef("removed %s", Safe(path))
		if filepath.Base(path) == render.DRAFile {
			p.linef("  No node uses the DRA driver, so its release can be uninstalled.")
		}
	}
	return p.flush(w)
}
