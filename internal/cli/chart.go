package cli

import "github.com/spf13/cobra"

func newChart() *cobra.Command { return &cobra.Command{Use: "chart", Hidden: true} }
