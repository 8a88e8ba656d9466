package loader

import (
	"errors"
	"io"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// settleWorkloads decides which workloads count as submitted, and gives them the
// default namespace. It must run after all files are read.
func (l *Loaded) settleWorkloads(opts Options) {
	othersSubmit := l.submits()
	for _, f := range l.pieces {
		// If other files submit workloads, a dumped List describes the existing cluster and is not resubmitted.
		if opts.Resubmit && (!othersSubmit || len(f.CompleteKinds()) == 0) {
			f.Resubmit()
		}
		f.SetWorkloadDefaults(opts.Namespace)
	}
}

// describesNodes reports whether there is anything to judge the workloads of a directory against.
func (l *Loaded) describesNodes(opts Options) bool {
	asked := opts.Resubmit || opts.HasRules || opts.Live != Offline || l.Repo != nil
	return asked || slices.ContainsFunc(l.Files, func(f *manifest.File) bool { return f.HasDump() || f.ClusterName() != "" || len(f.Rules) > 0 })
}

func (l *Loaded) submits() bool {
	return slices.ContainsFunc(l.pieces, func(f *piece) bool { return len(f.Submitted())+len(f.Workflows) > 0 })
}

// evaluatesWorkloads reports whether there are workloads or admission rules to
// evaluate, which makes the input useful even if it describes no cluster.
func (l *Loaded) evaluatesWorkloads(opts Options) bool {
	return opts.HasRules || opts.Resubmit && l.submits() || slices.ContainsFunc(l.pieces, func(f *piece) bool { return f.Submits() })
}

// ReadWorkloads returns the workloads and claims in a stream of YAML or JSON.
func ReadWorkloads(name string, r io.Reader) ([]site.Workload, error) {
	in := &manifest.Input{}
	if err := readDocuments(in, name, r, func(*values.Value) {}); err != nil && !errors.Is(err, input.ErrEmpty) {
		return nil, err
	}
	if len(in.Submitted()) == 0 {
		in.Resubmit()
	}
	return in.Submitted(), nil
}
