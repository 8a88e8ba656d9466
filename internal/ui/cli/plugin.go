package cli

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// actAsPlugin adapts root if the program was started under the name of a kubectl
// plugin, or of that plugin's completion helper.
func actAsPlugin(root *cobra.Command, argv []string) {
	switch strings.TrimSuffix(filepath.Base(argv[0]), ".exe") {
	case "kubectl-gpufleet":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl gpufleet"}
	case "kubectl_complete-gpufleet":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, argv[1:]...))
	}
}
