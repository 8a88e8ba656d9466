package cli

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/adopt"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/output"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type importFlags struct {
	inputFlags
	out   string
	force bool
}

func newImport() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import PATH... --out DIR",
		Short: "Write a fleet that describes an existing cluster",
		Long: `Import takes the same input as check, and writes a fleet: identical nodes become
pools, classes keep today's resource names, and other Helm values are kept.

It then checks that the fleet, applied to the input, would add no error, rename
no resource and drain no node. A node that a pool would disturb is left outside
every pool, with the reason. Settings that a fleet cannot express are listed in
the output, and as comments in the fleet.

It records the cluster's kubeSystemUID, which ties the fleet to that cluster. It
guesses no chart version and copies no credential: it lists the missing ones, and
render refuses until you have supplied them.`,
		Example: `  gpufleet import --live --cluster prod --out fleet
  gpufleet import gpu-operator.values.yaml cluster.yaml --out fleet
  gpufleet import gitops --each 'clusters/*' --out fleet`,
		RunE: f.run,
	}
	f.add(cmd, loader.Offline)
	f.addEach(cmd)
	cmd.Flags().Lookup("cluster").Usage = "the `NAME` to give the cluster, or of the one to import if the input has several"
	cmd.Flags().StringVar(&f.out, "out", "", "write the fleet in `DIR`")
	cmd.Flags().BoolVar(&f.force, "force", false, "overwrite the files of these clusters")
	return cmd
}

func (f *importFlags) run(cmd *cobra.Command, args []string) error {
	if f.out == "" || f.out == "-" {
		return errors.New("a fleet is a directory: name it with --out")
	}
	result, err := f.load(cmd, args)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(result.NotJudged, func(s site.Sighting) bool { return s.Deployed }) {
		return errors.New("the fleet would lack what was not read, so nothing was written; give the top of the repository with --cluster, or a file with all the values, such as the output of helm get values")
	}
	for _, s := range result.NotJudged {
		printWarnings(cmd, []string{"not imported: " + s.String()})
	}
	adoptions, err := analysis.Import(result.Evaluations(), f.request.Kube.Context)
	if err != nil {
		return err
	}
	if err := f.write(adoptions); err != nil {
		return err
	}
	if shared := filepath.Join(f.out, "values.yaml"); exists(shared) {
		cmd.PrintErrln("warning:", view.Safe(shared), "also applies to these clusters, and was not checked against the input; run gpufleet plan")
	}
	if err := view.Imported(cmd.OutOrStdout(), styleFor(cmd.OutOrStdout()), f.out, adoptions); err != nil {
		return err
	}
	for _, a := range adoptions {
		if len(a.Problems) > 0 {
			return exitError{exitFinding, errors.New("the fleet is written, and needs fixing before it is rendered or applied")}
		}
	}
	return nil
}

func (f *importFlags) write(adoptions []*adopt.Adoption) error {
	// The marker of an interrupted run goes in the fleet subdirectory, because --out itself may contain the input.
	clusters := filepath.Join(f.out, "fleet")
	interrupted := input.CheckComplete(clusters) != nil
	importID := strings.ToLower(rand.Text()[:10])
	change := output.Change{Folders: []string{clusters}}
	for _, a := range adoptions {
		files := a.Files(importID)
		resumed := interrupted && output.Contains(filepath.Join(f.out, filepath.FromSlash(files[0].Path)), files[0].Data)
		for _, file := range files {
			path := filepath.Join(f.out, filepath.FromSlash(file.Path))
			if exists(path) && !resumed && !f.force {
				return diag.Errorf(diag.Pos{File: path}, "this file exists, so nothing was written; --force overwrites it")
			}
			change.Write = append(change.Write, output.File{Path: path, Data: file.Data, Mode: 0o666})
		}
	}
	return change.Apply()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
