package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// addCompletions registers shell completion for the flags of cmd and its subcommands. Completion
// reads the fleet named on the command line, and never contacts a cluster.
func addCompletions(cmd *cobra.Command) {
	sources := map[string]func(*cobra.Command, []string) []string{"cluster": clusterNames, "pool": poolNames, "ignore": ignorableRules}
	for flag, names := range sources {
		if cmd.Flags().Lookup(flag) == nil {
			continue
		}
		_ = cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			return completions(typed, names(cmd, args)), cobra.ShellCompDirectiveNoFileComp
		})
	}
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

// completions returns the names that complete the typed text, which may be a comma-separated list.
func completions(typed string, names []string) (offered []string) {
	done := typed[:strings.LastIndexByte(typed, ',')+1]
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		// Only plain words are offered: a newline or a tab would break Cobra's protocol, and a
		// shell expands special characters.
		if strings.HasPrefix(done+name, typed) && isShellWord(name) {
			offered = append(offered, done+name)
		}
	}
	return offered
}

func isShellWord(name string) bool { return shellLine(name) == name }

// fleetAmong returns the fleet among the arguments, or else that of the working directory, or nil.
func fleetAmong(args []string) *fleet.Repo {
	for _, path := range append(slices.Clone(args), ".") {
		if repo, _ := fleet.Open(path); repo != nil {
			return repo
		}
	}
	return nil
}

func clusterNames(_ *cobra.Command, args []string) []string {
	if repo := fleetAmong(args); repo != nil {
		return repo.Clusters()
	}
	return nil
}

// poolNames returns the fleet's node pools or, for a command that takes --rules, the pools of its admission rules.
func poolNames(cmd *cobra.Command, args []string) (names []string) {
	repo := fleetAmong(args)
	if repo == nil {
		return nil
	}
	clusters := repo.Clusters()
	if chosen, _ := cmd.Flags().GetString("cluster"); chosen != "" {
		clusters = []string{chosen}
	}
	for _, name := range clusters {
		c, err := repo.Cluster(name)
		if err != nil {
			continue
		}
		if cmd.Flags().Lookup("rules") != nil {
			names = append(names, c.Spec.Admission.Pools.Keys()...)
		} else {
			names = slices.AppendSeq(names, maps.Keys(c.Spec.Pools))
		}
	}
	return names
}

func ignorableRules(*cobra.Command, []string) (ids []string) {
	for _, rule := range check.Rules() {
		if !rule.Mandatory {
			ids = append(ids, rule.ID)
		}
	}
	return ids
}
