package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/live/acceptance"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/output"
	"gpufleet.dev/gpufleet/internal/trust/accept"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// runJobs runs the Jobs and, if the run reached an outcome, writes the evidence and the report.
func (f *acceptFlags) runJobs(cmd *cobra.Command, a *acceptance.Acceptance) error {
	// Neither a signal nor a closed pipe may end the process before it has cleaned up.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE)

	runErr := a.Run(ctx, acceptance.Progress{
		Opening: func(name string) { cmd.PrintErrln("creating the namespace and the PriorityClass", name) },
		Starting: func(p accept.Probe) {
			cmd.PrintErrln(view.Safe(fmt.Sprintf("testing %s/%s on %s", p.Pool, p.Class, p.Arch)))
		},
		Warning: func(text string) { cmd.PrintErrln("warning:", view.Safe(text)) },
	})
	record := a.Record
	if record.Outcome == "" {
		return exitError{exitFinding, errors.Join(runErr, errors.New("the run did not finish, and no evidence was written"))}
	}
	record.Versions.GPUFleet = version()
	if err := errors.Join(f.save(cmd, record), f.report(cmd, record)); err != nil {
		return errors.Join(err, runErr)
	}
	if err := errors.Join(f.verdict(record), runErr); err != nil {
		return exitError{exitFinding, err}
	}
	return nil
}

func (f *acceptFlags) save(cmd *cobra.Command, record *evidence.Record) error {
	if !f.full {
		record = record.Redacted()
	}
	envelope, err := evidence.Seal(cmd.Context(), record, f.key)
	if err != nil {
		return err
	}
	if f.key == nil {
		cmd.PrintErrln("warning: without --key the evidence is unsigned, and verify will refuse it")
	}
	if f.out == "" {
		_, err := cmd.OutOrStdout().Write(envelope)
		return err
	}
	if err := output.Write(output.File{Path: string(f.out), Data: envelope, Mode: 0o666}); err != nil {
		cmd.PrintErr(string(envelope))
		return fmt.Errorf("%w; the evidence is printed above instead", err)
	}
	cmd.PrintErrln("wrote", view.Safe(string(f.out)))
	return nil
}

// report prints the record for the person who ran the command. Unlike the evidence, it always has the node names.
func (f *acceptFlags) report(cmd *cobra.Command, record *evidence.Record) error {
	w := cmd.OutOrStdout()
	if f.format.name == "json" {
		return view.JSON(w, record)
	}
	if f.out == "" {
		w = cmd.ErrOrStderr()
	}
	return view.Acceptance(w, styleFor(w), record)
}

func (f *acceptFlags) verdict(record *evidence.Record) error {
	switch failed, untested := record.NotPassed(); {
	case record.Outcome == evidence.SomeFailed:
		return fmt.Errorf("failed: %s", diag.List(failed))
	case record.Outcome == evidence.Untested:
		return errors.New("no class could be tested")
	case record.Outcome == evidence.Partial && !f.allowUntested:
		return fmt.Errorf("not tested: %s; run it again later, or pass --allow-untested", diag.List(untested))
	}
	return nil
}
