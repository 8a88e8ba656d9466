package nvidia

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// An ObjectGroup is a set of objects or RBAC rules in a chart's templates, with the values that decide them.
type ObjectGroup struct {
	// Switches are the paths that must all be true for the chart to have the group. Turning one off only takes things away.
	Switches []string
	// Settings are the paths that decide the objects' names and namespaces, the content of RBAC objects, or the labels of a ClusterRole.
	Settings []string
}

// ExtraObjects is the operator's value that lists more manifests, as maps or as templates.
const ExtraObjects = "extraObjects"

// ObjectGroups returns the groups of every release of a chart, as its templates have them. A value that no group names changes
// only the content of other objects. The ConfigMaps of the device plugin and the MIG manager are left out.
func ObjectGroups(chart site.Chart) []ObjectGroup {
	if chart == site.DRAChart {
		return draGroups
	}
	return operatorGroups
}

var operatorGroups = []ObjectGroup{
	{Settings: []string{"nameOverride", "operator.labels", ExtraObjects}},
	{Switches: []string{"operator.upgradeCRD"}},
	{Switches: []string{"operator.cleanupCRD"}},
	{Switches: []string{"platform.openshift"}},
	{Switches: []string{"psp.enabled"}},
	{Switches: []string{"clusterPolicy.deployCR"}},
	{Switches: []string{"gpuCluster.deployCR"}},
	{Switches: []string{"nfd.nodefeaturerules"}},
	{Switches: []string{"driver.enabled", "driver.nvidiaDriverCRD.enabled", "driver.nvidiaDriverCRD.deployDefaultCR"}},
	{Switches: []string{"dcgmExporter.config.data", "dcgmExporter.config.create"}, Settings: []string{"dcgmExporter.config.name"}},
	{Switches: []string{"nfd.enabled"}, Settings: below("node-feature-discovery", slices.Concat(
		[]string{"nameOverride", "fullnameOverride", "namespaceOverride", "postDeleteCleanup", "prometheus.enable", "tls.enable", "tls.certManager"},
		[]string{"enableNodeFeatureApi", "featureGates.NodeFeatureAPI", "worker.ownerRefs", "topologyUpdater.createCRDs", "topologyUpdater.podSetFingerprint"},
		below("master", discoveryProgram), below("worker", discoveryProgram), below("gc", discoveryProgram), below("topologyUpdater", discoveryProgram),
	))},
}

// discoveryProgram are the settings that each of Node Feature Discovery's programs has.
var discoveryProgram = []string{
	"enable", "rbac.create", "serviceAccount.create", "serviceAccount.name", "networkPolicy.enabled", "podDisruptionBudget.enable",
}

var draGroups = []ObjectGroup{
	{Settings: []string{
		"nameOverride", "fullnameOverride", "namespaceOverride", "serviceAccount.create", "serviceAccount.name",
		// The variable ADDITIONAL_NAMESPACES gives the chart roles in those namespaces.
		"controller.containers.computeDomain.env",
	}},
	{Switches: []string{"resources.gpus.enabled"}},
	{Switches: []string{"resources.gpus.enabled", "featureGates.MPSSupport"}},
	{Switches: []string{"resources.computeDomains.enabled"}},
	{Switches: []string{"controller.networkPolicy.enabled"}},
	{Switches: []string{"kubeletPlugin.networkPolicy.enabled"}},
	{Switches: []string{"webhook.enabled"}, Settings: below("webhook", []string{
		"serviceAccount.create", "serviceAccount.name", "networkPolicy.enabled", "tls.mode", "tls.certManager.issuerType",
	})},
}

func below(parent string, paths []string) []string {
	whole := make([]string, len(paths))
	for i, path := range paths {
		whole[i] = parent + "." + path
	}
	return whole
}
