//go:build unix

package input

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// specialFiles returns a directory with a file, a pipe and links of every kind.
func specialFiles(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "file.yaml"), "a: 1\n")
	if err := errors.Join(
		syscall.Mkfifo(filepath.Join(dir, "pipe.yaml"), 0o600),
		os.Symlink("file.yaml", filepath.Join(dir, "link.yaml")),
		os.Symlink("pipe.yaml", filepath.Join(dir, "piped.yaml")),
		os.Symlink("nowhere", filepath.Join(dir, "dangling.yaml")),
		os.Symlink(".", filepath.Join(dir, "loop")),
	); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestReadFileTakesAPipe(t *testing.T) {
	pipe := filepath.Join(specialFiles(t), "pipe.yaml")
	written := make(chan error, 1)
	go func() { written <- os.WriteFile(pipe, []byte("a: 1\n"), 0o600) }()
	if got, err := ReadFile(pipe); string(got) != "a: 1\n" || err != nil {
		t.Fatalf("got %q, %v", got, err)
	}
	if err := <-written; err != nil {
		t.Error(err)
	}
}

func TestReadExplicitRefusesPipesAndLinks(t *testing.T) {
	dir := specialFiles(t)
	for name, want := range map[string]string{"pipe.yaml": "is a pipe", "link.yaml": "is a symbolic link"} {
		path := filepath.Join(dir, name)
		_, err := ReadRegular(t.Context(), path, 100)
		wantError(t, err, path+": "+want)
	}
}

func TestWalkSkipsPipesAndLoops(t *testing.T) {
	dir := specialFiles(t)
	checkWalk(t, dir, 4, "file.yaml", "link.yaml")
	checkWalk(t, filepath.Join(dir, "loop"), 4, "file.yaml", "link.yaml")
}
