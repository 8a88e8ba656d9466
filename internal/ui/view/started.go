package view

import (
	"io"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Started reports that init wrote a starter fleet to dir, and suggests commands to try.
func Started(w io.Writer, dir string, files int) error {
	path := func(below ...string) string { return argument(dir, below...) }
	var p page
	p.linef("Wrote %s to %s. Try:", diag.Count(files, "file"), path())
	p.linef("  gpufleet show %s", path())
	p.linef("  gpufleet plan %s %s --cluster campus", path(), path("snapshots", "campus.yaml"))
	p.linef("Each file in %s is a cluster, and its pools are in %s.", path("fleet"), path("values", "clusters"))
	return p.flush(w)
}

// StartedMinimal says what init --minimal wrote, and what to do next.
func StartedMinimal(w io.Writer, dir string, files int) error {
	var p page
	p.linef("Wrote %s to %s. Put your nodes and their GPUs under pools in %s, and try:", diag.Count(files, "file"), argument(dir), argument(dir, "values.yaml"))
	p.linef("  gpufleet show %s", argument(dir))
	return p.flush(w)
}

// argument returns a path below dir as one word of a command.
func argument(dir string, below ...string) string {
	name := filepath.Join(append([]string{dir}, below...)...)
	if strings.HasPrefix(name, "-") {
		name = "./" + name
	}
	return Safe(render.Quote(name))
}
