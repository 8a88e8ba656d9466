package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type applyFlags struct {
	inputs          inputFlags
	move            moveFlags
	format          format
	settings        apply.Settings
	planFile        string
	yes, assumeGate bool
}

func newApply() *cobra.Command {
	var f applyFlags
	cmd := &cobra.Command{
		Use:   "apply {FLEET | --plan FILE}",
		Short: "Change live nodes to match a fleet, in a rollout that can be resumed",
		Long: `Apply changes the nodes of the kubeconfig's cluster to match a fleet. Install the
fleet's rendered files first. Each node that needs it is cordoned, drained,
reconfigured, verified and uncordoned. No node is started unless every preflight
check passes.

Where the GPU Operator installs the driver, apply keeps the operator's upgrades
off each pooled node with a label, and gives each outdated node its turn. Before
the first install that changes the driver, run apply --hold-drivers.

Progress is recorded on the nodes. To resume, run apply again from anywhere; to
roll back, apply the earlier fleet. The first Ctrl-C lets the nodes under way
finish, and the second exits at once. Exit status 3 means that the remaining nodes
are waiting, such as for pods to finish.

The first run ties the fleet to the cluster: it writes kubeSystemUID to
fleet/<cluster>.yaml, for you to commit. Any other cluster then refuses it.`,
		Example: `  gpufleet apply examples/campus --cluster campus --parallel 2
  gpufleet apply examples/campus --cluster campus --evict none --yes
  gpufleet apply --plan notebooks.plan`,
		Args: argCount(0, 1),
		RunE: f.run,
	}
	f.inputs.add(cmd, loader.Live)
	f.move.add(cmd)
	f.format.add(cmd, "text", "json")
	flags := cmd.Flags()
	flags.StringVar(&f.planFile, "plan", "", "apply the `FILE` that plan --out saved, in place of a fleet")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask for confirmation")
	flags.BoolVar(&f.assumeGate, "assume-dra-gate", false, "assume that the feature gate "+kube.Gate+" is on if it cannot be read")
	flags.BoolVar(&f.move.options.HoldOnly, "hold-drivers", false, "write only the label that keeps the GPU Operator from upgrading a pooled node's driver")
	flags.BoolVar(&f.settings.Wait, "wait", false, "keep running while nodes are waiting, instead of exiting with status 3")
	flags.DurationVar(&f.settings.DrainTimeout, "drain-timeout", 30*time.Minute, "how long one node's evictions may take")
	flags.DurationVar(&f.settings.Timeout, "timeout", 10*time.Minute, "how long each other step of a node may take; a driver upgrade may take three times that")
	return cmd
}

func (f *applyFlags) validate(cmd *cobra.Command, args []string) error {
	switch {
	case (len(args) == 1) == (f.planFile != ""):
		return fmt.Errorf("usage: %s", cmd.UseLine())
	case f.move.options.HoldOnly && f.planFile != "":
		return errors.New("--hold-drivers needs a fleet, and not a saved plan")
	case f.settings.Timeout <= 0 || f.settings.DrainTimeout <= 0:
		return errors.New("--timeout and --drain-timeout must be more than 0")
	}
	return f.move.validate(cmd)
}

func (f *applyFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.validate(cmd, args); err != nil {
		return err
	}
	// Most of the heap is the cluster's objects, which stay in use. Letting it double
	// between collections would save little time.
	defaultGOGC(15)
	cmd.SetContext(kube.ReportWaits(cmd.Context(), func(message string) { cmd.PrintErrln(view.Safe(message)) }))
	job, err := f.prepare(cmd, args)
	if err != nil {
		return err
	}
	refused := len(job.refusals) > 0
	writes := len(job.targets) > 0 || !refused && job.ties()
	declined := writes && !f.yes && !confirmed(cmd, job)
	switch {
	case declined && len(job.targets) > 0:
		job.refusals = append(job.refusals, unconfirmed)
	case declined:
		cmd.PrintErrln(view.Safe(job.tie.Name), "was not tied to this cluster;", unconfirmed.Fix)
	case writes || !refused:
		return f.verdictOn(f.rollOut(cmd, job))
	}
	result := apply.Result{Refusals: job.refusals}
	f.display(cmd, 0, newStopper()).End(result)
	return f.verdictOn(result)
}

