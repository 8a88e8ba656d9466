package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func newFit() *cobra.Command {
	var (
		inputs  inputFlags
		format  format
		verbose bool
		pods    []string
	)
	cmd := &cobra.Command{
		Use:   "fit PATH...",
		Short: "Say where a workload can run, why it never will, or why it waits",
		Long: `Fit evaluates workloads against empty, healthy nodes. It says how many nodes each
could run on. If there are none, it says why, and suggests the closest request
that would fit.

The PATHs contain the workloads and the cluster. A workload is a Pod, anything with
a pod template, a ResourceClaim or its template, or an OSMO workflow. The cluster
is a fleet, a dump or --live, or a fleet with either. Given only a cluster, fit
evaluates the GPU workloads in it. A workload is never refused because the input
is incomplete.

Of a Pending pod, and of a workload that a quota or a queue stops, fit also says why
it waits now, and the least that would let it start. Waiting does not change the
exit status.`,
		Example: `  gpufleet fit examples/workloads examples/campus --cluster campus
  gpufleet fit job.yaml --live -n students
  gpufleet fit --live --pod ml/train-0
  helm template ./chart | gpufleet fit - cluster.yaml -o json
  gpufleet fit workflow.yaml cluster.yaml --rules osmo.yaml --pool training`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := mayWrite("--out", inputs.request.Out, fitReportFile); err != nil {
				return err
			}
			named, err := podNames(pods, inputs.request.Use.Namespace)
			if err != nil {
				return err
			}
			inputs.request.Use.Resubmit = len(named) == 0 // A named pod is the cluster's, whichever file has it.
			result, err := inputs.load(cmd, args)
			if err != nil {
				return err
			}
			cluster, err := result.One()
			if err != nil {
				return err
			}
			if err := warnOfSetUp(cmd, cluster.Findings); err != nil {
				return err
			}
			task := progress.Begin(cmd.Context(), "evaluating the workloads")
			report, err := cluster.FitNow(named)
			task.End()
			if err != nil {
				return err
			}
			write := func(w io.Writer) error { return writeFit(w, report, format.name, verbose) }
			if err := emit(cmd, inputs.request.Out, write); err != nil {
				return err
			}
			if slices.ContainsFunc(report.Workloads, func(r fit.Result) bool { return !r.Fits }) {
				return exitError{status: exitFinding}
			}
			return failIfNotJudged(report)
		},
	}
	inputs.add(cmd, loader.Offline)
	inputs.addWorkloadFlags(cmd)
	format.add(cmd, "text", "json", "yaml")
	cmd.Flags().StringVar(&inputs.request.Out, "out", "", "write the verdicts to `FILE`")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "also say why the other nodes refuse a workload that fits")
	cmd.Flags().StringArrayVar(&pods, "pod", nil, "evaluate the cluster's pod `NAMESPACE/NAME`, and say why it waits; may be repeated")
	_ = cmd.RegisterFlagCompletionFunc("pod", func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		return completions(typed, pendingPods(cmd, args)), cobra.ShellCompDirectiveNoFileComp
	})
	return cmd
}

// failIfNotJudged returns an error for a workload that is not judged, if the user named it or no other is judged.
func failIfNotJudged(report fit.Report) error {
	judgesAny := slices.ContainsFunc(report.Workloads, func(r fit.Result) bool { return r.NotJudged == "" })
	for _, r := range report.Workloads {
		if r.NotJudged != "" && (!r.FromDirectory || !judgesAny) {
			return diag.Errorf(r.Pos, "%s is not judged: give a pod that it makes instead", r)
		}
	}
	return nil
}

// podNames returns the values of --pod as namespace/name. namespace is for those that have none, and may be empty.
func podNames(given []string, namespace string) ([]string, error) {
	var names []string
	for _, name := range given {
		full := name
		if !strings.Contains(name, "/") {
			full = namespace + "/" + name
		}
		if parts := strings.Split(full, "/"); len(parts) != 2 || slices.Contains(parts, "") {
			return nil, fmt.Errorf("--pod %q: write NAMESPACE/NAME, or NAME with --namespace", name)
		}
		names = append(names, full)
	}
	return names, nil
}

// pendingPods returns the Pending pods of the dumps among the arguments. It contacts no cluster, and does not read standard input.
func pendingPods(cmd *cobra.Command, args []string) (names []string) {
	files := slices.DeleteFunc(slices.Clone(args), func(path string) bool {
		info, err := os.Stat(path)
		return path == "-" || snapshot.InConfigMap(path) || err != nil || !info.Mode().IsRegular()
	})
	if len(files) == 0 {
		return nil
	}
	result, err := engine.Load(cmd.Context(), engine.Request{Paths: files, Live: loader.Offline})
	if err != nil {
		return nil
	}
	for _, cluster := range result.Clusters {
		for _, w := range cluster.Proposed.Site.Cluster.Pending {
			names = append(names, w.Namespace+"/"+w.Name)
		}
	}
	return names
}

// addWorkloadFlags registers the flags of the commands that evaluate workloads.
func (f *inputFlags) addWorkloadFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	use := &f.request.Use
	flags.StringVarP(&use.Namespace, "namespace", "n", "", "the `NAME` of the namespace for workloads that have none")
	flags.StringArrayVar(&use.Rules, "rules", nil, "a `FILE` of OSMO's admission rules, in place of the fleet's; may be repeated")
	flags.StringVar(&use.Pool, "pool", "", "the `NAME` of the pool whose admission rules apply")
}

// warnOfSetUp fails if an error invalidates the fleet. Other errors in the cluster's set-up give only a
// warning: they are for the administrator to fix, and the verdicts take them into account.
func warnOfSetUp(cmd *cobra.Command, findings diag.Findings) error {
	errors := slices.DeleteFunc(slices.Clone(findings), func(f diag.Finding) bool { return f.Severity != diag.Error || check.IsAboutWorkload(f) })
	if slices.ContainsFunc(errors, check.InvalidatesFleet) {
		return stopOnErrors(cmd, errors, "no workload was evaluated")
	}
	if len(errors) > 0 {
		cmd.PrintErrf("warning: the cluster's set-up has %s, which gpufleet check shows\n", diag.Count(len(errors), "error"))
	}
	return nil
}

func writeFit(w io.Writer, report fit.Report, format string, verbose bool) error {
	switch format {
	case "json":
		return view.JSON(w, report)
	case "yaml":
		return view.YAML(w, report)
	}
	return view.Fit(w, styleFor(w), report, verbose)
}
