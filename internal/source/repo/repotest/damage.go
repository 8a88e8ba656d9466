package repotest

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/source/repo"
)

var token = regexp.MustCompile(`"[^"\n]*"|[\w./-]+|\[[^\[\]\n]*\]|\{[^{}\n]*\}`)

// Damage deploys each archive in testdata that many times, each time with one token or line of
// one file replaced. The readers may make anything of that, but must not panic or lose a position.
func Damage(t *testing.T, times int, readers ...repo.Reader) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join("testdata", "*.txtar"))
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := txtar.Write(archive, "."); err != nil {
				t.Fatal(err)
			}
			random := rand.New(rand.NewPCG(1, 2))
			for range times {
				f := archive.Files[random.IntN(len(archive.Files))]
				deployWith(t, f, damaged(random, f.Data), readers)
			}
		})
	}
}

func damaged(random *rand.Rand, text []byte) []byte {
	pattern := token
	if random.IntN(4) == 0 {
		pattern = regexp.MustCompile(`.*\n`)
	}
	found := pattern.FindAllIndex(text, -1)
	at := found[random.IntN(len(found))]
	other := found[random.IntN(len(found))]
	replacements := []string{"", "null", "[]", "{}", "[null]", "-1", `""`, "true", "unknown", string(text[other[0]:other[1]])}
	return slices.Concat(text[:at[0]], []byte(replacements[random.IntN(len(replacements))]), text[at[1]:])
}

func deployWith(t *testing.T, f txtar.File, text []byte, readers []repo.Reader) {
	write := func(text []byte) {
		if err := os.WriteFile(f.Name, text, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	write(text)
	defer write(f.Data)
	defer func() {
		if cause := recover(); cause != nil {
			t.Errorf("%v, with %s as\n%s\n%s", cause, f.Name, text, debug.Stack())
		}
	}()
	for _, root := range Deploy(t, ".", readers...).Roots {
		for _, part := range root.Parts {
			for _, r := range part.Releases {
				for _, field := range r.Merge().All.Walk() {
					if field.Value.Pos().Line == 0 {
						t.Errorf("%s has no line, with %s as\n%s", field.Key, f.Name, text)
					}
				}
			}
		}
	}
}
