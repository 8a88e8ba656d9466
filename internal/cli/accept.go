package cli

import "github.com/spf13/cobra"

func newAccept() *cobra.Command { return &cobra.Command{Use: "accept", Hidden: true} }
