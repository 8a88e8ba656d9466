package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
)

var systemNamespace = Namespaces.where("metadata.name=" + metav1.NamespaceSystem)

// ErrNameDenied means that the API server refused RecordName's write.
var ErrNameDenied = errors.New("the cluster's name could not be recorded")

// RecordName annotates the Namespace kube-system with the cluster's name, unless allow returns an error. The write is
// conditional on the version that allow saw, so if two runs race with different names, one of them sees the other's.
func (c *Cluster) RecordName(ctx context.Context, name string, allow func(uid, recorded string) error) error {
	var refusal error
	err := Retry(func() error {
		found, err := listOf[*corev1.Namespace](ctx, c, systemNamespace)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return errors.New("the cluster has no Namespace kube-system")
		}
		recorded := found[0].Annotations[site.AnnotationCluster]
		refusal = allow(string(found[0].UID), recorded)
		if refusal != nil || recorded == name {
			return nil //nolint:nilerr // A refusal is not to be retried.
		}
		err = c.annotate(ctx, found[0], name)
		if err != nil && !Transient(err) {
			return fmt.Errorf("%w: %w", ErrNameDenied, err)
		}
		return err
	})
	return errors.Join(refusal, err)
}

func (c *Cluster) annotate(ctx context.Context, namespace *corev1.Namespace, name string) error {
	body, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		UID: namespace.UID, ResourceVersion: namespace.ResourceVersion, Annotations: map[string]string{site.AnnotationCluster: name},
	}})
	if err != nil {
		return err
	}
	return c.Core().Patch(types.MergePatchType).Resource(systemNamespace.Resource).Name(namespace.Name).Param("fieldManager", "gpufleet").
		Body(body).MaxRetries(0).Timeout(RequestTimeout).Do(ctx).Error()
}
