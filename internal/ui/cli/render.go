package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type renderFlags struct {
	inputFlags
	engine.Rendering
	target string
	check  bool
}

func newRender() *cobra.Command {
	var f renderFlags
	cmd := &cobra.Command{
		Use:   "render FLEET [DUMP]",
		Short: "Write a fleet's files for Helm, Argo CD, Flux, ACM or Ansible",
		Long: `Render writes a folder for each cluster, for one of these targets:

` + targetSummaries() + `
Without --out it prints the manifests. It refuses a fleet that has an error.

The files keep the old config beside the new: they include what the folder
already has and, given a dump or --live, what the nodes use. So installing them
changes no node's devices. Use --narrow to prune the old config afterwards.

Given a cluster, it also refuses if installing would make the operator evict a pod
to replace its driver. Run apply --hold-drivers first, or pass --allow-driver-reload.

It refuses a folder that was edited by hand. With --check it writes nothing, and
exits with 1 unless the folders are up to date and contain nothing else.

No credential is written to a file that is meant for Git. A chart's value can be
secret://NAME/KEY, which Helm's script and Flux read from the cluster.`,
		Example: `  gpufleet render examples/campus --out rendered
  gpufleet render examples/campus --target flux --out clusters
  gpufleet render examples/campus --cluster campus --live --out rendered --narrow`,
		Args: argCount(1, 2),
		RunE: f.run,
	}
	f.add(cmd, loader.Offline)
	f.request.NeedsFleet = true
	addTarget(cmd, &f.target, render.Targets[0].Name, "the `TARGET` to render for", render.Targets)
	cmd.Flags().StringVar(&f.Dir, "out", "", "write a folder for each cluster in `DIR`")
	cmd.Flags().BoolVar(&f.check, "check", false, "write nothing, and fail unless --out contains just what would be written")
	cmd.Flags().BoolVar(&f.Narrow, "narrow", false, "prune config that no node or node template uses; needs a dump or --live")
	cmd.Flags().BoolVar(&f.AllowDriverReload, "allow-driver-reload", false, "render although the install would make the operator evict pods for its driver")
	return cmd
}

func (f *renderFlags) run(cmd *cobra.Command, args []string) error {
	var err error
	f.Target, err = targetNamed(f.target, render.Targets)
	if err != nil {
		return err
	}
	if f.check && f.Dir == "" {
		return errors.New("--check compares the folders in --out, so it needs that flag")
	}
	if !f.Target.Installs {
		if f.Narrow {
			return fmt.Errorf("--narrow does not apply to --target %s", f.Target.Name)
		}
		// This target's files fix the hosts, so findings about the hosts' state must not stop the render.
		f.request.Ignore = append(f.request.Ignore, check.HostStateRules()...)
	}
	f.request.Render = &f.Rendering
	result, err := f.loadClusters(cmd, args)
	if err != nil {
		return err
	}
	folders, renderErr := result.Folders()
	// Findings come before a render error, which an error in the fleet may have caused.
	if findings := result.Findings(); findings.HasErrors() || renderErr == nil {
		if err := stopOnErrors(cmd, findings, "nothing was rendered"); err != nil {
			return err
		}
	}
	if errors.Is(renderErr, render.ErrManualSync) {
		return exitError{exitFinding, renderErr}
	}
	if renderErr != nil {
		return renderErr
	}
	f.Target.Review(cmd.Context(), f.Dir, folders)
	if f.check {
		return f.compare(cmd, folders)
	}
	if f.Dir == "" {
		if _, err := cmd.OutOrStdout().Write(render.Stream(folders)); err != nil {
			return err
		}
		return view.RenderNotes(cmd.ErrOrStderr(), styleFor(cmd.ErrOrStderr()), folders)
	}
	task := progress.Begin(cmd.Context(), "writing to "+f.Dir)
	removed, err := render.Write(f.Dir, folders)
	task.End()
	if err != nil {
		return err
	}
	return view.Rendered(cmd.OutOrStdout(), styleFor(cmd.OutOrStdout()), f.Dir, folders, removed)
}

// compare fails unless the output directory is as the fleet renders it.
func (f *renderFlags) compare(cmd *cobra.Command, folders []*render.Folder) error {
	mismatches, err := render.Compare(f.Dir, folders, f.request.Cluster == "")
	if err != nil {
		return err
	}
	if err := view.Compared(cmd.OutOrStdout(), styleFor(cmd.OutOrStdout()), f.Dir, folders, mismatches); err != nil {
		return err
	}
	if len(mismatches) > 0 {
		return exitError{exitFinding, fmt.Errorf("%s is not as the fleet renders it; render again without --check, and remove what render did not write", f.Dir)}
	}
	return nil
}

// loadClusters loads the input. It refuses several clusters without --out, since their manifests
// could not be told apart on standard output, unless they all go to one hub.
func (f *renderFlags) loadClusters(cmd *cobra.Command, args []string) (*engine.Result, error) {
	result, err := f.load(cmd, args)
	if err != nil {
		return nil, err
	}
	if _, err := result.One(); err != nil && f.Dir == "" && !f.Target.ForHub {
		return nil, errors.Join(err, errors.New("or render them all with --out"))
	}
	return result, nil
}