// A job is the part of a plan that a rollout needs. Keeping only this lets the rest of
// a large cluster be garbage collected.
type job struct {
	cluster *kube.Cluster
	// targets are the nodes to change. If there are refusals, they are only the nodes already under way.
	targets  []rollout.Target
	refusals []plan.Refusal
	forecast *plan.Forecast
	tie      *apply.Tie
	recheck  *apply.Recheck
	holdOnly bool
}

// ties reports whether the run will tie the fleet to the cluster.
func (j job) ties() bool { return !j.holdOnly && !j.tie.Complete() }

var unidentified = plan.Refusal{
	Check: "cluster", Message: "the UID of the Namespace kube-system cannot be read, so this may be another cluster",
	Fix: "grant list on namespaces, as deploy/rbac.yaml does", Nodes: []string{},
}

func (f *applyFlags) prepare(cmd *cobra.Command, args []string) (job, error) {
	saved, err := f.readSaved(cmd)
	if err != nil {
		return job{}, err
	}
	cluster, plan, err := f.plan(cmd, args, saved)
	if err != nil {
		return job{}, err
	}
	untiedFile := apply.UntiedFile(cluster)
	if saved != nil {
		untiedFile = saved.UntiedFile()
	}
	if !f.move.options.HoldOnly {
		gated := nodesNamed(cluster, plan.GateNodes())
		plan.Refusals = append(plan.Refusals, apply.GateRefusals(cmd.Context(), cluster.Connection, gated, f.assumeGate)...)
	}
	j := job{
		cluster: cluster.Connection, holdOnly: f.move.options.HoldOnly, forecast: plan.Forecast(),
		tie: apply.TieOf(cluster, plan.Cluster, untiedFile), recheck: apply.NewRecheck(cluster, plan, f.move.options),
	}
	switch {
	case j.tie.UID == "":
		plan.Refusals = append(plan.Refusals, unidentified)
	case len(plan.Refusals) > 0:
		j.targets = plan.Resumable()
	default:
		j.targets = plan.Targets()
	}
	j.refusals = plan.Refusals
	stderr := cmd.ErrOrStderr()
	return j, view.Preview(stderr, styleFor(stderr), plan)
}

// plan makes a plan for the live cluster, from the fleet or from the unfinished part of a saved plan.
func (f *applyFlags) plan(cmd *cobra.Command, args []string, saved *plan.Saved) (*engine.Cluster, *plan.Plan, error) {
	f.inputs.request.NeedsFleet = saved == nil
	result, err := f.inputs.load(cmd, args)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := result.One()
	if err != nil {
		return nil, nil, err
	}
	defer progress.Begin(cmd.Context(), "planning").End()
	var plan *plan.Plan
	if options := f.move.planOptions(cluster); saved == nil {
		plan, err = cluster.Plan(options)
	} else {
		plan, err = saved.Plan(cluster.Observed, options)
	}
	return cluster, plan, err
}

func (f *applyFlags) readSaved(cmd *cobra.Command) (*plan.Saved, error) {
	if f.planFile == "" {
		return nil, nil
	}
	data, err := input.ReadFile(f.planFile)
	if err != nil {
		return nil, err
	}
	saved, err := plan.ReadSaved(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.planFile, err)
	}
	if !cmd.Flags().Changed("evict") {
		f.move.options.Evict = saved.Evict()
	}
	return saved, nil
}

func nodesNamed(c *engine.Cluster, names []string) (nodes []*corev1.Node) {
	wanted := sets.New(names...)
	for _, n := range c.Observed.Site.Nodes {
		if wanted.Has(n.Name) {
			nodes = append(nodes, n.Node)
		}
	}
	return nodes
}

// verdictOn turns a rollout's result into the command's error and exit status.
func (f *applyFlags) verdictOn(r apply.Result) error {
	switch r.Outcome() {
	case apply.Complete:
		return nil
	case apply.Unfinished:
		if f.settings.Wait {
			return exitError{exitWaiting, errors.New("some nodes need a new plan; run the same command again")}
		}
		return exitError{exitWaiting, errors.New("only waiting is left; run the same command again later, or pass --wait")}
	case apply.Refused:
		why := diag.Count(len(r.Refusals), "preflight") + " failed"
		if r.Refusals[len(r.Refusals)-1].Check == unconfirmed.Check {
			why = unconfirmed.Message + "; " + unconfirmed.Fix
		}
		return exitError{exitFinding, errors.Join(r.Err, fmt.Errorf("no new node was started: %s", why))}
	}
	return exitError{exitFinding, cmp.Or(r.Err, errors.New("the rollout was stopped; the same command carries on from here"))}
}
