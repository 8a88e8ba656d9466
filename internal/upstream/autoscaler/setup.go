package autoscaler

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Setup is an autoscaler with its provider.
type Setup struct {
	Autoscaler site.Autoscaler
	Provider   site.Provider
}

// setups has, for each Setup, the platforms that it runs on, and the endings of the label prefixes that its nodes can have.
var setups = []struct {
	Setup
	platforms, domains []string
}{
	{Setup{site.Karpenter, site.AWS}, []string{"eks", ""}, []string{"karpenter.sh", "karpenter.k8s.aws"}},
	{Setup{site.Karpenter, site.Azure}, []string{"aks", ""}, []string{"karpenter.sh", "karpenter.azure.com"}},
	{Setup{site.ClusterAutoscaler, site.AWS}, []string{"eks"}, []string{"eks.amazonaws.com", "eksctl.io"}},
	{Setup{site.ClusterAutoscaler, site.Azure}, []string{"aks"}, []string{"kubernetes.azure.com"}},
	{Setup{site.ClusterAutoscaler, site.GCE}, []string{"gke"}, []string{"cloud.google.com"}},
	{Setup{site.ClusterAutoscaler, site.ClusterAPI}, []string{""}, []string{"cluster.x-k8s.io", "cluster-api"}},
	{Setup{site.ClusterAutoscaler, site.OpenShift}, []string{"openshift"}, []string{"openshift.io", "cluster-api"}},
}

// SetupsFor returns the autoscalers that may create the nodes that have the labels of a selector. platform is
// eks, aks, gke, openshift, or "" for any other. It decides only what the selector leaves open.
func SetupsFor(selector map[string]string, platform string) []Setup {
	var named, usual []Setup
	most := 1
	for _, row := range setups {
		if slices.Contains(row.platforms, platform) {
			usual = append(usual, row.Setup)
		}
		hits := countDomains(selector, row.domains)
		if hits > most {
			most = hits
			named = nil
		}
		if hits == most {
			named = append(named, row.Setup)
		}
	}
	// Karpenter's nodes also have labels of their cloud.
	if slices.ContainsFunc(named, func(s Setup) bool { return s.Autoscaler == site.Karpenter }) {
		named = slices.DeleteFunc(named, func(s Setup) bool { return s.Autoscaler != site.Karpenter })
	}
	both := slices.DeleteFunc(slices.Clone(named), func(s Setup) bool { return !slices.Contains(usual, s) })
	switch {
	case len(both) > 0:
		return both
	case len(named) > 0:
		return named
	}
	return usual
}

func countDomains(selector map[string]string, domains []string) int {
	count := 0
	for _, domain := range domains {
		for key := range selector {
			if prefix, _, qualified := strings.Cut(key, "/"); qualified && strings.HasSuffix("."+prefix, "."+domain) {
				count++
				break
			}
		}
	}
	return count
}
