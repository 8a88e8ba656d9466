package change

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// imageParts splits an image into repository, name and version. The operator ends a driver's tag with the node's OS.
var imageParts = regexp.MustCompile(`^(.+)/([^/:@]+):(v?[0-9][0-9.]*)(?:-[a-z][a-z-]*[0-9.]+)?$`)

// daemonSetValues returns the settings that the operator's DaemonSets show, for a dump without the ClusterPolicy.
func daemonSetValues(s *site.Site) *values.Value {
	op := s.Operator
	var tree *values.Value
	set := func(path, text string) { tree = tree.With(pathKeys(path), values.NewString(op.Pos, text)) }
	setImage := func(section string, c corev1.Container) {
		if parts := imageParts.FindStringSubmatch(c.Image); parts != nil {
			set(section+".repository", parts[1])
			set(section+".image", parts[2])
			set(section+".version", parts[3])
		}
	}
	if tolerations, err := values.From(op.Pos, op.Operands.Tolerations.Value); err == nil && op.Operands.Tolerations.Known {
		tree = tree.With(pathKeys("daemonsets.tolerations"), tolerations)
	}
	for _, ds := range s.Cluster.DaemonSets {
		pod := ds.Spec.Template
		if ds.Name != "nvidia-driver-daemonset" {
			continue
		}
		if chart := pod.Labels["helm.sh/chart"]; chart != "" {
			tree = tree.With([]string{"daemonsets", "labels", "helm.sh/chart"}, values.NewString(op.Pos, chart))
		}
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			switch c.Name {
			case "nvidia-driver-ctr":
				setImage("driver", c)
			case "k8s-driver-manager":
				setImage("driver.manager", c)
			}
		}
	}
	return tree
}
