package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/view"
)

type renderFlags struct {
	inputFlags
	target, out string
	narrow      bool
}

func newRender() *cobra.Command {
	var f renderFlags
	cmd := &cobra.Command{
		Use:   "render FLEET [DUMP]",
		Short: "Write a fleet's chart values, DeviceClasses and quotas",
		Long: `Render writes a folder for each cluster: the values of both charts, the
DeviceClasses and quotas, the offering, the pools, and a script with the commands
that install them. Without --out it prints one cluster's manifests. It refuses a
fleet that has an error.

The files are widened: beside what the fleet asks for, they keep what the folder
already holds and what the nodes of a given cluster use, so that installing them
changes no node's devices. Only --narrow drops anything.

With --target ansible it writes an inventory of the nodes whose hosts own the
driver, and a playbook that holds them to their pool's host.`,
		Example: `  gpufleet render examples/campus --out rendered
  gpufleet render examples/campus --cluster campus --live --out rendered --narrow`,
		Args: paths(1, 2),
		RunE: f.run,
	}
	f.add(cmd, engine.Offline)
	f.request.NeedsFleet = true
	cmd.Flags().StringVar(&f.target, "target", "helm", "the `TARGET` to render for: helm or ansible")
	cmd.Flags().StringVar(&f.out, "out", "", "write a folder for each cluster in `DIR`")
	cmd.Flags().BoolVar(&f.narrow, "narrow", false, "drop what no node and no node template uses; needs a cluster")
	return cmd
}

func (f *renderFlags) run(cmd *cobra.Command, args []string) error {
	if f.target == "ansible" {
		return f.ansible(cmd, args)
	}
	if f.target != "helm" {
		return fmt.Errorf("--target must be helm or ansible, and is %q", f.target)
	}
	result, err := f.load(cmd, args)
	if err != nil {
		return err
	}
	if _, err := result.One(); err != nil && f.out == "" {
		return errors.Join(err, errors.New("or render them all with --out"))
	}
	folders := make([]*render.Folder, len(result.Clusters))
	for i, c := range result.Clusters {
		if folders[i], err = c.Render(f.out, f.narrow); err != nil {
			return err
		}
	}
	if err := stopOnErrors(cmd, result.Findings(), "nothing was rendered"); err != nil {
		return err
	}
	if f.out == "" {
		_, err := cmd.OutOrStdout().Write(folders[0].File(render.ManifestsFile))
		return err
	}
	removed, err := render.Write(f.out, folders, f.narrow)
	if err != nil {
		return err
	}
	return view.Rendered(cmd.OutOrStdout(), styleFor(cmd.OutOrStdout()), f.out, folders, removed)
}
