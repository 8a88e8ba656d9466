package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newChart() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "chart",
		Short: "Pin NVIDIA's charts, reduce their rights, and fence whoever installs them",
		Example: `  gpufleet chart derive gpu-operator-v26.7.0.tgz --out derived/gpu-operator-v26.7.0.tgz
  gpufleet chart verify examples/campus --pins derived/chart-pins.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown command %q; see '%s --help'", args[0], cmd.CommandPath())
			}
			return cmd.Help()
		},
	}
	cmd.AddCommand(newChartDerive(), newChartVerify(), newChartFence())
	return cmd
}
