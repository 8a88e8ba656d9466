package render

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// quotaNamespaces returns the namespaces to which the objects give one of the fleet's quotas.
func quotaNamespaces(objects []*values.Value) []string {
	var namespaces []string
	for _, o := range objects {
		if o.Get("kind").Text() == site.KindResourceQuota && o.At("metadata.name").Text() == fleet.QuotaName {
			namespaces = append(namespaces, o.At("metadata.namespace").Text())
		}
	}
	return namespaces
}

// deleteOtherQuotas returns the arguments with which kubectl deletes each quota of gpufleet's that is not
// among the objects. The API server finds them, so it works for a render that was made without the cluster.
func deleteOtherQuotas(objects []*values.Value) []string {
	fields := []string{"metadata.name=" + fleet.QuotaName}
	for _, namespace := range quotaNamespaces(objects) {
		fields = append(fields, "metadata.namespace!="+namespace)
	}
	return []string{
		"delete", "resourcequota", "--all-namespaces", "--ignore-not-found",
		"--selector", site.LabelManagedBy + "=" + site.ManagedByUs, "--field-selector", strings.Join(fields, ","),
	}
}

// quotaNotes names the quotas that the cluster or the last render has and this one lacks. unless says when the tool leaves them.
func (h handover) quotaNotes(out *fleet.Output, unless string) []string {
	rendered := quotaNamespaces(out.Objects)
	var dropped []string
	for _, s := range []*site.Site{h.observed, h.earlier} {
		if s == nil {
			continue
		}
		for _, q := range s.Quotas {
			if q.Ours && q.Name == fleet.QuotaName && !slices.Contains(rendered, q.Namespace) && !slices.Contains(dropped, q.Namespace) {
				dropped = append(dropped, q.Namespace)
			}
		}
	}
	if len(dropped) == 0 {
		return nil
	}
	slices.Sort(dropped)
	return []string{"the removed quota of " + diag.List(dropped) + " stays in force " + unless + ". To delete it yourself, once these files are synced:\n" +
		shell(append([]string{"kubectl"}, deleteOtherQuotas(out.Objects)...))}
}
