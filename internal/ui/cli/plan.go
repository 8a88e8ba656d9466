package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// moveFlags choose which nodes change and how. plan takes them too, so that it can predict what apply will do.
type moveFlags struct {
	options        plan.Options
	maxUnavailable apply.Limit
}

func (f *moveFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	o := &f.options
	f.maxUnavailable = apply.Limit{N: 25, Percent: true}
	flags.StringSliceVar(&o.Nodes, "nodes", nil, "only the nodes with these `NAMES`")
	flags.StringSliceVar(&o.Pools, "pool", nil, "only the nodes that enter or leave the pool `NAME`; may be repeated")
	flags.IntVar(&o.Parallel, "parallel", 1, "work on `N` nodes at once")
	flags.Var(&f.maxUnavailable, "max-unavailable", "the most GPU nodes that may be cordoned or NotReady, for any reason")
	flags.Var(&o.Evict, "evict", "which pods a drain evicts; with none it waits for those that use a GPU")
	_ = cmd.RegisterFlagCompletionFunc("evict", cobra.FixedCompletions(strings.Split(o.Evict.Type(), "|"), cobra.ShellCompDirectiveNoFileComp))
	flags.BoolVar(&o.Force, "force", false, "evict pods that would not run again: those with no controller, or of a Job with no retry left")
	flags.BoolVar(&o.DeleteEmptyDirData, "delete-emptydir-data", false, "evict pods that have emptyDir or generic ephemeral volumes")
	flags.BoolVar(&o.IncludeCordoned, "include-cordoned", false, "move nodes that someone else cordoned, and leave them cordoned")
	flags.BoolVar(&o.AllowStranded, "allow-stranded", false, "evict pods even if no node will fit them or have room for them")
}

// validate checks the flags. It rejects an empty filter, which usually comes from an
// unset shell variable and would select every node.
func (f *moveFlags) validate(cmd *cobra.Command) error {
	switch {
	case f.options.Parallel < 1:
		return fmt.Errorf("--parallel must be at least 1, and is %d", f.options.Parallel)
	case cmd.Flags().Changed("nodes") && len(f.options.Nodes) == 0:
		return errors.New("--nodes names no node")
	case cmd.Flags().Changed("pool") && len(f.options.Pools) == 0:
		return errors.New("--pool names no pool")
	}
	return nil
}

func (f *moveFlags) planOptions(c *engine.Cluster) plan.Options {
	options := f.options
	options.Named = len(options.Nodes) > 0
	options.MaxUnavailable = f.maxUnavailable.Of(c.GPUNodes())
	options.Now = time.Now()
	options.Measurements = c.Documents.Measurements
	return options
}

type planFlags struct {
	inputs   inputFlags
	move     moveFlags
	output   planOutput
	target   string
	against  string
	exitCode bool
}

func newPlan() *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:   "plan FLEET [DUMP] [TEMPLATES...]",
		Short: "Say what would change, what that restarts, and which pods would be evicted",
		Long: `Plan compares a fleet with a dump, or with the kubeconfig's cluster where none is
given. It lists the charts, values, configs, DeviceClasses and quotas that change,
what installing them restarts, the nodes to drain and the pods to evict, the pods
and workloads that could then run nowhere, the capacity during the rollout, anything
that would make apply refuse, and the commands that make the change. It writes
nothing to the cluster. TEMPLATES are files of NodePools or node groups, which
replace the cluster's of the same name.

With --against it compares every cluster with an earlier copy of the fleet, and
opens no connection. It then knows no pods.

Give it the flags that apply will get, as they change the answer.

With -o html it writes one page with each GPU before and after, and with
-o markdown a pull-request comment. --out then names that file, and --save keeps
the plan beside it.`,
		Example: `  gpufleet plan examples/campus examples/campus/snapshots/campus.yaml --cluster campus
  gpufleet plan examples/campus --cluster campus --pool notebooks --out notebooks.plan
  gpufleet plan examples/campus --cluster campus -o html --out plan.html --save campus.plan
  gpufleet plan . --against ../main -o markdown`,
		Args: argCount(1, -1),
		RunE: f.run,
	}
	f.inputs.add(cmd, loader.LiveWithoutDump)
	f.inputs.request.NeedsFleet = true
	f.move.add(cmd)
	f.output.add(cmd)
	addTarget(cmd, &f.target, "", "print the commands for `TARGET`, instead of for the tool that manages the GPU Operator", installTargets())
	cmd.Flags().Var((*fileName)(&f.against), "against", "compare with the earlier fleet in `DIR`, in place of a cluster")
	cmd.Flags().BoolVar(&f.exitCode, "exit-code", false, "exit with status 1 if there are changes")
	return cmd
}

func (f *planFlags) run(cmd *cobra.Command, args []string) error {
	var target *render.Target
	var unknown error
	if f.target != "" {
		target, unknown = targetNamed(f.target, installTargets())
	}
	if err := errors.Join(f.move.validate(cmd), f.output.resolve(), unknown); err != nil {
		return err
	}
	f.inputs.request.Out = f.output.out
	if f.against != "" {
		return f.runAgainst(cmd, args, target)
	}
	result, err := f.inputs.load(cmd, args)
	if err != nil {
		return err
	}
	cluster, err := result.One()
	if err != nil {
		return err
	}
	task := progress.Begin(cmd.Context(), "planning")
	plan, err := cluster.WholePlan(f.move.planOptions(cluster))
	task.End()
	if err != nil {
		return err
	}
	report := view.PlanReport{Plan: plan}
	report.Commands, err = planCommands(cmd, args, cluster, plan, installerOf(cluster, target), f.output.saved)
	if err != nil {
		return err
	}
	if err := f.output.write(cmd, report, cluster); err != nil {
		return err
	}
	return f.verdict(report)
}

func (f *planFlags) verdict(plans ...view.PlanReport) error {
	var findings diag.Findings
	for _, p := range plans {
		findings = append(findings, p.Findings...)
	}
	errorCount := diag.Count(findings.Count(diag.Error), "error")
	switch {
	case findings.HasErrors() && f.output.saved != "":
		return exitError{exitFinding, fmt.Errorf("%s; the plan was not saved", errorCount)}
	case findings.HasErrors():
		return exitError{exitFinding, fmt.Errorf("%s; apply would refuse this plan", errorCount)}
	case f.exitCode && slices.ContainsFunc(plans, view.PlanReport.HasChanges):
		return exitError{status: exitFinding}
	}
	return nil
}
