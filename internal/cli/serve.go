package cli

import "github.com/spf13/cobra"

func newServe() *cobra.Command { return &cobra.Command{Use: "serve", Hidden: true} }
