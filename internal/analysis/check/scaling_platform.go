package check

import "gpufleet.dev/gpufleet/internal/allocation"

// nodeClassMissing reports a NodePool whose class the input shows not to exist.
func nodeClassMissing(s *Subject, report Reporter) {
	for _, t := range s.Site.Scaling.Templates {
		if t.MissingClass != "" && t.MayHaveGPUs() {
			report.At(t.Pos).Fixf("fix spec.template.spec.nodeClassRef, or add that class").
				Warnf("%s refers to %s, which is not among those of the input, and Karpenter launches nothing without it", t, t.MissingClass)
		}
	}
}

// partitionedTwice reports a template whose MIG devices the cloud makes, and the MIG manager would replace.
func partitionedTwice(s *Subject, g growth, report Reporter) {
	if g.DividedBy == "" || g.example != nil {
		return
	}
	for _, o := range s.Launched(g.NodeTemplate, g.futures[0].shape).Obstacles {
		if o.Cause == allocation.PlatformOverridden {
			report.Citing(g.note()).Fixf(`remove %s; or give the nodes no MIG config, and set migManager.config.default: ""`, g.DividedBy).
				Warnf("on a new node of %s, %s", g.NodeTemplate, o.Detail)
		}
	}
}
