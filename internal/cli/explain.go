package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/check"
	"gpufleet.dev/gpufleet/internal/view"
)

func newExplain() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain [RULE]",
		Short:   "Say what a rule means, or list the rules",
		Example: "  gpufleet explain dual-advertiser",
		Args:    paths(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			w := cmd.OutOrStdout()
			if len(args) == 0 {
				return view.Rules(w, styleFor(w))
			}
			rule, nearest, found := check.Lookup(args[0])
			if !found {
				return fmt.Errorf("there is no rule %q; the nearest is %s", args[0], nearest)
			}
			return view.Rule(w, styleFor(w), rule)
		},
	}
	for _, rule := range check.Rules() {
		cmd.ValidArgs = append(cmd.ValidArgs, rule.ID)
	}
	return cmd
}
