package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/examples"
	"gpufleet.dev/gpufleet/internal/text/output"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func newInit() *cobra.Command {
	var minimal bool
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Write a starter fleet",
		Long: `Init writes the example fleet: two clusters, with invented snapshots to try plan
on. With --minimal it writes one cluster with one pool. It overwrites no file
that differs from what it would write. To start from a cluster that you have,
use import.`,
		Example: "  gpufleet init my-fleet",
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" || args[0] == "-" {
				return errors.New("a fleet is a directory: give its name")
			}
			example := "campus"
			started := view.Started
			if minimal {
				example = "minimal"
				started = view.StartedMinimal
			}
			files, err := starterFiles(example, args[0])
			if err != nil {
				return err
			}
			change := output.Change{Folders: []string{args[0]}, Write: files}
			if err := change.Apply(); err != nil {
				return err
			}
			return started(cmd.OutOrStdout(), args[0], len(files))
		},
	}
	cmd.Flags().BoolVar(&minimal, "minimal", false, "write one cluster with one pool, and no example")
	return cmd
}

func starterFiles(root, dir string) (files []output.File, err error) {
	err = fs.WalkDir(examples.Files, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := filepath.Join(dir, filepath.FromSlash(strings.TrimPrefix(name, root)))
		data, err := examples.Files.ReadFile(name)
		if err != nil {
			return err
		}
		// A file that still equals the example may be overwritten, so that init can finish an interrupted run.
		unedited := output.Kind{Name: "the starter fleet's file", Is: func(content []byte) bool { return bytes.Equal(content, data) }}
		if err := unedited.MayWrite(path); err != nil {
			return fmt.Errorf("nothing was written: %w", err)
		}
		files = append(files, output.File{Path: path, Data: data, Mode: 0o666})
		return nil
	})
	return files, err
}
