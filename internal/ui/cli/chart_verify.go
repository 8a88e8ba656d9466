package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/audit"
	"gpufleet.dev/gpufleet/internal/trust/chart"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type chartVerifyFlags struct {
	inputFlags
	format format
	pins   string
	fences []string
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

With --live it also compares the cluster's roles and bindings with those that helm
renders from the pinned charts, and a fence's policies and grants with --fence. It
warns of what it could not compare, and then does not say "Verified". It exits
with 1 if anything is rejected.`,
		Example: `  gpufleet chart verify --pins derived/chart-pins.yaml
  gpufleet chart verify my-fleet charts/gpu-stack --cluster prod --live --pins derived/chart-pins.yaml --fence fence`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.Var((*fileName)(&f.pins), "pins", "the pins `FILE` that chart derive wrote")
	flags.StringVar(&f.request.Cluster, "cluster", "", "the `NAME` of the cluster to use, if the input has several")
	flags.BoolVar(&f.live, "live", false, "read the kubeconfig's cluster in place of a dump")
	addClusterFlags(cmd, &f.request.Kube, &f.request.Cloud)
	flags.StringArrayVar(&f.request.Set, "set", nil, "set a fleet's `KEY=VALUE` over all its layers, as Helm does; may be repeated")
	flags.StringArrayVar(&f.fences, "fence", nil, fenceHelp)
	f.format.add(cmd, "text", "json")
	flags.BoolVar(&f.strict, "strict", false, "fail on warnings too")
	return cmd
}

const fenceHelp = "also compare the cluster's fence with the files in `DIR`, which chart fence wrote; may be repeated"

func readFences(dirs []string) (fences []*audit.Fence, err error) {
	for _, dir := range dirs {
		f, err := audit.ReadFence(dir)
		if err != nil {
			return nil, fmt.Errorf("--fence: %w", err)
		}
		if slices.ContainsFunc(fences, func(other *audit.Fence) bool { return other.Name == f.Name }) {
			return nil, fmt.Errorf("--fence: %s is a second fence called %s", dir, f.Name)
		}
		fences = append(fences, f)
	}
	return fences, nil
}

func (f *chartVerifyFlags) run(cmd *cobra.Command, args []string) error {
	if len(f.fences) > 0 && !f.live {
		return errors.New("--fence is compared with a cluster, and --live is not given")
	}
	fences, err := readFences(f.fences)
	if err != nil {
		return err
	}
	in := chart.SortInputs(args)
	result := &engine.Result{}
	// A flag about a fleet or a cluster also triggers the load, so that it is not silently
	// ignored when no path is given.
	r := f.request
	namesCluster := f.live || r.Cluster != "" || r.Kube.Context != "" || r.Kube.Kubeconfig != ""
	if len(in.Others) > 0 || len(r.Set) > 0 || namesCluster {
		result, err = f.load(cmd, in.Others)
		if err != nil {
			return err
		}
	}
	kubeContext := ""
	if f.live {
		kubeContext = result.Clusters[0].Connection.Name()
	}
	report := view.ChartReport{Findings: diag.Findings{}, Charts: []chart.Pin{}, Compared: []string{}}
	reviewed := audit.Reviewed{Fences: fences}
	if !f.onlyFences(cmd, in) {
		v, err := chart.Verify(f.pins, in, result.Evaluations(), kubeContext)
		if err != nil {
			return err
		}
		reviewed.Pins = v.Pins
		report = view.ChartReport{Findings: v.Findings, Charts: v.Pins.Charts, Compared: append([]string{}, args...)}
	}
	if f.live {
		cluster := result.Clusters[0]
		access, err := cluster.Connection.Access(cmd.Context())
		if err != nil {
			return err
		}
		report.AddCluster(kubeContext, audit.Compare(cmd.Context(), cluster.Result, access, reviewed))
	}
	report.Strict = f.strict
	if out := cmd.OutOrStdout(); f.format.name == "json" {
		err = view.JSON(out, report)
	} else {
		err = report.Text(out, styleFor(out))
	}
	if err == nil && (report.Findings.HasErrors() || f.strict && len(report.Findings) > 0) {
		return exitError{status: exitFinding}
	}
	return err
}

// onlyFences reports whether there is a fence to compare and no pins, as where the charts are upstream's.
func (f *chartVerifyFlags) onlyFences(cmd *cobra.Command, in chart.Inputs) bool {
	_, err := os.Stat(f.pins)
	return len(f.fences) > 0 && len(in.Archives)+len(in.Wrappers) == 0 && !cmd.Flags().Changed("pins") && errors.Is(err, fs.ErrNotExist)
}
