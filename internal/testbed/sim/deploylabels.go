package sim

import (
	"context"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

var deployed = []string{
	"driver", "container-toolkit", "device-plugin", "gpu-feature-discovery", "dcgm", "dcgm-exporter",
	"node-status-exporter", "operator-validator", "client",
}

// labelNodes labels every node, but only after a change that the operator tracks. It does not
// track the deletion of a deploy label or of the MIG config label.
func (o *operator) labelNodes(ctx context.Context, p *policy) error {
	nodes := o.sim.caches.nodes.all()
	tracked := map[types.UID]string{p.Metadata.UID: fmt.Sprint(p.Metadata.Generation)}
	for _, node := range nodes {
		if l := node.Labels; l[LabelPCI] == "true" || l[labelPresent] == "true" {
			tracked[node.UID] = fmt.Sprint(l[LabelPCI] == "true", l[labelPresent] == "true", l[labelOperands] == "false", l[labelMIGCapable] == "true")
		}
	}
	if maps.Equal(tracked, o.labelled) {
		return nil
	}
	for _, node := range nodes {
		next := node.DeepCopy()
		relabel(next.Labels, p.Spec)
		delete(next.Annotations, annotationAutoUpgrade)
		if driver := p.Spec.Driver; next.Labels[labelPresent] == "true" && driver.component().enabled() && driver.autoUpgrade() {
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, annotationAutoUpgrade, "true")
		}
		if maps.Equal(next.Labels, node.Labels) && maps.Equal(next.Annotations, node.Annotations) {
			continue
		}
		if _, err := o.sim.client.CoreV1().Nodes().Update(ctx, next, metav1.UpdateOptions{}); err != nil {
			return fmt.Errorf("labelling %s: %w", node.Name, err)
		}
	}
	o.labelled = tracked
	return nil
}

func relabel(labels map[string]string, s policySpec) {
	hasGPU, capable := labels[LabelPCI] == "true", labels[labelMIGCapable] == "true"
	if !hasGPU && labels[labelPresent] != "true" {
		return
	}
	labels[labelPresent] = fmt.Sprint(hasGPU)
	for _, suffix := range append([]string{"mig-manager"}, deployed...) {
		switch key := labelDeploy + suffix; {
		case !hasGPU || labels[labelOperands] == "false":
			delete(labels, key)
		case labels[key] == "" && (capable || suffix != "mig-manager"):
			labels[key] = "true"
		}
	}
	if hasGPU && capable && s.MIGManager.enabled() && s.MIGManager.Config.Default == "all-disabled" && labels[labelMIGConfig] == "" {
		labels[labelMIGConfig] = "all-disabled"
	}
}
