package cli

import (
	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/trust/chart"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type chartVerifyFlags struct {
	inputFlags
	format format
	pins   string
	strict bool
}

func newChartVerify() *cobra.Command {
	f := chartVerifyFlags{pins: chart.PinsName}
	cmd := &cobra.Command{
		Use:   "verify [PATH...]",
		Short: "Compare archives, a fleet, a wrapper chart and a cluster with the pins",
		Long: `Verify checks both archives of every pin, and derives each chart again. Then it
compares each PATH with the pins:

  a fleet           its versions, digests and values
  Helm values       settings that need a right which the derived chart removes
  a wrapper chart   its dependencies, lock, vendored archives and values
  a .tgz file       it must be a derived archive, such as one pulled from a registry
  a dump or --live  the cluster must have no GPUCluster

It exits with 1 if anything is rejected.`,
		Example: `  gpufleet chart verify --pins derived/chart-pins.yaml
  gpufleet chart verify my-fleet charts/gpu-stack --cluster prod --live --pins derived/chart-pins.yaml`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.Var((*fileName)(&f.pins), "pins", "the pins `FILE` that chart derive wrote")
	flags.StringVar(&f.request.Cluster, "cluster", "", "the `NAME` of the cluster to use, if the input has several")
	flags.BoolVar(&f.live, "live", false, "read the kubeconfig's cluster in place of a dump")
	addClusterFlags(cmd, &f.request.Kube, &f.request.Cloud)
	flags.StringArrayVar(&f.request.Set, "set", nil, "set a fleet's `KEY=VALUE` over all its layers, as Helm does; may be repeated")
	f.format.add(cmd, "text", "json")
	flags.BoolVar(&f.strict, "strict", false, "fail on warnings too")
	return cmd
}

func (f *chartVerifyFlags) run(cmd *cobra.Command, args []string) error {
	in := chart.SortInputs(args)
	result := &engine.Result{}
	// A flag about a fleet or a cluster also triggers the load, so that it is not silently
	// ignored when no path is given.
	r := f.request
	namesCluster := f.live || r.Cluster != "" || r.Kube.Context != "" || r.Kube.Kubeconfig != ""
	if len(in.Others) > 0 || len(r.Set) > 0 || namesCluster {
		var err error
		result, err = f.load(cmd, in.Others)
		if err != nil {
			return err
		}
	}
	kubeContext := ""
	if f.live {
		kubeContext = result.Clusters[0].Connection.Name()
	}
	v, err := chart.Verify(f.pins, in, result.Evaluations(), kubeContext)
	if err != nil {
		return err
	}
	report := view.ChartReport{Findings: v.Findings, Charts: v.Pins.Charts, Compared: append([]string{}, args...)}
	if f.live {
		report.Compared = append(report.Compared, "context "+kubeContext)
	}
	if out := cmd.OutOrStdout(); f.format.name == "json" {
		err = view.JSON(out, report)
	} else {
		err = report.Text(out, styleFor(out))
	}
	if err == nil && (v.Findings.HasErrors() || f.strict && len(v.Findings) > 0) {
		return exitError{status: exitFinding}
	}
	return err
}
