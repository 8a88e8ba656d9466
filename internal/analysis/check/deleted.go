package check

import (
	"cmp"
	"fmt"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// configMapDeleted reports a ConfigMap that the cluster lacks today, and that installing the fleet brings back.
func configMapDeleted(s *Subject, report Reporter) {
	if s.Observed == nil || s.Site.Fleet == nil || s.Site.Operator == nil || s.Observed.Site.Operator == nil {
		return
	}
	op := s.Observed.Site.Operator
	if site.On(op.MIG.Enabled) == site.Yes && s.mayHaveMIG() && s.Site.Operator.MIG.ConfigMap.Found != site.No {
		s.reportDeleted(report, op.MIG.ConfigMap, "the MIG manager", allocation.MIGConfigMissing, site.LabelMIGConfig)
	}
	plugin := operatorPlugin(s.Observed.Site)
	proposed := operatorPlugin(s.Site)
	if plugin != nil && site.On(plugin.Enabled) == site.Yes && (proposed == nil || proposed.ConfigMap.Found != site.No) {
		s.reportDeleted(report, plugin.ConfigMap, "the device plugin", allocation.ConfigKeyMissing, site.LabelPluginConfig)
	}
}

func operatorPlugin(s *site.Site) *site.Plugin {
	for _, p := range s.Plugins {
		if p.Runner == site.ByOperator {
			return p
		}
	}
	return nil
}

// reportDeleted reports ref if it is missing, and the nodes whose label names a config that the render cannot bring back.
func (s *Subject) reportDeleted(report Reporter, ref site.ConfigMapRef, reader string, lost allocation.Cause, label string) {
	if ref.Found != site.No {
		return
	}
	// Neither the render that repairs it nor the first install of a fleet may be stopped.
	stops := s.Adopted && s.Rendering == nil
	report.Citing(ref.Name.Note()).Fixf("%s", s.howToRestore()).
		Reportf(errorIf(stops), "%s mounts ConfigMap %s, which does not exist, so no new pod of it can start", reader, ref.Name.Value)
	if s.Transition == nil {
		return
	}
	for _, n := range s.Transition.Unmoved.Nodes {
		for _, o := range n.Obstacles {
			if o.Cause == lost && n.Labels[label] != "" {
				report.On(n).Citing(n.LabelNote(label)).Fixf("render with --out at a folder that has it; or install, and then run apply, which gives the nodes their pool's config").
					Reportf(diag.Warning, "config %s went with ConfigMap %s, and is neither in the fleet nor in an earlier render that was given", n.Labels[label], ref.Name.Value)
			}
		}
	}
}

// howToRestore says how the operator's owner is made to create its objects again.
func (s *Subject) howToRestore() string {
	install := s.Observed.Site.Operator.Install
	switch install.Controller {
	case site.Flux:
		// Flux ignores a forced upgrade while it only reports a release's drift.
		return fmt.Sprintf("have Flux revert this and every other change by hand, once the release is not suspended: "+
			`kubectl patch helmrelease %s --namespace %s --type merge --patch '{"spec":{"driftDetection":{"mode":"enabled"}}}'`,
			cmp.Or(install.Release, "NAME"), cmp.Or(install.Namespace, "NAMESPACE"))
	case site.ArgoCD:
		return "sync the operator's Application, which creates it again"
	case site.ACM:
		return "see on the hub why the Policy gpu-config is not enforced"
	}
	return "render with --live and run install.sh, which creates it again"
}
