package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/analysis/suggest"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/edit"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type suggestFlags struct {
	inputs    inputFlags
	format    format
	options   plan.Options
	out       string
	timeLimit time.Duration
}

func newSuggest() *cobra.Command {
	var f suggestFlags
	cmd := &cobra.Command{
		Use:   "suggest FLEET [DUMP]",
		Short: "Find the fewest nodes to repartition so that pending pods are served",
		Long: `Suggest finds the MIG geometries that leave the fewest pending pods without a
device, with the fewest drained nodes, and then the fewest evictions. It proves
the first two least. It reads a dump, or the kubeconfig's cluster where none is
given, and writes nothing to the cluster or to FLEET.

It prints the nodes before and after, the change to the fleet as a diff, and the
pods and nodes that it left out. It drains no node whose pods apply would wait
for or refuse to evict, unless no pod with a GPU has a controller. It runs check
and plan on the changed fleet, and exits with 1 if that has an error or would do
anything else.

If the time limit ends the search, it gives the best change so far, and the
bounds that it has proven.`,
		Example: `  gpufleet suggest my-fleet --cluster prod
  gpufleet suggest my-fleet cluster.yaml --out suggested`,
		Args: argCount(1, 2),
		RunE: f.run,
	}
	f.inputs.add(cmd, loader.LiveWithoutDump)
	f.inputs.request.NeedsFleet = true
	f.format.add(cmd, "text", "json", "yaml")
	flags := cmd.Flags()
	flags.Var((*fileName)(&f.out), "out", "write a copy of the fleet with the change to the new directory `DIR`")
	flags.DurationVar(&f.timeLimit, "time-limit", 30*time.Second, "end the search after this `DURATION`")
	flags.BoolVar(&f.options.Force, "force", false, "also drain nodes with pods that would not run again, as apply --force does")
	flags.BoolVar(&f.options.DeleteEmptyDirData, "delete-emptydir-data", false, "also drain nodes with pods that have emptyDir or generic ephemeral volumes")
	return cmd
}

func (f *suggestFlags) run(cmd *cobra.Command, args []string) error {
	if f.timeLimit <= 0 {
		return fmt.Errorf("--time-limit must be above 0, and is %s", f.timeLimit)
	}
	if f.out == "-" {
		return errors.New("a fleet is a directory: name it with --out")
	}
	// Most of the heap is the cluster's objects, which stay in use.
	defaultGOGC(50)
	result, err := f.inputs.load(cmd, args)
	if err != nil {
		return err
	}
	cluster, err := result.One()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(cluster.Findings, check.InvalidatesFleet) {
		return stopOnErrors(cmd, errorsOf(cluster.Findings), "nothing is suggested for a fleet that is not valid")
	}
	repo := fleetAmong(args)
	if repo == nil || cluster.Fleet == nil {
		return errors.New("a suggestion needs a fleet, and none of the paths is one")
	}
	s, err := f.suggest(cmd.Context(), repo, cluster)
	if err != nil {
		return err
	}
	report := view.NewSuggestionReport(s, cluster.Proposed)
	if f.out != "" && len(s.Problems) == 0 {
		warnings, err := copyFleet(repo, s.Revision, filepath.Clean(f.out))
		if err != nil {
			return fmt.Errorf("--out: %w", err)
		}
		printWarnings(cmd, warnings)
		report.Out = f.out
	}
	if err := f.print(cmd, report); err != nil {
		return err
	}
	if len(s.Problems) > 0 {
		return exitError{exitFinding, errors.New("no change that passes its verification was found, and nothing was written")}
	}
	if left := errorsOf(s.After.Findings); len(left) > 0 {
		return stopOnErrors(cmd, left, "the fleet has them with or without a change, and apply would refuse it")
	}
	return nil
}

func errorsOf(findings diag.Findings) diag.Findings {
	return slices.DeleteFunc(slices.Clone(findings), func(f diag.Finding) bool { return f.Severity != diag.Error })
}

func (f *suggestFlags) suggest(ctx context.Context, repo *fleet.Repo, c *engine.Cluster) (*suggest.Suggestion, error) {
	defer progress.Begin(ctx, "searching").End()
	ctx, cancel := context.WithTimeout(ctx, f.timeLimit)
	defer cancel()
	opts := suggest.Options{Plan: f.options, Revise: func(changes ...edit.Change) (*fleet.Revision, error) {
		return repo.Revise(c.Fleet, f.inputs.request.Set, changes...)
	}}
	opts.Plan.Parallel = 1
	opts.Plan.Now = time.Now()
	opts.Plan.Measurements = c.Documents.Measurements
	return suggest.New(ctx, c.Result, opts)
}

func (f *suggestFlags) print(cmd *cobra.Command, report view.SuggestionReport) error {
	w := cmd.OutOrStdout()
	switch f.format.name {
	case "json":
		return view.JSON(w, report)
	case "yaml":
		return view.YAML(w, report)
	}
	return report.Text(w, styleFor(w))
}
