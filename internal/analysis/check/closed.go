package check

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var classClosedRule = Rule{
	ID: "class-closed", Severity: diag.Error,
	Why: "A quota on a class gives 0 to the other DeviceClasses of its devices. Pods that use one keep their devices, and none can be replaced. " +
		"render refuses that, and so does check of a rendered folder. Other commands warn.",
	Fix:   "first make the namespace's claims name one of the fleet's classes; or waive this rule, if they may stop",
	check: classClosed,
}

func classClosed(s *Subject, report Reporter) {
	if s.Observed == nil || s.Site.Fleet == nil {
		return
	}
	today := s.Observed.Site
	installs := s.Rendering != nil || s.Fleet == nil
	for _, q := range s.rendered().Site.Quotas {
		if !q.Ours {
			continue
		}
		for _, name := range site.ClosedClasses(q.Spec.Hard) {
			closesToday := func(other site.Quota) bool {
				return other.Namespace == q.Namespace && slices.Contains(site.ClosedClasses(other.Spec.Hard), name)
			}
			if s.statesQuota(q.Namespace, name) || slices.ContainsFunc(today.Quotas, closesToday) {
				continue
			}
			if user := today.Cluster.UserOf(q.Namespace, classThroughDRA(today, name)); user != "" {
				report.At(q.Pos).Reportf(errorIf(installs && today.HasAll(site.KindResourceQuota)),
					"the quota of %s would close DeviceClass %s, which %s asks for", q.Namespace, name, user)
			}
		}
	}
}

// statesQuota reports whether a limit is the user's own. A rendered folder shows only which classes are the fleet's.
func (s *Subject) statesQuota(namespace, class string) bool {
	if s.Fleet != nil {
		return s.Fleet.StatesQuota(namespace, class)
	}
	return slices.ContainsFunc(s.Site.Fleet.Classes, func(k site.Class) bool { return k.Name == class })
}

// classThroughDRA returns a DeviceClass without a resource name that the device plugin may serve in its place.
func classThroughDRA(s *site.Site, name string) site.DeviceClass {
	for _, class := range s.DeviceClasses {
		if class.Name == name && !site.IsPluginResource(class.Resource.Value) {
			return class
		}
	}
	return site.DeviceClass{Name: name}
}
