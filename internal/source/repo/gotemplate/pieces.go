package gotemplate

import (
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Pieces is like Documents for a file that lists many things. cut makes an object of each, with a kind and
// a metadata.name, so that an unknown condition on one of them leaves the others known.
func (e *Engine) Pieces(s *Source, data *values.Value, cut func(document *values.Value) []*values.Value) ([]Document, error) {
	outcomes, why, err := e.outcomes(s, data)
	if err != nil {
		return nil, err
	}
	runs := make([][]*values.Value, len(outcomes))
	for i, out := range outcomes {
		documents, err := e.documents(out)
		if err != nil {
			return nil, located(s.pos(0), err)
		}
		for _, document := range documents {
			runs[i] = append(runs[i], cut(document)...)
		}
	}
	return agreement{why: why}.documents(runs), nil
}
