package cli

import (
	"io"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func newSchema() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema of fleet files, for editors",
		Long: `Schema prints a JSON Schema that gives an editor the keys, the allowed values
and the descriptions of a fleet's files. An editor with the YAML language server
takes it from a file's first line:

  # yaml-language-server: $schema=gpufleet.schema.json

It checks one file at a time, so it does not replace check.`,
		Example: "  gpufleet schema --out gpufleet.schema.json",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := mayWrite("--out", out, schemaFile); err != nil {
				return err
			}
			schema, err := fleet.Schema()
			if err != nil {
				return err
			}
			return emit(cmd, out, func(w io.Writer) error { return view.JSON(w, schema) })
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write to `FILE`")
	return cmd
}
