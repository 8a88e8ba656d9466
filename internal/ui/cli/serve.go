package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/live/server"
	"gpufleet.dev/gpufleet/internal/text/secret"
)

// systemNamespaces are where Kubernetes, its distributions and the GPU stack usually run.
var systemNamespaces = []string{
	"kube-*", "openshift", "openshift-*", "gke-managed-*", "gpufleet", "gpufleet-system", "gpu-operator", "nvidia-gpu-operator", "nvidia-dra-driver-gpu",
}

func newServe() *cobra.Command {
	var o server.Options
	cmd := &cobra.Command{
		Use:   "serve [FLEET] [DUMP]",
		Short: "Give fit's verdicts as an admission webhook and over HTTP",
		Long: `Serve watches the kubeconfig's cluster, or a dump in its place, and answers
POST /v1/fit and OSMO's routes for rules and for validating a workflow. With a
certificate it is also a validating admission webhook, which admits whatever it
cannot decide. Given a fleet or a cloud's list of node pools, it also counts pools
that have no nodes yet.

Files are read again when they change, and a bad edit keeps the last good
version. It writes nothing to the cluster.`,
		Example: `  gpufleet serve --rules osmo.yaml --pool training
  gpufleet serve examples/campus --cluster campus --tls-cert tls.crt --tls-key tls.key --warn-only`,
		Args: argCount(0, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, flag := range []string{"webhook-listen", "warn-only"} {
				if cmd.Flags().Changed(flag) && o.CertFile == "" {
					return errors.New("--" + flag + " is about the webhook, which needs --tls-cert and --tls-key")
				}
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			// A second signal ends the process at once.
			context.AfterFunc(ctx, stop)
			// Requests are slowest during a garbage collection, which marks the whole cluster, so collect less often.
			defaultGOGC(200)
			o.Input.Paths = args
			o.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{ReplaceAttr: secret.HideAttr}))
			s, err := server.New(ctx, o)
			if err != nil {
				return err
			}
			return s.Run(ctx)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Input.Cluster, "cluster", "", "the `NAME` of the cluster to use, if the input has several")
	flags.StringArrayVar(&o.Input.Set, "set", nil, "set a fleet's `KEY=VALUE` over all its layers, as Helm does; may be repeated")
	flags.StringArrayVar(&o.Input.Rules, "rules", nil, "a `FILE` of admission rules, in place of the fleet's; may be repeated")
	flags.StringVar(&o.Input.Pool, "pool", "", "the `NAME` of the pool whose admission rules apply to pods")
	addClusterFlags(cmd, &o.Kube, &o.Input.Cloud)
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:8080", "the `ADDRESS` of the API; any but a loopback address needs --token-file")
	flags.Var((*fileName)(&o.TokenFile), "token-file", "a `FILE` with the bearer token that the API asks for")
	flags.StringVar(&o.WebhookListen, "webhook-listen", ":8443", "the `ADDRESS` of the webhook")
	flags.Var((*fileName)(&o.CertFile), "tls-cert", "a PEM `FILE` with the certificate, which turns the webhook on")
	flags.Var((*fileName)(&o.KeyFile), "tls-key", "a PEM `FILE` with its key")
	flags.BoolVar(&o.WarnOnly, "warn-only", false, "have the webhook warn where it would refuse")
	flags.StringSliceVar(&o.Ignored, "ignore-namespace", systemNamespaces, "the `PATTERNS` of the namespaces in which the webhook admits everything")
	return cmd
}
