package cli

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/deliver"
	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/view"
)

var unconfirmed = rollout.Refusal{Check: "confirmation", Message: "the rollout was not confirmed", Fix: "answer yes, or pass --yes", Nodes: []string{}}

// confirmed names the context, as the fleet may have chosen another than the current one.
func confirmed(cmd *cobra.Command, j job) bool {
	what := "Change " + diag.Count(len(j.targets), "node")
	if len(j.refusals) > 0 {
		what = "Finish only the " + diag.Count(len(j.targets), "node") + " already under way"
	}
	cmd.PrintErrf("%s in the context %s? [y/N] ", what, view.Safe(j.cluster.Name()))
	answers := bufio.NewScanner(cmd.InOrStdin())
	if !answers.Scan() || !isTerminal(cmd.InOrStdin()) {
		cmd.PrintErrln()
	}
	answer := strings.ToLower(strings.TrimSpace(answers.Text()))
	return answer == "y" || answer == "yes"
}

func (f *applyFlags) progress(cmd *cobra.Command, nodes int) view.Progress {
	stdout, stderr := cmd.OutOrStdout(), cmd.ErrOrStderr()
	if f.format.name == "json" {
		return view.JSONProgress{Out: stdout}
	}
	log := view.LogProgress{Out: stdout, Log: stderr, Style: styleFor(stdout)}
	terminal, _ := stderr.(*os.File)
	if nodes == 0 || !takesEscapes(stderr) {
		return log
	}
	return &view.LiveProgress{Summary: log, Terminal: terminal, Style: styleFor(stderr), Total: nodes, Size: func() (int, int) { return sizeOf(terminal) }}
}

// roll runs the rollout. Progress, interrupts and the clock all reach the view from here.
func (f *applyFlags) roll(cmd *cobra.Command, j job, progress view.Progress) rollout.Result {
	ctx, abandon := context.WithCancelCause(cmd.Context())
	defer abandon(nil)
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(interrupts)

	events, stop, ended := make(chan rollout.Event), make(chan struct{}), make(chan rollout.Result)
	r := deliver.Rollout{
		Cluster: j.cluster, Targets: j.targets, Settings: f.settings, Identity: identity(),
		Stop: stop, Report: func(e rollout.Event) { events <- e },
	}
	r.Options, r.Parallel, r.MaxUnavailable = f.move.options.Options, f.move.options.Parallel, f.move.maxUnavailable
	r.Named = len(f.move.options.Nodes) > 0
	go func() { ended <- r.Run(ctx) }()

	for clock := time.Tick(time.Second); ; {
		select {
		case e := <-events:
			progress.Event(e)
		case now := <-clock:
			progress.Tick(now)
		case <-interrupts:
			if stop == nil {
				abandon(errors.New("interrupted; the same command carries on from here"))
				continue
			}
			close(stop)
			stop = nil
			progress.Event(rollout.Event{Time: time.Now(), NodeStatus: rollout.NodeStatus{
				State: rollout.Notice, Message: "starting no new node, and finishing those under way; interrupt again to exit at once",
			}})
		case result := <-ended:
			return result
		}
	}
}

// identity tells whoever finds the Lease held where to look, and is unique to this run.
func identity() string {
	host, _ := os.Hostname() // It is only a hint.
	return host + "_" + strings.ToLower(rand.Text()[:10])
}
