package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/program"
)

var tutorialPart = regexp.MustCompile("(?ms)^## ([^\n]+)$|^```(sh|diff)\n(.*?)^```")

// TestTutorial follows docs/tutorial.md: it makes each edit and runs each command.
func TestTutorial(t *testing.T) {
	t.Parallel()
	path := program.Path(t)
	page, err := os.ReadFile("../../docs/tutorial.md")
	check(t, err)
	bed := testbed.New(t)
	bed.Load("../../examples/campus/snapshots/campus.yaml")
	r := reader{t: t, bed: bed, dir: t.TempDir(), env: []string{
		"PATH=" + filepath.Dir(path) + string(os.PathListSeparator) + os.Getenv("PATH"), "KUBECONFIG=" + bed.Kubeconfig(bed.Proxy().Config(bed.Admin)),
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.org", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.org",
	}}
	// What gh-24 really has, when the reader comes to each heading.
	truths := map[string]string{
		"Move nodes to DRA": "whole | whole, plugin true, DRA false",
		"Cut the cards":     "whole | whole, plugin false, DRA true",
		"Roll back":         "7x1g.18gb | whole, plugin false, DRA true",
		"Clean up":          "whole | whole, plugin true, DRA false",
	}
	for _, part := range tutorialPart.FindAllStringSubmatch(string(page), -1) {
		switch heading, language, text := part[1], part[2], part[3]; language {
		case "diff":
			r.edit(text)
		case "sh":
			for line := range strings.Lines(text) {
				r.run(strings.TrimSpace(line))
			}
		default:
			if want, told := truths[heading]; told {
				truth := bed.Sim.Truth("gh-24")
				if got := fmt.Sprintf("%s, plugin %t, DRA %t", truth.Geometry, truth.PluginRuns, truth.DRARuns); got != want {
					t.Errorf("before %q gh-24 has %s, want %s", heading, got, want)
				}
				delete(truths, heading)
			}
		}
	}
	if len(truths) > 0 {
		t.Errorf("the page lacks these sections: %v", truths)
	}
	for _, change := range bed.Sim.TakeChanges() {
		if change.Reshaped() && !change.Drained() {
			t.Errorf("%s was cut under %v", change.Node, change.Pods)
		}
	}
}

type reader struct {
	t   *testing.T
	bed *testbed.Bed
	dir string
	env []string
}

func (r *reader) run(line string) {
	if line == "sh rendered/prod/install.sh" {
		r.bed.InstallRendered(filepath.Join(r.dir, "rendered", "prod"), "gpu-operator", "nvidia-dra-driver-gpu")
		return
	}
	cmd := exec.CommandContext(r.t.Context(), "sh", "-c", line)
	cmd.Dir, cmd.Env = r.dir, r.env
	output, err := cmd.CombinedOutput()
	if r.t.Logf("$ %s\n%s", line, output); err != nil {
		r.t.Fatal(err)
	}
	if _, into, found := strings.Cut(line, "&& cd "); found {
		r.dir = filepath.Join(r.dir, into)
	}
	r.bed.Settle()
}

func (r *reader) edit(diff string) {
	var before, after string
	for line := range strings.Lines(diff) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	path := filepath.Join(r.dir, "values", "clusters", "prod.yaml")
	text, err := os.ReadFile(path)
	check(r.t, err)
	if strings.Count(string(text), before) != 1 {
		r.t.Fatalf("the fleet does not have this once:\n%s\n%s", before, text)
	}
	check(r.t, os.WriteFile(path, []byte(strings.Replace(string(text), before, after, 1)), 0o644))
}
