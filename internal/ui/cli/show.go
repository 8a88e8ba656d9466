package cli

import (
	"io"
	"slices"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/report"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func newShow() *cobra.Command {
	var (
		inputs inputFlags
		format format
	)
	cmd := &cobra.Command{
		Use:   "show PATH...",
		Short: "Draw each GPU as it will be partitioned and advertised, and total its capacity and use",
		Long: `Show draws the GPUs of each kind of node to the scale of their memory. It takes
the same input as check. Errors go to standard error and give exit status 1,
since the picture then shows a set-up that does not work.

Given the cluster's pods, it marks each device as taken or free, and totals what is
used, free and pending by resource, pool, namespace and node.

With -o html it writes one page that needs no network, with every node, the
findings and a filter. With -o markdown it writes a pull-request comment.`,
		Example: `  gpufleet show examples/campus --cluster campus
  gpufleet show examples/campus -o html --out fleet.html
  gpufleet show --live`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := mayWrite("--out", inputs.request.Out, showReportFile); err != nil {
				return err
			}
			// The repository that Argo CD syncs from does not affect the picture.
			inputs.request.Ignore = append(inputs.request.Ignore, "repository-unset")
			result, err := inputs.load(cmd, args)
			if err != nil {
				return err
			}
			var allocations []*allocation.Allocation
			for _, c := range result.Clusters {
				allocations = append(allocations, c.Proposed)
			}
			layout := view.NewLayout(allocations...)
			for i, c := range result.Clusters {
				if usage, summary := c.Usage(); usage != nil {
					layout.Clusters[i].AddUse(usage, summary)
				} else if why := c.WhyNoUsage(); why != "" {
					printWarnings(cmd, []string{why})
				}
			}
			write := func(w io.Writer) error { return writeLayout(w, layout, result.Findings(), format.name) }
			if err := emit(cmd, inputs.request.Out, write); err != nil {
				return err
			}
			errors := slices.DeleteFunc(result.Findings(), func(f diag.Finding) bool { return f.Severity != diag.Error })
			return stopOnErrors(cmd, errors, "the picture is of a set-up that does not work")
		},
	}
	inputs.add(cmd, loader.Offline)
	inputs.addEach(cmd)
	format.add(cmd, "text", "json", "yaml", "html", "markdown")
	cmd.Flags().StringVar(&inputs.request.Out, "out", "", "write the picture to `FILE`")
	return cmd
}

func writeLayout(w io.Writer, layout view.Layout, findings diag.Findings, format string) error {
	switch format {
	case "json":
		return view.JSON(w, layout)
	case "yaml":
		return view.YAML(w, layout)
	case "html":
		return report.OfLayout(layout, findings).HTML(w)
	case "markdown":
		return report.OfLayout(layout, findings).Markdown(w)
	}
	return layout.Text(w, styleFor(w))
}
