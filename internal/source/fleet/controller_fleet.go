package fleet

import (
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The keys of the controller's ConfigMap, which its volume lays out as a fleet of one cluster.
const (
	entryKey  = "cluster.yaml"
	valuesKey = "values.yaml"
)

// controllerFleet returns the data of the controller's ConfigMap: this cluster alone, with its layers merged.
// It names no context, since a pod has no kubeconfig.
func (c *Cluster) controllerFleet() *values.Value {
	var at diag.Pos
	entry := values.NewMap(at, values.F("valueFiles", values.NewList(at)), text(at, KeyUID, c.UID))
	tree := withoutCredentials(c.ownSettings())
	return textMap(at, entryKey, string(entry.YAML()), valuesKey, string(values.Nest([]string{"gpu"}, tree).YAML()))
}

// checkSize refuses more data than the API server takes in a ConfigMap.
func (c *Cluster) checkSize(data *values.Value) error {
	size := 0
	for _, f := range data.Fields() {
		size += len(f.Value.Text())
	}
	if size > corev1.MaxSecretSize {
		return diag.Errorf(c.Spec.Pos("controller"), "cluster %s: its fleet has %d bytes, and the controller's ConfigMap %s can have 1 MiB; "+
			"give its pools a selector in place of nodes, or move large chart values out of the fleet", c.Name, size, ControllerName)
	}
	return nil
}

// ownSettings returns the tree under "gpu" without the hosts of other clusters, and without what says how the files reach this one.
func (c *Cluster) ownSettings() *values.Value {
	tree := c.Spec.Tree().Without("argocd").Without("flux").Without("fence").Without("rules", "manualSync")
	for name := range c.Spec.Hosts {
		if c.firstPool(func(p *Pool) bool { return p.Host == name }) == nil {
			tree = tree.Without("hosts", name)
		}
	}
	return tree
}

// withoutCredentials removes a chart value that has a credential, which makes that value unknown, as in a rendered
// values file. Elsewhere it masks the credential, so that a URL stays one. Users name pools, classes and
// namespaces as they like, so the sections with only such names are not searched.
func withoutCredentials(tree *values.Value) *values.Value {
	remove := func(path ...string) {
		clean, _ := secret.Remove(tree.Get(path...))
		tree = tree.With(path, clean)
	}
	remove("profiles")
	for _, component := range tree.Get("components").Keys() {
		remove("components", component, "values")
	}
	for _, section := range []string{"components", "admission", "constraints", "waivers"} {
		tree = tree.With([]string{section}, secret.HideTree(tree.Get(section)))
	}
	return tree
}
