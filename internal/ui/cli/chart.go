package cli

import "github.com/spf13/cobra"

func newChart() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "chart",
		Short: "Pin NVIDIA's charts, reduce their rights, and restrict whoever installs them",
		Example: `  gpufleet chart derive gpu-operator-v26.7.0.tgz --out derived/gpu-operator-v26.7.0.tgz
  gpufleet chart verify examples/campus --pins derived/chart-pins.yaml`,
		RunE: listCommands,
	}
	cmd.AddCommand(newChartDerive(), newChartVerify(), newChartFence())
	return cmd
}
