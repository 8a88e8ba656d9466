package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
)

var tutorialPart = regexp.MustCompile("(?ms)^## ([^\n]+)$|^```(sh|diff)\n(.*?)^```")

// TestTutorial follows docs/tutorial.md: it makes each edit and runs each command.
func TestTutorial(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/tutorial.md")
	check(t, err)
	a := newAdmin(t, testbed.Start(t))
	a.installOperator("{driver: {enabled: false}, toolkit: {enabled: false}, mig: {strategy: mixed}}")
	a.Load("../../examples/campus/snapshots/campus.yaml")
	a.Env = append(a.Env, "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.org", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.org")
	// What gh-24 really has, when the reader comes to each heading.
	truths := map[string]string{
		"Move nodes to DRA":  "whole | whole, plugin true, DRA false",
		"Partition the GPUs": "whole | whole, plugin false, DRA true",
		"Roll back":          "7x1g.18gb | whole, plugin false, DRA true",
		"Clean up":           "whole | whole, plugin true, DRA false",
	}
	for _, part := range tutorialPart.FindAllStringSubmatch(string(page), -1) {
		switch heading, language, text := part[1], part[2], part[3]; language {
		case "diff":
			a.applyDiff(text)
		case "sh":
			for line := range strings.Lines(text) {
				a.run(strings.TrimSpace(line))
				if _, into, found := strings.Cut(line, "&& cd "); found {
					a.Dir = filepath.Join(a.Dir, strings.TrimSpace(into))
				}
			}
		default:
			if want, told := truths[heading]; told {
				truth := a.Sim.Truth("gh-24")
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
	for _, change := range a.Sim.TakeChanges() {
		if change.Repartitioned() && !change.Drained() {
			t.Errorf("%s was repartitioned under %v", change.Node, change.Pods)
		}
	}
}

func (a *admin) applyDiff(diff string) {
	var before, after string
	for line := range strings.Lines(diff) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	a.replace("values/clusters/prod.yaml", before, after)
}
