// Package repotest runs readers on small repositories, for their tests.
package repotest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Run runs each archive in testdata. Its files are a repository, and its comment, less the lines
// that begin with #, is what Describe must return. With UPDATE=1 it rewrites the comments.
func Run(t *testing.T, readers ...repo.Reader) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join("testdata", "*.txtar"))
	if len(paths) == 0 {
		t.Fatal("there is no testdata")
	}
	for _, path := range paths {
		path, _ := filepath.Abs(path)
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) { runArchive(t, path, readers) })
	}
}

func runArchive(t *testing.T, path string, readers []repo.Reader) {
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := txtar.Write(archive, dir); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	got := Describe(Deploy(t, ".", readers...))
	var remarks, want string
	for line := range strings.Lines(string(archive.Comment)) {
		if strings.HasPrefix(line, "#") {
			remarks += line
		} else if line != "\n" {
			want += line
		}
	}
	if os.Getenv("UPDATE") != "" {
		archive.Comment = []byte(remarks + got + "\n")
		if err := os.WriteFile(path, txtar.Format(archive), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Deploy deploys a directory.
func Deploy(t testing.TB, dir string, readers ...repo.Reader) *repo.Outcome {
	t.Helper()
	folder, err := input.List(dir)
	if err != nil {
		t.Fatal(err)
	}
	in := repo.Input{Folders: []*input.Folder{folder}}
	for _, path := range folder.Documents() {
		text, _ := input.ReadFile(path)
		documents, _ := repo.ParseDocuments(path, text)
		objects := slices.DeleteFunc(documents, func(doc *values.Value) bool { return !repo.IsForControllers(repo.RefOf(doc)) })
		if !repo.Hidden(dir, path) {
			in.Given = append(in.Given, repo.Given{Path: path, Objects: objects})
		}
	}
	outcome, err := repo.Deploy(t.Context(), readers, in)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

// Describe lists what each root sends to each cluster: every value of every release with its line, and the names of the objects.
func Describe(outcome *repo.Outcome) string {
	var b strings.Builder
	for _, root := range outcome.Roots {
		if root.Err != nil {
			fmt.Fprintf(&b, "%s fails: %v\n", root.Path, root.Err)
			continue
		}
		for _, part := range root.Parts {
			if text := describePart(part); text != "" {
				fmt.Fprintf(&b, "%s to %s\n%s", root.Path, cmp.Or(part.Cluster, "any cluster"), text)
			}
		}
	}
	return b.String()
}

func describePart(part *repo.Part) string {
	var b strings.Builder
	for _, r := range part.Releases {
		describeRelease(&b, r)
	}
	for _, object := range part.Objects {
		ref := repo.RefOf(object)
		fmt.Fprintf(&b, "  %s %s  %s\n", ref.Kind, strings.TrimPrefix(ref.Namespace+"/"+ref.Name, "/"), line(object.Pos()))
		if ref.Group == "nvidia.com" {
			describeValues(&b, "spec", object.Get("spec"), object.Get("spec"))
		}
	}
	for _, note := range part.Refusals {
		fmt.Fprintf(&b, "  refused  %s: %s\n", line(note.Pos), note.Message)
	}
	for _, note := range part.Unset {
		fmt.Fprintf(&b, "  unset  %s: %s\n", line(note.Pos), note.Message)
	}
	for _, s := range part.Unread {
		fmt.Fprintf(&b, "  unread %s  %s: %s\n", s.Chart, line(s.Pos), s.Message)
	}
	for _, s := range part.Unused {
		fmt.Fprintf(&b, "  unused %s  %s: %s\n", s.Chart, line(s.Pos), s.Message)
	}
	return b.String()
}

func describeRelease(b *strings.Builder, r *helm.Release) {
	version := "of unknown version"
	if r.Version.Known {
		version = cmp.Or(r.Version.Value, "of any version")
	}
	fmt.Fprintf(b, "  %s %s as %s/%s by %s  %s\n", r.Chart, version, r.Namespace, r.Install.Release, r.Tool, line(r.Pos))
	if r.Conditional {
		fmt.Fprintln(b, "    conditional")
	}
	merged := r.Merge()
	describeValues(b, "", merged.All, merged.Certain)
	for _, note := range merged.Missing {
		fmt.Fprintf(b, "    missing  %s: %s\n", line(note.Pos), note.Message)
	}
	for _, err := range merged.Invalid {
		fmt.Fprintf(b, "    invalid  %v\n", err)
	}
}

// describeValues marks with ? the values that a missing layer may override.
func describeValues(b *strings.Builder, path string, all, certain *values.Value) {
	for _, f := range all.Fields() {
		describeValues(b, strings.TrimPrefix(path+"."+f.Key, "."), f.Value, certain.Get(f.Key))
	}
	if len(all.Fields()) > 0 || path == "" || all == nil {
		return
	}
	text, _ := all.MarshalJSON()
	if certain == nil {
		text = append(text, " ?"...)
	}
	fmt.Fprintf(b, "    %s: %s  %s\n", path, text, line(all.Pos()))
}

func line(pos diag.Pos) string { return fmt.Sprintf("%s:%d", filepath.ToSlash(pos.File), pos.Line) }
