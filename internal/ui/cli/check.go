package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func newCheck() *cobra.Command {
	var (
		inputs inputFlags
		format format
		strict bool
	)
	cmd := &cobra.Command{
		Use:   "check PATH...",
		Short: "Find the problems in a fleet, Helm values, a GitOps repository or a cluster",
		Long: `Check predicts what NVIDIA's components will do, and reports every problem with
its file, line and a fix.

A PATH is a fleet, any other directory, a file, or - for standard input. Files
are recognised by their content. A directory is read as Kustomize, Flux, Argo CD,
Terraform and the like deploy it, and the report lists what was judged. If a dump is given (kubectl's YAML or JSON output),
Helm values and a fleet are checked as changes to that cluster. A problem is an
error only if the input proves it, and otherwise at most a warning. So is any way
in which a cluster differs from the fleet that was applied to it.`,
		Example: `  gpufleet check examples/campus
  gpufleet check gpu-operator.values.yaml nodes.yaml
  gpufleet check --live
  gpufleet check . -o sarif --out gpufleet.sarif`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := mayWrite("--out", inputs.request.Out, checkReportFile); err != nil {
				return err
			}
			result, err := inputs.load(cmd, args)
			nothing, nothingJudged := errors.AsType[*loader.NothingJudged](err)
			if nothingJudged {
				result = &engine.Result{Account: loader.Account{NotJudged: nothing.Sightings}}
			} else if err != nil {
				return err
			}
			report := newReport(result)
			write := func(w io.Writer) error { return writeReport(w, report, format.name, strict) }
			if err := emit(cmd, inputs.request.Out, write); err != nil {
				return err
			}
			if nothingJudged {
				return exitError{exitUsage, errors.New("no release of NVIDIA's charts could be judged")}
			}
			if report.Findings.HasErrors() || strict && len(report.Findings) > 0 {
				return exitError{status: exitFinding}
			}
			return nil
		},
	}
	inputs.add(cmd, loader.Offline)
	inputs.request.Drift = true
	inputs.addEach(cmd)
	inputs.addWorkloadFlags(cmd)
	format.add(cmd, "text", "json", "yaml", "sarif", "junit", "github")
	cmd.Flags().StringVar(&inputs.request.Out, "out", "", "write the report to `FILE`")
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	return cmd
}

func newReport(result *engine.Result) view.Report {
	report := view.Report{Findings: result.Findings(), Clusters: []string{}, Read: result.Read, FilesSkipped: result.FilesSkipped, Skipped: result.Skipped}
	report.Anchors = map[string]diag.Pos{}
	report.Judged = []view.Judged{}
	report.NotJudged = view.NewNotJudged(result.NotJudged)
	for _, c := range result.Clusters {
		report.Judged = append(report.Judged, view.NewJudged(c.Proposed.Site))
		report.ListJudged = report.ListJudged || result.Walked && c.Fleet == nil
		report.Anchors[c.Name] = anchorOf(c)
		if c.Name != "" {
			report.Clusters = append(report.Clusters, c.Name)
		}
	}
	return report
}

// anchorOf returns the start of the cluster's file in a fleet, or else the place that installs its operator.
func anchorOf(c *engine.Cluster) diag.Pos {
	if c.Fleet != nil {
		return diag.Pos{File: c.Fleet.File, Line: 1}
	}
	if operator := c.Proposed.Site.Operator; operator != nil {
		return operator.Pos
	}
	return diag.Pos{}
}

func writeReport(w io.Writer, report view.Report, format string, strict bool) error {
	switch format {
	case "json":
		return view.JSON(w, report)
	case "yaml":
		return view.YAML(w, report)
	case "sarif":
		return report.SARIF(w, version())
	case "junit":
		return report.JUnit(w, strict)
	case "github":
		return report.GitHub(w)
	}
	return report.Text(w, styleFor(w))
}
