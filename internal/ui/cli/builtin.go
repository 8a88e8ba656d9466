package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// addBuiltins adds Cobra's help and completion commands, with examples, and makes them reject unknown arguments. By
// default they print their help and exit with 0, and a shell would source that help as a script.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  gpufleet help chart derive"
			cmd.Args = namesACommand
		case "completion":
			cmd.Example = "  source <(gpufleet completion bash)"
			cmd.Args = cobra.ArbitraryArgs
			cmd.RunE = listCommands
		}
	}
}

func namesACommand(cmd *cobra.Command, args []string) error {
	if _, rest, err := cmd.Root().Find(args); err != nil || len(rest) > 0 {
		return unknownCommand(cmd.Root(), strings.Join(args, " "))
	}
	return nil
}

// listCommands is the RunE of a command that only groups subcommands.
func listCommands(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return unknownCommand(cmd, args[0])
	}
	return cmd.Help()
}

func unknownCommand(parent *cobra.Command, name string) error {
	return fmt.Errorf("unknown command %q; see '%s --help'", name, parent.CommandPath())
}
