package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/live/acceptance"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/trust/accept"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

type acceptFlags struct {
	inputs              inputFlags
	options             accept.Options
	images, baselines   []string
	keyFile, out        fileName
	pullSecret, pins    fileName
	fences              []string
	full, allowUntested bool
	format              format

	// key is nil for unsigned evidence.
	key    dsse.Signer
	review acceptance.Review
}

func newAccept() *cobra.Command {
	var f acceptFlags
	cmd := &cobra.Command{
		Use:   "accept FLEET",
		Short: "Run a CUDA Job for each class in each pool, and sign the result",
		Long: `Accept checks that the kubeconfig's cluster matches its fleet. It then runs a
CUDA sample on one device of each class in each pool, one Job at a time, in a
temporary namespace and at a priority that preempts no pod. It deletes the objects
that it created, even if it is interrupted.

Whether or not the cluster passed, it writes the results as evidence for verify: an
in-toto statement in a DSSE envelope. A class with no free device is not tested,
and the exit status is then 1 unless --allow-untested is given.`,
		Example: `  gpufleet accept examples/campus --cluster campus --key accept.key --out campus.evidence.json
  gpufleet accept examples/campus --cluster campus --key accept.key --out campus.evidence.json --baseline before.yaml`,
		Args: argCount(1, 1),
		RunE: f.run,
	}
	f.inputs.add(cmd, loader.Live)
	f.inputs.request.NeedsFleet = true
	flags := cmd.Flags()
	flags.Var(&f.keyFile, "key", "sign with the private Ed25519 or ECDSA key in this PEM `FILE`")
	flags.Var(&f.out, "out", "write the evidence to `FILE` and the report to stdout; by default they go to stdout and stderr")
	flags.BoolVar(&f.full, "full", false, "also record node names, and messages that may contain them")
	flags.StringArrayVar(&f.baselines, "baseline", nil, "also compare UIDs and Pending pods with an earlier `SNAPSHOT` or dump; may be repeated")
	flags.Var(&f.pins, "pins", "also compare the cluster's roles with the charts that this `FILE` of chart derive pins; needs helm")
	flags.StringArrayVar(&f.fences, "fence", nil, fenceHelp)
	flags.StringArrayVar(&f.images, "image", nil, "run `[ARCH=]NAME@sha256:DIGEST` in place of NVIDIA's vectorAdd sample; may be repeated")
	flags.Var(&f.pullSecret, "pull-secret", "pull the image with the login in this Docker config `FILE`, which the run keeps in a Secret")
	flags.DurationVar(&f.options.Deadline, "timeout", 5*time.Minute, "how long each Job has to be scheduled, pull its image and end")
	flags.BoolVar(&f.allowUntested, "allow-untested", false, "exit with 0 even if something was not tested, as long as a Job passed and nothing failed")
	f.format.add(cmd, "text", "json")
	return cmd
}

// prepare validates the flags and reads their files, so that a mistake shows before any Job has run.
func (f *acceptFlags) prepare() (err error) {
	if f.out == "-" {
		f.out = ""
	}
	switch deadline := f.options.Deadline; {
	case deadline < time.Second || deadline > 24*time.Hour:
		return fmt.Errorf("--timeout must be from 1s to 24h, and is %v", deadline)
	case f.format.name == "json" && f.out == "":
		return errors.New("-o json needs --out, as the evidence otherwise goes to stdout")
	}
	f.options.Images, err = accept.ParseImages(f.images)
	if err != nil {
		return fmt.Errorf("--image: %w", err)
	}
	if f.keyFile != "" {
		f.key, err = readFlag("--key", f.keyFile, evidence.ParsePrivateKey)
		if err != nil {
			return err
		}
	}
	if f.pullSecret != "" {
		f.options.Credentials, err = readFlag("--pull-secret", f.pullSecret, accept.ParseCredentials)
		if err != nil {
			return err
		}
	}
	f.review.PinsPath = string(f.pins)
	f.review.Fences, err = readFences(f.fences)
	if err != nil {
		return err
	}
	f.inputs.request.Out = string(f.out)
	return mayWrite("--out", string(f.out), evidenceFile)
}

func (f *acceptFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.prepare(); err != nil {
		return err
	}
	result, err := f.inputs.load(cmd, args)
	if err != nil {
		return err
	}
	cluster, err := result.One()
	if err != nil {
		return err
	}
	baseline, err := f.baseline(cmd, cluster)
	if err != nil {
		return err
	}
	// Only an error that invalidates the fleet stops the run. Other errors are recorded in the evidence.
	err = stopOnErrors(cmd, cluster.Findings, "nothing was tested")
	if err != nil && slices.ContainsFunc(cluster.Findings, check.InvalidatesFleet) {
		return err
	}
	checked, err := acceptance.Check(cmd.Context(), cluster, f.options, f.review, baseline)
	if err != nil {
		return err
	}
	return f.runJobs(cmd, checked)
}

// baseline reads --baseline, or returns nil without it. A cm:// address is read from
// the fleet's context, unless --context is given.
func (f *acceptFlags) baseline(cmd *cobra.Command, c *engine.Cluster) (*accept.State, error) {
	if len(f.baselines) == 0 {
		return nil, nil
	}
	options := f.inputs.request.Kube
	options.Context = cmp.Or(options.Context, c.Fleet.Context)
	baseline, err := acceptance.ReadBaseline(cmd.Context(), f.baselines, options)
	if err != nil {
		return nil, fmt.Errorf("--baseline: %w", err)
	}
	return baseline, nil
}
