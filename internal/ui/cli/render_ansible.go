package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func (f *renderFlags) ansible(cmd *cobra.Command, args []string) error {
	if f.Narrow {
		return errors.New("--narrow does not apply to --target ansible")
	}
	// The playbook is how such faults are mended.
	f.request.Ignore = append(f.request.Ignore, check.HostStateRules()...)
	result, err := f.loadClusters(cmd, args)
	if err != nil {
		return err
	}
	if err := stopOnErrors(cmd, result.Findings(), "nothing was rendered"); err != nil {
		return err
	}
	folders := make([]*render.Folder, len(result.Clusters))
	for i, c := range result.Clusters {
		if folders[i], err = render.Ansible(c.Fleet, c.Proposed); err != nil {
			return err
		}
	}
	if f.Dir == "" {
		_, err := cmd.OutOrStdout().Write(render.Stream(folders))
		return err
	}
	if _, err := render.Write(f.Dir, folders); err != nil {
		return err
	}
	for _, folder := range folders {
		path := func(name string) string { return view.Safe(render.Quote(filepath.Join(f.Dir, folder.Cluster, name))) }
		if _, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: run with: ansible-playbook -i %s %s\n", view.Safe(folder.Cluster), path(render.InventoryFile), path(render.PlaybookFile)); err != nil {
			return err
		}
	}
	return nil
}
