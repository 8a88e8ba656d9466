package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// addCompletions has the shell offer names for the flags of a command and those
// below it. Completion reads the fleet on the line, and never a cluster.
func addCompletions(cmd *cobra.Command) {
	for flag, names := range map[string]func(*cobra.Command, []string) []string{"cluster": clusterNames, "pool": poolNames, "ignore": ignorableRules} {
		if cmd.Flags().Lookup(flag) == nil {
			continue
		}
		_ = cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			return completing(typed, names(cmd, args)), cobra.ShellCompDirectiveNoFileComp
		})
	}
	for _, below := range cmd.Commands() {
		addCompletions(below)
	}
}

// completing returns the names that can follow what is typed, which may be a list with commas.
func completing(typed string, names []string) (offered []string) {
	done := typed[:strings.LastIndexByte(typed, ',')+1]
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		// Cobra's protocol is made of lines and tabs, and shells expand what they are offered.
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

// poolNames returns the pools of the admission rules for a command that takes --rules, and else those of nodes.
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
		switch c, err := repo.Cluster(name); {
		case err != nil:
		case cmd.Flags().Lookup("rules") != nil:
			names = append(names, c.Spec.Admission.Pools.Keys()...)
		default:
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
