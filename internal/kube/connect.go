// Package kube is gpufleet's client of a cluster: it reads, watches, and makes the few conditional writes that a
// rollout needs. It makes no decisions.
package kube

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // As in kubectl.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Options choose a cluster as kubectl's flags of the same names do.
type Options struct {
	Kubeconfig, Context string
	// Unthrottled turns the client's rate limit off, for a caller that bounds its own concurrent requests.
	Unthrottled bool
}

// A Cluster is a connection to one API server.
type Cluster struct {
	name    string
	clients map[schema.GroupVersion]*rest.RESTClient
	Custom  dynamic.Interface
	Params  runtime.ParameterCodec
	LeaseClient
}

// builtIn are the API groups that are read as Go types.
var builtIn = map[schema.GroupVersion]func(*runtime.Scheme) error{
	corev1.SchemeGroupVersion:         corev1.AddToScheme,
	appsv1.SchemeGroupVersion:         appsv1.AddToScheme,
	batchv1.SchemeGroupVersion:        batchv1.AddToScheme,
	policyv1.SchemeGroupVersion:       policyv1.AddToScheme,
	resourcev1.SchemeGroupVersion:     resourcev1.AddToScheme,
	coordinationv1.SchemeGroupVersion: coordinationv1.AddToScheme,
}

// Connect loads the kubeconfig: the file in o, or else $KUBECONFIG, or else
// ~/.kube/config, or else the pod's service account. It sends no request.
func Connect(o Options) (*Cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.Kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: o.Context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig names a cluster: pass --kubeconfig, or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	// Each API group has its own rate limit, so a burst of other requests cannot delay the Lease's renewal.
	config.QPS = 200
	config.Burst = 400
	if o.Unthrottled {
		config.QPS = -1
	}
	c := &Cluster{name: cmp.Or(o.Context, raw.CurrentContext, "in-cluster")}
	if err := c.dial(config); err != nil {
		return nil, fmt.Errorf("context %s: %w", c.name, err)
	}
	return c, nil
}

// Name returns the name of the kubeconfig context.
func (c *Cluster) Name() string { return c.name }

func (c *Cluster) dial(config *rest.Config) error {
	config.UserAgent = "gpufleet"
	config.WarningHandlerWithContext = rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return timedTransport{next} })
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	c.Custom, err = dynamic.NewForConfigAndClient(config, transport)
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	for _, register := range builtIn {
		if err := register(scheme); err != nil {
			return err
		}
	}
	if err := betaTypes.AddToScheme(scheme); err != nil {
		return err
	}
	codecs := serializer.NewCodecFactory(scheme)
	c.Params = runtime.NewParameterCodec(scheme)
	c.clients = map[schema.GroupVersion]*rest.RESTClient{}
	for gv := range builtIn {
		c.clients[gv], err = groupClient(*config, transport, codecs.WithoutConversion(), gv)
		if err != nil {
			return err
		}
	}
	c.LeaseClient = LeaseClient{c.clients[coordinationv1.SchemeGroupVersion], leaseName}
	for _, gv := range draBetas {
		c.clients[gv], err = groupClient(*config, transport, toV1{codecs}, gv)
		if err != nil {
			return err
		}
	}
	return nil
}

func groupClient(config rest.Config, transport *http.Client, codecs runtime.NegotiatedSerializer, gv schema.GroupVersion) (*rest.RESTClient, error) {
	config.GroupVersion = &gv
	config.APIPath = "/apis"
	if gv.Group == "" {
		config.APIPath = "/api"
	}
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.NegotiatedSerializer = codecs
	return rest.RESTClientForConfigAndClient(&config, transport)
}

// Core returns the client of the API group v1.
func (c *Cluster) Core() *rest.RESTClient { return c.clients[corev1.SchemeGroupVersion] }
