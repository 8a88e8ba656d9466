package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/render"
)

func targetNames(targets []*render.Target) []string {
	names := make([]string, len(targets))
	for i, t := range targets {
		names[i] = t.Name
	}
	return names
}

// installTargets returns the targets that install the charts.
func installTargets() []*render.Target {
	return slices.DeleteFunc(slices.Clone(render.Targets), func(t *render.Target) bool { return !t.Installs })
}

func addTarget(cmd *cobra.Command, name *string, preset, usage string, among []*render.Target) {
	names := targetNames(among)
	cmd.Flags().StringVar(name, "target", preset, usage+": "+strings.Join(names, ", "))
	_ = cmd.RegisterFlagCompletionFunc("target", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

func targetNamed(name string, among []*render.Target) (*render.Target, error) {
	names := targetNames(among)
	i := slices.Index(names, name)
	if i < 0 {
		return nil, fmt.Errorf("--target must be one of %s, and is %q", strings.Join(names, ", "), name)
	}
	return among[i], nil
}

// targetSummaries returns a line of help for each target.
func targetSummaries() string {
	var lines strings.Builder
	for _, t := range render.Targets {
		fmt.Fprintf(&lines, "  %-8s %s\n", t.Name, t.Summary)
	}
	return lines.String()
}
