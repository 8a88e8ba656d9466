package cli

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type renderFlags struct {
	inputFlags
	engine.Rendering
}

var targets = slices.Concat(installTargets, []string{string(render.TargetAnsible)})

func newRender() *cobra.Command {
	var f renderFlags
	cmd := &cobra.Command{
		Use:   "render FLEET [DUMP]",
		Short: "Write a fleet's files for Helm, Argo CD, Flux, ACM or Ansible",
		Long: `Render writes a folder for each cluster, for one of these targets:

  helm     the values of both charts, the DeviceClasses and quotas, and a script
  argocd   an Application for each chart and for the manifests, and the namespaces
  flux     sources, HelmReleases and the manifests, as a kustomization
  acm      the Policies of each element, the GPU set-up among them
  ansible  an inventory and a playbook for the hosts that own their driver

Without --out it prints the manifests. It refuses a fleet that has an error.

The files are widened: beside what the fleet asks for, they keep what the folder
already holds and what the nodes of a given cluster use, so that installing them
changes no node's devices. Only --narrow drops anything.

No credential is written to a file that is meant for Git. A chart's value can be
secret://NAME/KEY, which Helm's script and Flux read from the cluster.`,
		Example: `  gpufleet render examples/campus --out rendered
  gpufleet render examples/campus --target flux --out clusters
  gpufleet render examples/campus --cluster campus --live --out rendered --narrow`,
		Args: paths(1, 2),
		RunE: f.run,
	}
	f.add(cmd, engine.Offline)
	f.request.NeedsFleet = true
	cmd.Flags().StringVar((*string)(&f.Target), "target", targets[0], "the `TARGET` to render for: "+strings.Join(targets, ", "))
	_ = cmd.RegisterFlagCompletionFunc("target", cobra.FixedCompletions(targets, cobra.ShellCompDirectiveNoFileComp))
	cmd.Flags().StringVar(&f.Dir, "out", "", "write a folder for each cluster in `DIR`")
	cmd.Flags().BoolVar(&f.Narrow, "narrow", false, "drop what no node and no node template uses; needs a cluster")
	return cmd
}

func (f *renderFlags) run(cmd *cobra.Command, args []string) error {
	if err := checkTarget(f.Target, targets); err != nil {
		return err
	}
	if f.Target == render.TargetAnsible {
		return f.ansible(cmd, args)
	}
	f.request.Render = &f.Rendering
	result, err := f.loadClusters(cmd, args)
	if err != nil {
		return err
	}
	folders, renderErr := result.Folders()
	// An error in the fleet may be why its files could not be made.
	if findings := result.Findings(); findings.HasErrors() || renderErr == nil {
		err = stopOnErrors(cmd, findings, "nothing was rendered")
	}
	if err = cmp.Or(err, renderErr); err != nil {
		return err
	}
	if f.Dir == "" {
		if _, err := cmd.OutOrStdout().Write(render.Stream(folders)); err != nil {
			return err
		}
		return view.RenderNotes(cmd.ErrOrStderr(), styleFor(cmd.ErrOrStderr()), folders)
	}
	task := progress.Begin(cmd.Context(), "writing to "+f.Dir)
	removed, err := render.Write(f.Dir, folders)
	if task.End(); err != nil {
		return err
	}
	return view.Rendered(cmd.OutOrStdout(), styleFor(cmd.OutOrStdout()), f.Dir, folders, removed)
}

// loadClusters refuses several where their manifests could not be told apart on standard output.
func (f *renderFlags) loadClusters(cmd *cobra.Command, args []string) (*engine.Result, error) {
	result, err := f.load(cmd, args)
	if err != nil {
		return nil, err
	}
	if _, err := result.One(); err != nil && f.Dir == "" && !f.Target.ForHub() {
		return nil, errors.Join(err, errors.New("or render them all with --out"))
	}
	return result, nil
}
