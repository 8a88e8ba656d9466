package fit

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// noteWhatIsUnknown tells each Result what its workload's own manifest leaves open. One whose pod is not known is not refused.
func noteWhatIsUnknown(workloads []site.Workload, results []Result) {
	for i := range workloads {
		w := &workloads[i]
		if w.Unread != "" {
			results[i].NotJudged = w.Unread
			results[i].Verdict = Verdict{Fits: true, Reasons: []Reason{}}
		}
		if w.Unseen != "" && results[i].Fits {
			results[i].Unknown = append(slices.Clip(results[i].Unknown), w.Unseen)
		}
	}
}
