//go:build unix

package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/input"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func file(path string) File { return File{Path: path, Data: []byte("new"), Mode: 0o644} }

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s contains %q (%v), want %q", path, got, err, want)
	}
}

func names(t *testing.T, dir string) []string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestModes(t *testing.T) {
	for name, c := range map[string]struct{ umask, earlier, asked, want fs.FileMode }{
		"a new file":                     {umask: 0o022, asked: 0o644, want: 0o644},
		"the umask applies":              {umask: 0o077, asked: 0o755, want: 0o700},
		"a private file stays private":   {umask: 0o022, earlier: 0o600, asked: 0o644, want: 0o600},
		"a shared file stays shared":     {umask: 0o077, earlier: 0o664, asked: 0o644, want: 0o664},
		"a private kind is never shared": {earlier: 0o644, asked: 0o600, want: 0o600},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "f")
			if c.earlier != 0 {
				must(t, os.WriteFile(path, nil, 0o600))
				must(t, os.Chmod(path, c.earlier))
			}
			defer syscall.Umask(syscall.Umask(int(c.umask)))
			must(t, Write(File{Path: path, Mode: c.asked}))
			info, err := os.Stat(path)
			must(t, err)
			if info.Mode() != c.want {
				t.Errorf("mode %v, want %v", info.Mode(), c.want)
			}
		})
	}
}

func TestLinksAreFollowed(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("real/deep", 0o755))
	must(t, os.WriteFile("real/old", []byte("old"), 0o644))
	links := map[string]string{"old": "real/old", "dangling": "real/a", "chain": "dangling2", "dangling2": "real/b",
		"folder": "real/deep", "real/deep/up": "../c", "nowhere": "real/made/", "loop": "loop"}
	for link, target := range links {
		must(t, os.Symlink(target, link))
	}
	for path, target := range map[string]string{
		"old": "real/old", "dangling": "real/a", "chain": "real/b", "folder/up": "real/c", "folder/d": "real/deep/d", "nowhere/sub/e": "real/made/sub/e",
	} {
		must(t, Write(file(path)))
		wantContent(t, target, "new")
	}
	if err := Write(file("loop")); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("a loop gives %v", err)
	}
	for link := range links {
		if _, err := os.Readlink(link); err != nil {
			t.Errorf("%s is no longer a link", link)
		}
	}
}

func TestAPipeIsWrittenTo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	must(t, Kind{}.MayWrite(path))
	written := make(chan error)
	go func() { written <- Write(file(path)) }()
	wantContent(t, path, "new")
	must(t, <-written)
}

func TestOnlyLeftoversOfEndedRunsAreRemoved(t *testing.T) {
	t.Chdir(t.TempDir())
	ended := exec.Command("true")
	must(t, ended.Run())
	temporary := func(pid int) string { return fmt.Sprintf(".gpufleet-%d-ABCDEFGHIJKLMNOPQRSTUVWXYZ", pid) }
	kept := []string{temporary(os.Getppid()), ".gpufleet-notes", "f"}
	for _, name := range append([]string{temporary(ended.Process.Pid), ".gpufleet-123456"}, kept...) {
		must(t, os.WriteFile(name, nil, 0o600))
	}
	must(t, Write(file("f")))
	if got := names(t, "."); !slices.Equal(got, kept) {
		t.Errorf("the folder has %q, want %q", got, kept)
	}
}

func TestASignalLeavesAllFilesOrNone(t *testing.T) {
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(s.String(), func(t *testing.T) {
			dir := t.TempDir()
			if signal.Ignored(s) {
				// The signal is ignored, as under nohup, so catchSignals would not catch it.
				signal.Notify(make(chan os.Signal, 1), s)
			}
			ctx, stop := catchSignals()
			defer stop()
			must(t, syscall.Kill(os.Getpid(), s))
			<-ctx.Done()
			// The first file was staged before the signal.
			first := &replacement{File: file("a"), target: filepath.Join(dir, "a")}
			must(t, first.stage())
			second := &replacement{File: file("b"), target: filepath.Join(dir, "b")}
			err := Change{Folders: []string{dir}}.replace(ctx, []*replacement{first, second})
			if left := names(t, dir); !errors.Is(err, ErrInterrupted) || len(left) > 0 || !stop() {
				t.Errorf("got %v, and the folder has %q", err, left)
			}
		})
	}
}

func TestAChangeThatStopsMidwayLeavesItsFolderMarked(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("out/full/of", 0o755))
	change := Change{Folders: []string{"out"}, Write: []File{file("out/a")}, Remove: []string{"out/full"}}
	if change.Apply() == nil || input.CheckComplete("out") == nil {
		t.Fatalf("the folder passes for whole with %q", names(t, "out"))
	}
	must(t, Change{Folders: []string{"out"}}.Apply())
	must(t, input.CheckComplete("out"))
}

func TestAFailureChangesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("a", []byte("old"), 0o644))
	if (Change{Folders: []string{"."}, Write: []File{file("a"), file("a/b")}}).Apply() == nil {
		t.Error("a file was written below a file")
	}
	wantContent(t, "a", "old")
	if got := names(t, "."); len(got) != 1 {
		t.Errorf("the folder has %q", got)
	}
}
