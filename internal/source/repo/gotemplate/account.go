package gotemplate

import (
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// maxEngines is how many times the limit of one Engine an Account allows.
const maxEngines = 32

// An Account limits the work of one template over all the Engines that run it.
type Account struct {
	used float64
	err  error
}

// Documents is like that of the Engine. Once the template has gone past a limit, it is not run again.
func (a *Account) Documents(e *Engine, s *Source, data *values.Value) ([]Document, error) {
	if a.err == nil && a.used > maxEngines {
		a.err = diag.Errorf(s.pos(0), "%w on its work over all the releases that use it", errLimit)
	}
	if a.err != nil {
		return nil, a.err
	}
	before := e.calls.Used()
	documents, err := e.Documents(s, data)
	a.used += e.calls.Used() - before
	if IsLimit(err) {
		a.err = err
	}
	return documents, err
}
