package cli

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

var unconfirmed = plan.Refusal{Check: "confirmation", Message: "the rollout was not confirmed", Fix: "answer yes, or pass --yes", Nodes: []string{}}

// confirmed asks the user whether to go ahead. The question names the kubeconfig context,
// because the fleet may have chosen one that is not the current one.
func confirmed(cmd *cobra.Command, j job) bool {
	what := "Change " + diag.Count(len(j.targets), "node")
	if j.holdOnly {
		what = "Hold the driver of " + diag.Count(len(j.targets), "node")
	}
	if len(j.refusals) > 0 {
		what = "Finish only the " + diag.Count(len(j.targets), "node") + " already under way"
	}
	question := what + " in the context " + j.cluster.Name()
	if len(j.targets) == 0 {
		question = "Tie " + j.tie.Name + " to the cluster of the context " + j.cluster.Name()
	} else if j.ties() {
		question += ", and tie " + j.tie.Name + " to that cluster"
	}
	cmd.PrintErrf("%s? [y/N] ", view.Safe(question))
	answers := bufio.NewScanner(cmd.InOrStdin())
	if !answers.Scan() || !isTerminal(cmd.InOrStdin()) {
		cmd.PrintErrln()
	}
	answer := strings.ToLower(strings.TrimSpace(answers.Text()))
	return answer == "y" || answer == "yes"
}

// display returns the view that shows a rollout. The view tells stopper if its output pipe is closed.
func (f *applyFlags) display(cmd *cobra.Command, nodes int, stopper *stopper) view.Progress {
	stdout := cmd.OutOrStdout()
	stderr := cmd.ErrOrStderr()
	out := pipeWriter{stdout, stopper.pipeClosed("standard output")}
	if f.format.name == "json" {
		return view.JSONProgress{Out: out}
	}
	log := view.LogProgress{Out: out, Log: pipeWriter{stderr, stopper.pipeClosed("standard error")}, Style: styleFor(stdout)}
	if nodes == 0 || !supportsEscapes(stderr) {
		return log
	}
	terminal, _ := stderr.(*os.File)
	size := func() (int, int) { return sizeOf(terminal) }
	return &view.LiveProgress{Summary: log, Terminal: terminal, Style: styleFor(stderr), Total: nodes, Size: size}
}

// rollOut runs the rollout and shows its progress. The nodes, the signals and the
// output each have a goroutine, so that none blocks another.
func (f *applyFlags) rollOut(cmd *cobra.Command, j job) apply.Result {
	stopper := newStopper()
	display := startRelay(f.display(cmd, len(j.targets), stopper))
	ctx, done := stopper.listen(cmd.Context(), display.Notice)
	defer done()
	ctx = kube.ReportWaits(ctx, display.Notice)

	r := apply.Rollout{
		Cluster: j.cluster, Targets: j.targets, Forecast: j.forecast, Settings: f.settings, Identity: identity(),
		Stop: stopper.stop, Report: display.Event,
	}
	r.Options = f.move.options.Options
	r.Parallel = f.move.options.Parallel
	r.MaxUnavailable = f.move.maxUnavailable
	r.Named = len(f.move.options.Nodes) > 0
	if !j.holdOnly {
		r.BeforeWriting = func(ctx context.Context) error { return j.tie.Write(ctx, display.Notice) }
	}
	result := r.Run(ctx)
	result.Refusals = j.refusals
	if outcome := result.Outcome(); len(j.targets) > 0 && (outcome == apply.Complete || outcome == apply.Unfinished) {
		addLateNodes(ctx, j.recheck, &result, display)
	}
	display.End(result)
	if result.Outcome() == apply.Stopped && result.Err == nil {
		result.Err = stopper.cause() // The notice may have gone to a closed pipe.
	}
	return result
}

// addLateNodes marks as waiting the nodes that joined or changed after the plan was
// made, so that the run is not reported as complete.
func addLateNodes(ctx context.Context, recheck *apply.Recheck, result *apply.Result, display *relay) {
	slow := time.AfterFunc(5*time.Second, func() { display.Notice("reading the cluster again, for nodes that joined meanwhile") })
	// The progress display is using the terminal, so the status line is turned off.
	late, unplanned, err := recheck.Run(progress.Watch(ctx, func(string) {}))
	slow.Stop()
	if err != nil {
		result.Err = fmt.Errorf("looking for nodes that joined during the rollout: %w", err)
		return
	}
	if len(unplanned) > 0 {
		display.Notice(fmt.Sprintf("the saved plan lacks %s that joined during the rollout; make a new plan for %s",
			diag.Count(len(unplanned), "GPU node"), diag.List(unplanned)))
	}
	for _, name := range late {
		status := apply.NodeStatus{Node: name, State: apply.Waiting, Message: "it joined or changed after the plan was made; the next run plans for it"}
		i := slices.IndexFunc(result.Nodes, func(n apply.NodeStatus) bool { return n.Node == name })
		switch {
		case i < 0:
			result.Nodes = append(result.Nodes, status)
		case result.Nodes[i].State == apply.Waiting:
			continue // The rollout has already reported this node, which took an old node's name.
		default:
			result.Nodes[i] = status
		}
		display.Event(apply.Event{Time: time.Now(), NodeStatus: status})
	}
}

// identity returns this run's unique holder identity for the Lease. It begins with the
// host name, so that a blocked user can find the run.
func identity() string {
	host, _ := os.Hostname() // It is only a hint.
	return host + "_" + strings.ToLower(rand.Text()[:10])
}
