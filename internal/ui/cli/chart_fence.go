package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/trust/fence"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type fenceFlags struct {
	options    fence.Options
	actor, out string
}

func newChartFence() *cobra.Command {
	var f fenceFlags
	cmd := &cobra.Command{
		Use:   "fence MANIFESTS... --actor ACCOUNT",
		Short: "Write admission policies and RBAC that stop a GitOps controller from extending a chart's rights",
		Long: `Fence reads what helm template prints, from files, directories or - for standard
input. The actor is the service account of your GitOps controller. Give fence
everything that the actor syncs. It writes two files:

  1-policies.yaml  admission policies that keep each role and binding as it was
                   reviewed, limit the actor to those roles and bindings, and
                   limit the actor and the upgrade hook to the GPU CRDs
  2-grants.yaml    the actor's rights to sync the manifests

An administrator applies them in that order. Without --out it prints both. It
exits with 1 if the manifests give the actor a way around the policies.`,
		Example: `  helm template gpu-operator derived/gpu-operator-v26.7.0.tgz -n gpu-operator --include-crds |
    gpufleet chart fence - --actor argocd/gpu-deployer --out fence`,
		Args: argCount(1, -1),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.actor, "actor", "", "the service `ACCOUNT` that syncs the manifests, as NAMESPACE/NAME")
	flags.StringVarP(&f.options.Namespace, "namespace", "n", "", "the `NAMESPACE` for objects that have none")
	flags.StringVar(&f.options.Name, "name", "gpufleet-fence", "the `NAME` of the policies and grants; each actor needs its own")
	flags.Var((*fileName)(&f.out), "out", "write the two files to `DIR`")
	return cmd
}

func (f *fenceFlags) run(cmd *cobra.Command, args []string) (err error) {
	if f.actor == "" {
		return errors.New("--actor must name the service account that syncs the manifests")
	}
	f.options.Actor, err = fence.ParseActor(f.actor)
	if err != nil {
		return fmt.Errorf("--actor: %w", err)
	}
	result, err := fence.FromPaths(args, cmd.InOrStdin(), f.options)
	if err != nil {
		return err
	}
	if err := stopOnErrors(cmd, result.Findings, "nothing was written"); err != nil {
		return err
	}
	stdout := cmd.OutOrStdout()
	if f.out == "" || f.out == "-" {
		_, err := stdout.Write(slices.Concat(result.Policies, result.Grants))
		return err
	}
	policies, grants, err := fence.Write(f.out, result)
	if err != nil {
		return err
	}
	return view.Fenced(stdout, styleFor(stdout), result, policies, grants)
}
