package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/text/output"
	"gpufleet.dev/gpufleet/internal/ui/report"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// planOutput says where a plan goes.
type planOutput struct {
	format format
	// After resolve, out is the file for the HTML or Markdown report, and saved is the file for apply --plan.
	out, saved string
}

func (o *planOutput) add(cmd *cobra.Command) {
	o.format.add(cmd, "text", "json", "html", "markdown")
	cmd.Flags().StringVar(&o.out, "out", "", "with -o html or markdown, write the report to `FILE`; otherwise the same as --save")
	cmd.Flags().Var((*fileName)(&o.saved), "save", "also save the plan to `FILE`, for apply --plan")
}

// resolve decides whether --out names the report or the saved plan, and refuses to overwrite a file of another kind.
func (o *planOutput) resolve() error {
	if o.format.name != "html" && o.format.name != "markdown" && o.out != "" {
		if o.saved != "" {
			return fmt.Errorf("with -o %s, --out and --save both name the saved plan; give one", o.format.name)
		}
		o.saved = o.out
		o.out = ""
		return maySavePlan("--out", o.saved)
	}
	if o.out != "" && o.saved != "" && absolute(o.out) == absolute(o.saved) {
		return fmt.Errorf("--out and --save both name %s", o.out)
	}
	if err := mayWrite("--out", o.out, planReportFile); err != nil {
		return err
	}
	return maySavePlan("--save", o.saved)
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func (o *planOutput) write(cmd *cobra.Command, plan view.PlanReport, c *engine.Cluster) error {
	if err := o.save(plan.Plan, apply.UntiedFile(c)); err != nil {
		return err
	}
	return emit(cmd, o.out, func(w io.Writer) error {
		switch o.format.name {
		case "json":
			return view.JSON(w, plan)
		case "html":
			return report.OfPlan(plan, c.Observed, c.Proposed).HTML(w)
		case "markdown":
			return report.OfPlan(plan, c.Observed, c.Proposed).Markdown(w)
		}
		return plan.Text(w, styleFor(w))
	})
}

func (o *planOutput) save(plan *plan.Plan, untiedFile string) error {
	if o.saved == "" || plan.Findings.HasErrors() {
		return nil
	}
	data, err := plan.Save(untiedFile)
	if err != nil {
		return err
	}
	return output.Write(output.File{Path: o.saved, Data: data, Mode: 0o666})
}

// maySavePlan refuses standard output, and an existing file that is not an earlier plan.
func maySavePlan(flag, path string) error {
	if path == "-" {
		return errors.New(flag + " takes a file; -o json prints the plan")
	}
	return mayWrite(flag, path, savedPlanFile)
}
