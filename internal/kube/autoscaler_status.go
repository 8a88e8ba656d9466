package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// readAutoscalerStatus returns the cluster autoscaler's ConfigMap without its content, or nothing. It only shows that
// the autoscaler runs, so a failure to read it stops no command.
func (c *Cluster) readAutoscalerStatus(ctx context.Context) []runtime.Object {
	request := c.Core().Get().Namespace(metav1.NamespaceSystem).Resource("configmaps").Name(autoscaler.StatusConfigMap)
	if request.Timeout(RequestTimeout).Do(ctx).Error() != nil {
		return nil
	}
	status := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: autoscaler.StatusConfigMap}}
	status.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(site.KindConfigMap))
	return []runtime.Object{status}
}
