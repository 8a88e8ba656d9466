package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/chart"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type deriveFlags struct {
	out, pins, repository string
	origin                chart.Origin
}

func newChartDerive() *cobra.Command {
	var f deriveFlags
	cmd := &cobra.Command{
		Use:   "derive ARCHIVE --out FILE",
		Short: "Make a least-privilege chart from NVIDIA's, and pin both",
		Long: `Derive reduces a chart archive. The GPU Operator loses its right to write CRDs
and admission policies, and to patch any pod unless its driver needs that. The
DRA driver's DeviceClass no longer claims nvidia.com/gpu. The chart keeps its
name and its labels, and gets a version of its own, so that no cache takes it for
upstream's. The same archive gives the same bytes on every machine.

It records the SHA-256 of both archives in a pins file, and prints the values for
the fleet. If the chart is not as expected it shows the difference, writes
nothing and exits with 1.`,
		Example: `  helm pull gpu-operator --repo https://helm.ngc.nvidia.com/nvidia --version v26.7.0
  gpufleet chart derive gpu-operator-v26.7.0.tgz --out derived/gpu-operator-v26.7.0.tgz`,
		Args: argCount(1, 1),
		RunE: f.run,
	}
	cmd.Flags().Var((*fileName)(&f.out), "out", "write the derived archive to `FILE`")
	cmd.Flags().Var((*fileName)(&f.pins), "pins", "the pins `FILE`, in place of "+chart.PinsName+" beside the derived archive")
	cmd.Flags().StringVar(&f.repository, "repository", "", "the `URL` where you will publish the derived chart, for the printed values")
	cmd.Flags().StringVar(&f.origin.Commit, "commit", "", "record the upstream `COMMIT` that you reviewed, as 40 hexadecimal digits")
	cmd.Flags().StringVar(&f.origin.TagObject, "tag-object", "", "record the `ID` of the annotated tag that points to that commit")
	return cmd
}

func (f *deriveFlags) run(cmd *cobra.Command, args []string) error {
	if f.out == "" || f.out == "-" {
		return errors.New("--out must name the file for the derived archive")
	}
	if err := fleet.CheckRepository(f.repository); f.repository != "" && err != nil {
		return fmt.Errorf("--repository: %w", err)
	}
	if f.origin.TagObject != "" && f.origin.Commit == "" {
		return errors.New("--tag-object needs --commit, the commit that the tag points to")
	}
	stderr := cmd.ErrOrStderr()
	d, err := chart.DeriveFile(args[0], f.out, f.pins, f.origin)
	if refusal, ok := errors.AsType[*chart.UnexpectedError](err); ok {
		return exitError{exitFinding, errors.Join(view.Diff(stderr, styleFor(stderr), refusal.Diff), fmt.Errorf("%w; nothing was written", err))}
	}
	if err != nil {
		return err
	}
	cmd.PrintErrln(view.Safe(fmt.Sprintf("%s: changed %s, so that %s", d.Pin, diag.List(d.Members), strings.Join(d.Effects, ", and "))))
	if err := view.Diff(stderr, styleFor(stderr), d.Diff); err != nil {
		return err
	}
	cmd.PrintErrln(view.Safe(fmt.Sprintf("wrote %s as version %s, and pinned both archives in %s", d.Out, d.DerivedVersion, d.PinsPath)))
	return view.DerivedLayer(cmd.OutOrStdout(), d.Component, d.Pin, f.repository)
}
