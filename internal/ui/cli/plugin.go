package cli

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// takeName has the program answer to the names under which kubectl looks for a
// plugin and for its completions.
func takeName(root *cobra.Command, argv []string) {
	switch strings.TrimSuffix(filepath.Base(argv[0]), ".exe") {
	case "kubectl-gpufleet":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl gpufleet"}
	case "kubectl_complete-gpufleet":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, argv[1:]...))
	}
}
