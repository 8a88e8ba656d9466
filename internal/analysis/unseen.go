package analysis

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// addUnproven adds, as warnings, the errors that there are unless a layer that the input lacks overrides their values.
// The rules themselves see such values as unknown, so no error can rest on one.
func (r *Result) addUnproven() error {
	documents, unseen := r.Documents.IfNothingOverrides()
	if documents == nil {
		return nil
	}
	in := r.Input
	in.Documents = documents
	likely, err := Evaluate(in)
	if err != nil {
		return err
	}
	for _, f := range likely.Findings {
		same := func(other diag.Finding) bool { return other.Rule == f.Rule && other.Pos == f.Pos }
		if f.Severity == diag.Error && !slices.ContainsFunc(r.Findings, same) {
			f.Severity = diag.Warning
			f.Related = slices.Concat(f.Related, unseen)
			r.Findings = append(r.Findings, f)
		}
	}
	r.Findings.Sort()
	return nil
}
