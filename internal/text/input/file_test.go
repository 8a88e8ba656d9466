package input

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestFilesAreDecoded(t *testing.T) {
	path := write(t, filepath.Join(t.TempDir(), "f"), encodeUTF16("\ufeffa: é\r\n", binary.LittleEndian))
	if got, err := ReadFile(path); string(got) != "a: é\r\n" || err != nil {
		t.Errorf("ReadFile = %q, %v", got, err)
	}
	if got, err := ReadRegular(t.Context(), path, 14); string(got) != "a: é\r\n" || err != nil {
		t.Errorf("ReadExplicit = %q, %v", got, err)
	}
	_, err := ReadRegular(t.Context(), path, 13)
	wantError(t, err, path+":1:1: the file is over the limit of 13 bytes")
}

func TestUnreadableFilesAreNamed(t *testing.T) {
	dir := t.TempDir()
	for name, read := range map[string]func(string) ([]byte, error){
		"ReadFile":     ReadFile,
		"ReadExplicit": func(path string) ([]byte, error) { return ReadRegular(t.Context(), path, 1<<20) },
	} {
		t.Run(name, func(t *testing.T) {
			missing := filepath.Join(dir, "missing")
			_, err := read(missing)
			if wantError(t, err, missing+": "); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%v is not fs.ErrNotExist", err)
			}
			_, err = read(dir)
			wantError(t, err, dir+": is a directory")
			_, err = read("")
			wantError(t, err, "the file name is empty")
			binary := write(t, filepath.Join(dir, "binary"), "a:\n b: \x00")
			_, err = read(binary)
			wantError(t, err, binary+":2:5: binary data")
		})
	}
}

func TestLargeFilesAreRefusedUnread(t *testing.T) {
	path := write(t, filepath.Join(t.TempDir(), "sparse"), "")
	if err := os.Truncate(path, MaxStream+1); err != nil {
		t.Fatal(err)
	}
	_, err := Open(path)
	wantError(t, err, path+": the file is over the limit of 2 GiB")
	_, err = ReadFile(path)
	wantError(t, err, path+": the file is over the limit of 16 MiB")
}

func TestReadExplicitCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ReadRegular(ctx, write(t, filepath.Join(t.TempDir(), "f"), "[]"), 10); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func checkWalk(t *testing.T, dir string, wantSkipped int, want ...string) {
	t.Helper()
	for i, name := range want {
		want[i] = filepath.Join(dir, name)
	}
	files, skipped, err := Walk(dir)
	if diff := cmp.Diff(want, files); diff != "" || skipped != wantSkipped || err != nil {
		t.Errorf("skipped %d, error %v, files (-want +got):\n%s", skipped, err, diff)
	}
}

func TestWalkFindsDocumentsByName(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{
		"a/z.yml", "a.JSON", ".helm/values.yaml", "b.yaml/c.yaml",
		"README.md", "._a.JSON", ".git/x.json", "a/node_modules/p.json", "..2026_01_01/z.yml",
	} {
		write(t, filepath.Join(dir, name), "")
	}
	checkWalk(t, dir, 2, ".helm/values.yaml", "a.JSON", "a/z.yml", "b.yaml/c.yaml")
	_, _, err := Walk(filepath.Join(dir, "missing"))
	wantError(t, err, filepath.Join(dir, "missing")+": ")
}
