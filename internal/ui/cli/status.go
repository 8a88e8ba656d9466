package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/live/survey"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type statusFlags struct {
	inputs   inputFlags
	format   format
	survey   survey.Options
	exitCode bool
}

func newStatus() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status FLEET [DUMP] [TEMPLATES...]",
		Short: "Say whether each cluster matches the fleet, and what differs",
		Long: `Status gives a line for each cluster: it matches, is in mid-rollout, differs, or
is unknown. It compares nodes, chart versions, Helm values, configs, DeviceClasses,
quotas and node templates, and names GPU nodes that are in no pool. It writes
nothing.

Without a dump it reads every cluster of the fleet, each by the context in its
fleet/<cluster>.yaml. A cluster that cannot be read is unknown: the others are
still reported, and the exit status is 2.`,
		Example: `  gpufleet status examples/campus examples/campus/snapshots/campus.yaml --cluster campus
  gpufleet status examples/campus --exit-code`,
		Args: argCount(1, -1),
		RunE: f.run,
	}
	f.inputs.add(cmd, loader.LiveWithoutDump)
	f.inputs.request.NeedsFleet = true
	f.inputs.request.AllContexts = true
	f.format.add(cmd, "text", "json")
	flags := cmd.Flags()
	flags.BoolVar(&f.exitCode, "exit-code", false, "exit with status 1 unless every cluster matches")
	flags.IntVar(&f.survey.Parallel, "parallel", 8, "read `N` clusters at once")
	flags.DurationVar(&f.survey.Timeout, "timeout", 2*time.Minute, "the most time for reading one cluster")
	return cmd
}

func (f *statusFlags) run(cmd *cobra.Command, args []string) error {
	if f.survey.Parallel < 1 {
		return fmt.Errorf("--parallel must be at least 1, and is %d", f.survey.Parallel)
	}
	if f.survey.Timeout <= 0 {
		return errors.New("--timeout must be more than 0")
	}
	request, err := f.inputs.requestFor(cmd, args)
	if err != nil {
		return err
	}
	source, err := engine.Open(cmd.Context(), request)
	if err != nil {
		return err
	}
	statuses, warnings := survey.Run(cmd.Context(), source, f.survey)
	printWarnings(cmd, warnings)
	report := view.StatusReport{Clusters: statuses}
	err = emit(cmd, "", func(w io.Writer) error {
		if f.format.name == "json" {
			return view.JSON(w, report)
		}
		return report.Text(w, styleFor(w))
	})
	if err != nil {
		return err
	}
	return f.verdict(statuses)
}

func (f *statusFlags) verdict(statuses []plan.Status) error {
	var unread []string
	for _, s := range statuses {
		if s.Error != "" {
			unread = append(unread, s.Name)
		}
	}
	if len(unread) > 0 {
		return fmt.Errorf("%s could not be compared: %s", diag.Count(len(unread), "cluster"), diag.List(unread))
	}
	if f.exitCode && slices.ContainsFunc(statuses, func(s plan.Status) bool { return !s.Matches }) {
		return exitError{status: exitFinding}
	}
	return nil
}
