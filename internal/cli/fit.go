package cli

import "github.com/spf13/cobra"

func newFit() *cobra.Command { return &cobra.Command{Use: "fit", Hidden: true} }
