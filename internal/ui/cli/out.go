package cli

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/text/output"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

// The kinds of file that --out writes. A command may overwrite a file that it wrote earlier, in any of its formats.
var (
	checkReportFile = beginningWith("a report of check",
		`No errors(\.| in (cluster|\d+ clusters)).*\n$`,
		`(Cluster .*\n\n)?(error|warning) [a-z0-9-]+: .*\n  `,
		`\{\s*"findings":\s*\[(?s:.*)"filesRead":`,
		`findings:(?s:.*)\nfilesRead: `,
		`\{\s*"\$schema":\s*"[^"]*sarif[^[]*\[\s*\{\s*"tool":\s*\{\s*"driver":\s*\{\s*"name":\s*"gpufleet"`,
		`<\?xml .*\n<testsuites tests="\d+" failures="\d+">\n.*\n *<testcase name="(no findings"|[a-z0-9-]+: )`,
		`::(error|warning) (file=.*,)?title=[a-z0-9-]+::`)
	showReportFile = beginningWith("a report of show",
		`(Cluster .*: )?\d+ GPU nodes?, \d+ \w+\n`,
		`\{\s*"clusters":\s*\[\s*\{\s*"name":\s*".*",\s*"capacity":`,
		`clusters:\n +- name: .*\n +capacity:(?s:.*)\n +emptyPools:`,
		"## GPUs( \\w+ `.*`)?\\n\\n(\\d+ clusters, )?\\d+ GPU nodes?, ",
		pageTitled("GPUs"))
	fitReportFile = beginningWith("a report of fit",
		`\w+ .*( fits on \d+ nodes?| fits, though on no node that is known yet| can never run( its task .*)?)\n`,
		`\{\s*"workloads":\s*\[(\s*\]|(?s:.*)"fits":)`,
		`workloads:( \[\]\n$|\n(?s:.*)\n +fits: )`)
	planReportFile = beginningWith("a report of plan",
		"## Plan for `.*`\\n\\n",
		pageTitled("Plan"))
	schemaFile = beginningWith("gpufleet's schema",
		`\{(?s:.*)"title":\s*"[^"]*gpufleet`)
	snapshotFile = beginningWith("a snapshot",
		`((#.*|---)\n)*apiVersion: gpufleet\.dev/\w+\n(\w+: .*\n)*kind: Snapshot\n`,
		`\{\s*"apiVersion":\s*"gpufleet\.dev/\w+",[^{[]*"kind":\s*"Snapshot"`)
	evidenceFile  = output.Kind{Name: "evidence that this gpufleet can read", Is: evidence.IsEvidence}
	savedPlanFile = output.Kind{Name: "a plan that this gpufleet can read", Is: func(content []byte) bool {
		_, err := plan.ReadSaved(content)
		return err == nil
	}}
)

// beginningWith returns a Kind that recognises a file whose text begins with a match of one of the patterns.
func beginningWith(name string, patterns ...string) output.Kind {
	return output.Kind{Name: name, Is: func(content []byte) bool {
		// Git may have converted the line endings.
		text := bytes.ReplaceAll(content, []byte("\r"), nil)
		return regexp.MustCompile(`^(?:` + strings.Join(patterns, "|") + `)`).Match(text)
	}}
}

func pageTitled(title string) string {
	return `<!doctype html>\n(.*\n){1,12}<title>` + title + ` .*</title>\n<link rel="icon" href="data:,">`
}

// mayWrite returns an error if writing to path would overwrite a file of another kind.
// Commands call it before they do any work.
func mayWrite(flag, path string, kind output.Kind) error {
	if path == "" || path == "-" {
		return nil
	}
	if err := kind.MayWrite(path); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

// emit writes a result to the file out, atomically, or to stdout if out is empty or "-".
func emit(cmd *cobra.Command, out string, write func(io.Writer) error) error {
	if out == "" || out == "-" {
		return write(cmd.OutOrStdout())
	}
	var buffer bytes.Buffer
	if err := write(&buffer); err != nil {
		return err
	}
	return output.Write(output.File{Path: out, Data: buffer.Bytes(), Mode: 0o666})
}
