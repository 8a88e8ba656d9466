package kube

import (
	resourcev1 "k8s.io/api/resource/v1"
	resourcev1beta1 "k8s.io/api/resource/v1beta1"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	drav1beta1 "k8s.io/dynamic-resource-allocation/api/v1beta1"
	drav1beta2 "k8s.io/dynamic-resource-allocation/api/v1beta2"
)

// draBetas are the versions of DRA's API in Kubernetes 1.33 and 1.32, newest first.
var draBetas = []schema.GroupVersion{resourcev1beta2.SchemeGroupVersion, resourcev1beta1.SchemeGroupVersion}

// betaTypes registers the Go types of draBetas, and Kubernetes' own conversions of them to v1.
var betaTypes = runtime.NewSchemeBuilder(
	resourcev1beta2.AddToScheme, drav1beta2.AddToScheme,
	resourcev1beta1.AddToScheme, drav1beta1.AddToScheme,
)

// toV1 converts the DRA objects that it decodes to v1, so that no reader sees a beta type.
type toV1 struct{ serializer.CodecFactory }

func (s toV1) DecoderToVersion(decoder runtime.Decoder, _ runtime.GroupVersioner) runtime.Decoder {
	return s.CodecFactory.DecoderToVersion(decoder, resourcev1.SchemeGroupVersion)
}

// inServedVersion sends a request for a built-in kind and, while the server lacks DRA's API in that version, sends it again
// in an older one. It remembers nothing, since a cluster can be upgraded under a run.
func inServedVersion[T any](c *Cluster, k Kind, request func(*rest.RESTClient) (T, error)) (T, error) {
	reply, err := request(c.clients[k.GroupVersion()])
	for _, beta := range draBetas {
		if beta.Group == k.Group && apierrors.IsNotFound(err) {
			reply, err = request(c.clients[beta])
		}
	}
	return reply, err
}
