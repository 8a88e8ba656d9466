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
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Write a starter fleet",
		Long: `Init writes the example fleet: two clusters, with invented snapshots to try plan
on. It overwrites no file that differs from the example. To start from a cluster
that you have, use import.`,
		Example: "  gpufleet init my-fleet",
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" || args[0] == "-" {
				return errors.New("a fleet is a directory: give its name")
			}
			files, err := starterFiles(args[0])
			if err != nil {
				return err
			}
			change := output.Change{Folders: []string{args[0]}, Write: files}
			if err := change.Apply(); err != nil {
				return err
			}
			return view.Started(cmd.OutOrStdout(), args[0], len(files))
		},
	}
}

func starterFiles(dir string) (files []output.File, err error) {
	const root = "campus"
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
