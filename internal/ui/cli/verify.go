package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type verifyFlags struct {
	key     fileName
	cluster string
	set     []string
	policy  evidence.Policy
	format  format
}

func newVerify() *cobra.Command {
	var f verifyFlags
	cmd := &cobra.Command{
		Use:   "verify FILE --key PUBLIC [FLEET]",
		Short: "Check the evidence that accept wrote",
		Long: `Verify gives one verdict on a file of evidence, and exits with 0 only for the last:

  unsigned              it has no signature
  tampered              no signature matches both its content and the key
  other-configuration   it was made for another fleet or cluster than FLEET's
  failed                it records a check or a Job that failed
  historical            the fleet's profile now locks values that it did not lock then
  incomplete            it records something as not tested
  valid                 none of these

It opens no connection.`,
		Example: `  gpufleet verify campus.evidence.json --key accept.pub
  gpufleet verify campus.evidence.json --key accept.pub examples/campus --cluster campus`,
		Args: argCount(1, 2),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.Var(&f.key, "key", "the `FILE` with the signer's public key, in PEM")
	flags.StringVar(&f.cluster, "cluster", "", "the `NAME` of the fleet's cluster that the evidence must match; needed if the fleet has several")
	flags.StringArrayVar(&f.set, "set", nil, "set a fleet's `KEY=VALUE` as it was set for accept; may be repeated")
	flags.BoolVar(&f.policy.AllowUntested, "allow-untested", false, "pass even if something was not tested, as long as a Job passed and nothing failed")
	f.format.add(cmd, "text", "json")
	return cmd
}

func (f *verifyFlags) run(cmd *cobra.Command, args []string) error {
	report, err := f.verify(cmd, args)
	if err != nil {
		return err
	}
	if stdout := cmd.OutOrStdout(); f.format.name == "json" {
		err = view.JSON(stdout, report)
	} else {
		err = view.Verification(stdout, styleFor(stdout), report)
	}
	if err == nil && report.Verdict != evidence.Valid {
		return exitError{status: exitFinding}
	}
	return err
}

func (f *verifyFlags) verify(cmd *cobra.Command, args []string) (*evidence.Report, error) {
	switch {
	case f.key == "":
		return nil, errors.New("--key is needed: evidence is worth only as much as the key that signed it")
	case len(args) == 1 && (cmd.Flags().Changed("cluster") || len(f.set) > 0):
		return nil, errors.New("--cluster and --set are for a fleet, and none is given")
	case cmd.Flags().Changed("cluster") && f.cluster == "":
		return nil, errors.New("--cluster names no cluster")
	}
	key, err := readFlag("--key", f.key, evidence.ParsePublicKey)
	if err != nil {
		return nil, err
	}
	text, err := input.ReadFile(args[0])
	if err != nil {
		return nil, err
	}
	report, err := evidence.Open(cmd.Context(), text, key)
	if err != nil {
		return nil, &diag.InputError{Pos: diag.Pos{File: args[0]}, Err: err}
	}
	if report.Record == nil {
		return report, nil
	}
	f.policy.Compare = len(args) > 1
	if f.policy.Compare {
		f.policy.Want, err = evidence.WantedFrom(args[1], f.cluster, report.Record.Configuration.Cluster, f.set)
		if err != nil {
			return nil, err
		}
	}
	report.Evaluate(f.policy)
	return report, nil
}

// readFlag parses the file that a flag names.
func readFlag[T any](flag string, path fileName, parse func([]byte) (T, error)) (content T, err error) {
	text, err := input.ReadFile(string(path))
	if err != nil {
		return content, fmt.Errorf("%s: %w", flag, err)
	}
	content, err = parse(text)
	if err != nil {
		return content, fmt.Errorf("%s: %s: %w", flag, path, err)
	}
	return content, nil
}
