package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type explainFlags struct {
	inputFlags
	format format
}

func newExplain() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain [RULE | FLEET KEY]",
		Short: "Say why a fleet's value is what it is, or what a rule means",
		Long: `Given a fleet and a key, explain prints the value, the file and line that set
it, the values that it overrode, and whether a pool derives it or a profile locks
it. Without --cluster it groups the clusters by their value.

KEY is a path such as gpu.pools.training.model or stack.addressPools.enabled.
"gpu." can be left out, and a chart's value can be named as the chart names it:
driver.enabled, or nvidia-dra-driver-gpu.nvidiaDriverRoot.

Given a rule id, it describes that rule. With no argument, it lists the rules.`,
		Example: `  gpufleet explain examples/campus driver.enabled --cluster campus
  gpufleet explain examples/campus gpu.profile
  gpufleet explain dual-advertiser`,
		Args: argCount(0, 2),
		RunE: f.run,
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			for _, rule := range check.Rules() {
				ids = append(ids, rule.ID)
			}
			return ids, cobra.ShellCompDirectiveDefault
		},
	}
	f.request.NeedsFleet = true
	f.addLayers(cmd)
	f.format.add(cmd, "text", "json", "yaml")
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, args []string) error {
	w := cmd.OutOrStdout()
	switch {
	case len(args) == 2:
		return f.key(cmd, args[0], args[1])
	case cmd.Flags().NFlag() > 0:
		return errors.New("--cluster, --set and --output are for: gpufleet explain FLEET KEY")
	case len(args) == 0:
		return view.Rules(w, styleFor(w))
	}
	rule, nearest, found := check.Lookup(args[0])
	if found {
		return view.Rule(w, styleFor(w), rule)
	}
	if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
		return errors.New("say which key to explain, as in: gpufleet explain FLEET gpu.profile")
	}
	return fmt.Errorf("there is no rule %q; the nearest is %s", args[0], nearest)
}

func (f *explainFlags) key(cmd *cobra.Command, dir, key string) error {
	result, err := f.load(cmd, []string{dir})
	if err != nil {
		return err
	}
	report, err := result.Explain(key)
	if err != nil {
		return err
	}
	switch w := cmd.OutOrStdout(); f.format.name {
	case "json":
		return view.JSON(w, report)
	case "yaml":
		return view.YAML(w, report)
	default:
		return view.Explanation(w, styleFor(w), report)
	}
}
