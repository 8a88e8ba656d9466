package view

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// foldersShown is the most folders that are listed one by one. More than that are summarised.
const foldersShown = 10

// Rendered says what was written to dir, and how to install it.
func Rendered(w io.Writer, style Style, dir string, folders []*render.Folder, removed []string) error {
	p := &page{Style: style}
	if len(folders) > foldersShown {
		p.manyFolders(dir, folders)
	} else {
		for _, folder := range folders {
			p.folder(filepath.Join(dir, folder.Cluster), folder)
		}
	}
	var afterwards []string
	for _, path := range removed {
		p.linef("removed %s", Safe(path))
		if text := folders[0].Target.AfterRemoval(dir, path); text != "" && !slices.Contains(afterwards, text) {
			afterwards = append(afterwards, text)
		}
	}
	for _, text := range afterwards {
		p.linef("  %s", text)
	}
	p.notes(folders)
	return p.flush(w)
}

// Compared says how dir differs from the folders.
func Compared(w io.Writer, style Style, dir string, folders []*render.Folder, mismatches []render.Mismatch) error {
	p := &page{Style: style}
	for _, m := range mismatches {
		p.linef("%s %s", p.Paint(Bold, Safe(m.Path)), m.What)
	}
	if len(mismatches) == 0 {
		p.linef("%s is up to date for %s", p.Paint(Bold, Safe(dir)), diag.Count(len(folders), "cluster"))
	}
	p.notes(folders)
	return p.flush(w)
}

func (p *page) folder(path string, folder *render.Folder) {
	if len(folder.Files) == 0 {
		p.linef("%s: %s, so nothing to install", p.Paint(Bold, Safe(folder.Cluster)), folder.Target.WhyEmpty)
		return
	}
	p.linef("%s: %s", p.Paint(Bold, Safe(path)), Safe(namesOf(folder.Files)))
	if len(folder.Secrets) > 0 {
		p.linef("  %s in %s, which Git ignores", diag.Count(len(folder.Secrets), "credential"), Safe(filepath.Join(path, filepath.Dir(folder.Secrets[0].Name))))
	}
	p.kept("  ", folder)
	for _, c := range folder.Commands {
		if c.Line == "" {
			p.linef("  %s", Safe(c.Comment))
		}
	}
	p.howToInstall(folder.Target, func(name string) string { return Safe(render.Quote(filepath.Join(path, name))) })
	if len(folder.Autoscaler) > 0 {
		p.linef("%s: %s", p.Paint(Bold, Safe(filepath.Join(path, render.AutoscalerFolder))), Safe(namesOf(folder.Autoscaler)))
		p.linef("  nothing installs these; each begins with when and how to apply it")
	}
}

func namesOf(files []render.File) string {
	var names []string
	for _, f := range files {
		names = append(names, f.Name)
	}
	return strings.Join(names, ", ")
}

func (p *page) manyFolders(dir string, folders []*render.Folder) {
	written := 0
	files := 0
	for _, folder := range folders {
		written += min(len(folder.Files), 1)
		files += len(folder.Files) + len(folder.Autoscaler)
	}
	p.linef("%s: %s for %d of %s", p.Paint(Bold, Safe(dir)), diag.Count(files, "file"), written, diag.Count(len(folders), "cluster"))
	for _, folder := range folders {
		p.kept("  "+Safe(folder.Cluster)+": ", folder)
	}
	p.howToInstall(folders[0].Target, func(name string) string { return Safe(render.Quote(filepath.Join(dir, "CLUSTER", name))) })
}

func (p *page) kept(prefix string, folder *render.Folder) {
	if len(folder.Kept) > 0 {
		p.linef("%skept, as nodes may still use it: %s", prefix, Safe(strings.Join(folder.Kept, "; ")))
	}
}

func (p *page) howToInstall(target *render.Target, path func(name string) string) {
	for _, line := range target.HowToInstall(path) {
		p.linef("  %s", line)
	}
}

// RenderNotes says what is left for the user to do.
func RenderNotes(w io.Writer, style Style, folders []*render.Folder) error {
	p := &page{Style: style}
	p.notes(folders)
	return p.flush(w)
}

// notes writes each distinct note once, with the clusters that it applies to.
func (p *page) notes(folders []*render.Folder) {
	var order []string
	clusters := map[string][]string{}
	for _, folder := range folders {
		for _, note := range folder.Notes {
			if clusters[note] == nil {
				order = append(order, note)
			}
			clusters[note] = append(clusters[note], folder.Cluster)
		}
	}
	for _, note := range order {
		lines := strings.Split(note, "\n")
		p.linef("%s %s: %s", p.Paint(Yellow, "note"), Safe(diag.List(clusters[note])), Safe(lines[0]))
		for _, line := range lines[1:] {
			p.linef("  %s", Safe(line))
		}
	}
}
