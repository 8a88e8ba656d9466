package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/ui/report"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// runAgainst compares the fleet with an earlier one. It reads no cluster.
func (f *planFlags) runAgainst(cmd *cobra.Command, args []string, target *render.Target) error {
	if err := f.checkAgainst(cmd, args); err != nil {
		return err
	}
	earlier, err := openFleet(f.against)
	if err != nil {
		return fmt.Errorf("--against: %w", err)
	}
	later, err := openFleet(args[0])
	if err != nil {
		return err
	}
	if f.output.out != "" && earlier.Contains(f.output.out) {
		return fmt.Errorf("--out: %s is a part of the input", f.output.out)
	}
	only := f.inputs.request.Cluster
	var plans view.Plans
	for _, name := range earlier.Clusters() {
		if !slices.Contains(later.Clusters(), name) && (only == "" || only == name) {
			plans.Clusters = append(plans.Clusters, view.PlanReport{Plan: plan.Removal(name), Commands: view.NoCommands()})
		}
	}
	if only == "" || len(plans.Clusters) == 0 {
		kept, err := f.plansAgainst(cmd, args, earlier, target)
		if err != nil {
			return err
		}
		plans.Clusters = append(plans.Clusters, kept...)
	}
	slices.SortFunc(plans.Clusters, func(a, b view.PlanReport) int { return strings.Compare(a.Cluster, b.Cluster) })
	if err := emit(cmd, f.output.out, func(w io.Writer) error { return f.writePlans(w, plans) }); err != nil {
		return err
	}
	return f.verdict(plans.Clusters...)
}

// checkAgainst refuses the arguments that only make sense with a cluster.
func (f *planFlags) checkAgainst(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return fmt.Errorf("--against takes the place of a cluster, so give only the fleet, and not %s too", args[1])
	}
	if f.output.saved != "" {
		return fmt.Errorf("a plan against an earlier fleet knows no cluster, so it cannot be saved as %s; --out takes -o html or markdown", f.output.saved)
	}
	for _, name := range []string{"live", "kubeconfig", "context", "nodes", "pool"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--against reads no cluster, so it does not take --%s", name)
		}
	}
	return nil
}

func openFleet(dir string) (*fleet.Repo, error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, err
	}
	repo, err := fleet.Open(dir)
	if err == nil && repo == nil {
		err = fmt.Errorf("%s is not a fleet: it has no fleet/<cluster>.yaml", dir)
	}
	return repo, err
}

func (f *planFlags) plansAgainst(cmd *cobra.Command, args []string, earlier *fleet.Repo, target *render.Target) ([]view.PlanReport, error) {
	f.inputs.request.Live = loader.Offline
	f.inputs.request.Earlier = earlier
	if target != nil {
		f.inputs.request.Target = target.Name
	}
	result, err := f.inputs.load(cmd, args)
	if err != nil {
		return nil, err
	}
	var reports []view.PlanReport
	for _, c := range result.Clusters {
		made, err := c.PlanAgainst(f.move.options)
		if err != nil {
			return nil, err
		}
		if target == nil || target == render.ArgoCD {
			made.Notes = append(made.Notes, render.ApplicationNotes(c.Result, made.Diff)...)
		}
		commands, err := planCommands(cmd, args, c, made, installerOf(c, target), "")
		if err != nil {
			return nil, err
		}
		reports = append(reports, view.PlanReport{Plan: made, Commands: commands})
	}
	return reports, nil
}

func (f *planFlags) writePlans(w io.Writer, plans view.Plans) error {
	switch f.output.format.name {
	case "json":
		// The flags decide the shape, so that a script goes on working when a cluster is added.
		if f.inputs.request.Cluster != "" {
			return view.JSON(w, plans.Clusters[0])
		}
		return view.JSON(w, plans)
	case "html":
		return report.OfPlans(plans).HTML(w)
	case "markdown":
		return report.OfPlans(plans).Markdown(w)
	}
	return plans.Text(w, styleFor(w))
}
