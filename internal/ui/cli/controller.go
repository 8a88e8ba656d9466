package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/live/controller"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

func newController() *cobra.Command {
	var inputs inputFlags
	var o controller.Options
	cmd := &cobra.Command{
		Use:   "controller FLEET",
		Short: "Set up nodes that join with the startup taint, and report drift",
		Long: `Controller watches the kubeconfig's cluster, or in a pod its own. A node with the
taint ` + autoscaler.StartupTaint.Key + ` gets its pool's
labels, and loses the taint once it advertises exactly the predicted devices.

It evicts no pod, and changes no node that is open to work. A node that keeps the
taint or differs from the fleet gets the reason in an Event, the Node condition
GPUFleetProblem and a metric.

Replicas elect a leader. The fleet is read again when it changes, and one with
errors keeps the last good one in use.`,
		Example: `  gpufleet controller examples/campus --cluster campus
  gpufleet controller /etc/gpufleet/fleet --listen :8081`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.Timeout <= 0 || o.Settle <= 0 {
				return errors.New("--timeout and --settle must be more than 0")
			}
			o.Input, err = inputs.requestFor(cmd, args)
			if err != nil {
				return err
			}
			err = runController(cmd, o)
			if _, refused := errors.AsType[controller.RefusalError](err); refused {
				return exitError{exitFinding, err}
			}
			return err
		},
	}
	inputs.add(cmd, loader.Live)
	flags := cmd.Flags()
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:8081", "the `ADDRESS` of /healthz, /readyz and /metrics")
	flags.DurationVar(&o.Timeout, "timeout", 15*time.Minute, "how long a node that joins may wait for its components, after each step")
	flags.DurationVar(&o.Settle, "settle", 30*time.Second, "how long a node may advertise other devices than its pool's")
	return cmd
}

func runController(cmd *cobra.Command, o controller.Options) error {
	// The log is using the terminal, so the status line is turned off.
	ctx, stop := signal.NotifyContext(progress.Watch(cmd.Context(), func(string) {}), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	o.Identity = identity()
	o.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{ReplaceAttr: secret.HideAttr}))
	c, err := controller.New(ctx, o)
	if err != nil {
		return err
	}
	return c.Run(ctx)
}
