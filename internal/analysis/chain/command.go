package chain

import (
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

func logs(p *corev1.Pod, container string) string {
	return "kubectl logs" + inNamespace(p.Namespace) + " " + word(p.Name, "POD") + " -c " + word(container, "CONTAINER")
}

func describe(p *corev1.Pod) string {
	return "kubectl describe pod" + inNamespace(p.Namespace) + " " + word(p.Name, "POD")
}

func inNamespace(namespace string) string {
	if namespace == "" {
		return ""
	}
	return " -n " + word(namespace, "NAMESPACE")
}

// word returns a name for a command that users will paste. A dump can hold
// any text, so what no API server would accept gives way to the placeholder.
func word(name, placeholder string) string {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return placeholder
	}
	return name
}

func podName(p *corev1.Pod) string { return path.Join(p.Namespace, p.Name) }
