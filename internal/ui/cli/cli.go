// Package cli is gpufleet's command line. It defines the flags and calls the other
// packages, in a file for each command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// The exit statuses, which scripts rely on.
const (
	exitOK = iota
	// exitFinding means that the input was evaluated and has errors, or that a rollout or a test failed.
	exitFinding
	// exitUsage means misuse or unreadable input. It is also the status of any error that is not an exitError.
	exitUsage
	// exitWaiting means that apply is waiting for workloads to finish.
	exitWaiting
)

// exitError ends a command with a specific exit status. cause is nil if the command has already printed the reason.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.cause) }

// Main runs the command line of this process, and returns its exit status.
func Main() int {
	root := newRoot()
	addBuiltins(root)
	actAsPlugin(root, os.Args)
	cmd, err := root.ExecuteContextC(withStatusLine(context.Background(), os.Stderr))
	if err == nil {
		return exitOK
	}
	status := exitUsage
	if exit, ok := errors.AsType[exitError](err); ok {
		status = exit.status
		err = exit.cause
	}
	if err != nil {
		for line := range strings.Lines(loader.MaskedError(err)) {
			line = strings.TrimSpace(line)
			if line != "" {
				cmd.PrintErrln("gpufleet:", view.Safe(line))
			}
		}
	}
	return status
}

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "gpufleet",
		Short: "Declare, check and roll out the GPU set-up of Kubernetes clusters",
		Long: `gpufleet checks, renders and rolls out the NVIDIA GPU set-up of Kubernetes
clusters: who installs the driver, who advertises each GPU, and how GPUs are
partitioned and shared.

Exit status: 0 nothing wrong; 1 error findings, a workload that does not fit, a
rollout refused or stopped, or a failed acceptance or verification; 2 misuse or
unreadable input; 3 apply is waiting for work to finish.`,
		Example: `  gpufleet check values.yaml
  gpufleet init examples/campus   # writes the fleet that these examples use
  gpufleet show examples/campus`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(
		newCheck(),
		newShow(),
		newFit(),
		newInit(),
		newImport(),
		newExplain(),
		newRender(),
		newSnapshot(),
		newPlan(),
		newApply(),
		newStatus(),
		newSuggest(),
		newController(),
		newAccept(),
		newVerify(),
		newChart(),
		newServe(),
		newSchema(),
		newVersion(),
	)
	addCompletions(root)
	return root
}

// argCount accepts from least to most arguments, and otherwise returns the usage. If
// most is negative, there is no upper limit.
func argCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
