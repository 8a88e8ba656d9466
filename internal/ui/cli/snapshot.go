package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/live/collect"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type snapshotFlags struct {
	request         collect.Request
	host            collect.HostRequest
	agent           collect.AgentRequest
	onHost, byAgent bool
	out             string
	format          format
}

func newSnapshot() *cobra.Command {
	var f snapshotFlags
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Record a cluster, with measurements of its cloud and its hosts",
		Long: `Snapshot records the objects that affect a cluster's GPUs, so that check, show,
plan and render can run without the cluster. It reads the kubeconfig's cluster,
unless --from or --host is given. A snapshot contains no Secret, and no environment
variables or arguments of a workload.

A kind that cannot be read gives a warning, and is recorded as unknown. A cloud's
file that cannot be read stops the command before it touches the cluster.
For a large cluster use -o json, which is several times as fast to write and read.`,
		Example: `  gpufleet snapshot --out cluster.yaml
  gpufleet snapshot --from dump.yaml --aks-gpu-pools pools.json --out cluster.yaml
  gpufleet snapshot --host --out host.yaml
  gpufleet snapshot --agent --sample --image registry.example.org/gpufleet:v1 --out cm://gpufleet/latest`,
		Args: argCount(0, 0),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.request.From, "from", nil, "read a `DUMP` or a snapshot in place of the cluster; may be repeated")
	flags.StringVar(&f.out, "out", "", "write to `FILE`, with mode 0600, or to cm://namespace/name")
	f.format.add(cmd, "yaml", "json")
	addClusterFlags(cmd, &f.request.Kube, &f.request.Cloud)
	flags.Lookup("context").Usage = "the kubeconfig context `NAME`, in place of the current one"
	flags.BoolVar(&f.onHost, "host", false, "read this machine, and no live cluster")
	flags.StringVar(&f.host.Root, "root", "/", "with --host, the `DIR` at which the machine is mounted")
	flags.StringVar(&f.host.Node, "node", "", "with --host, the `NAME` of the machine's node, if that is not its host name")
	flags.BoolVar(&f.byAgent, "agent", false, "also read the host of each GPU node, by a Job")
	flags.StringVar(&f.agent.Image, "image", "", "with --agent, an `IMAGE` built from gpufleet's Dockerfile")
	flags.BoolVar(&f.agent.Sample, "sample", false, "with --agent, read one node of each pool")
	flags.StringVarP(&f.agent.Namespace, "namespace", "n", "gpufleet", "with --agent, the `NAMESPACE` for the Jobs")
	flags.DurationVar(&f.agent.Timeout, "timeout", 3*time.Minute, "with --agent, how long to wait for the Jobs")
	return cmd
}

// validate rejects a flag that would have no effect, and a destination that would
// otherwise fail only after the work is done.
func (f *snapshotFlags) validate(cmd *cobra.Command) error {
	changed := cmd.Flags().Changed
	offline := f.onHost || len(f.request.From) > 0
	switch {
	case !f.onHost && slices.ContainsFunc([]string{"root", "node"}, changed):
		return errors.New("--root and --node are for --host, which is not given")
	case !f.byAgent && slices.ContainsFunc([]string{"image", "sample", "namespace", "timeout"}, changed):
		return errors.New("--image, --sample, --namespace and --timeout are for --agent, which is not given")
	case f.byAgent && offline:
		return errors.New("--agent reads the live cluster, so it goes with neither --from nor --host")
	case f.byAgent && f.agent.Image == "":
		return errors.New("--agent needs --image: build gpufleet's Dockerfile, and push it where the nodes can pull it")
	case f.agent.Timeout < time.Second || f.agent.Timeout > 24*time.Hour:
		return fmt.Errorf("--timeout must be from 1s to 24h, and is %v", f.agent.Timeout)
	case snapshot.InConfigMap(f.out):
		_, err := snapshot.ParseConfigMap(f.out)
		return err
	case offline && (changed("kubeconfig") || changed("context")) && !slices.ContainsFunc(f.request.From, snapshot.InConfigMap):
		return errors.New("--kubeconfig and --context name a cluster, and with --from or --host none is read")
	}
	return mayWrite("--out", f.out, snapshotFile)
}

func (f *snapshotFlags) run(cmd *cobra.Command, _ []string) error {
	if err := f.validate(cmd); err != nil {
		return err
	}
	s, err := f.collect(cmd)
	if err != nil {
		return err
	}
	task := progress.Begin(cmd.Context(), "writing the snapshot")
	encode := s.YAML
	if f.format.name == "json" {
		encode = s.JSON
	}
	document, err := encode()
	task.End()
	if err != nil {
		return err
	}
	if f.out == "" || f.out == "-" {
		_, err := cmd.OutOrStdout().Write(document)
		return err
	}
	if err := collect.Store(cmd.Context(), document, f.out, f.request.Kube); err != nil {
		return err
	}
	cmd.PrintErrf("wrote %s and %s to %s\n", diag.Count(len(s.Objects), "object"), diag.Count(len(s.Measurements.Hosts()), "host"), view.Safe(f.out))
	return nil
}

func (f *snapshotFlags) collect(cmd *cobra.Command) (*snapshot.Snapshot, error) {
	ctx := cmd.Context()
	r := f.request
	r.Stdin = cmd.InOrStdin()
	if f.onHost {
		r.Host = &f.host
	}
	if f.byAgent {
		// A signal must leave time to remove the Jobs and their access.
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		r.Agent = &f.agent
		r.Agent.Starting = func(nodes []string) {
			cmd.PrintErrf("reading %s: %s\n", diag.Count(len(nodes), "host"), view.Safe(diag.List(nodes)))
		}
	}
	s, warnings, err := collect.Snapshot(ctx, r)
	for _, warning := range warnings {
		cmd.PrintErrln("warning:", view.Safe(warning))
	}
	return s, err
}
