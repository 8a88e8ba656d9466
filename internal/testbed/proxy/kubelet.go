package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// A Gate is the line about DRAExtendedResource in a kubelet's metrics.
type Gate string

// The lines that kubelets write.
const (
	GateOff    Gate = `kubernetes_feature_enabled{name="DRAExtendedResource",stage="ALPHA"} 0`
	GateOn     Gate = `kubernetes_feature_enabled{name="DRAExtendedResource",stage="ALPHA"} 1`
	GateLocked Gate = `kubernetes_feature_enabled{name="DRAExtendedResource",stage=""} 1`
	// GateUnreported is a kubelet from before the gate was added, or after it was removed.
	GateUnreported Gate = `# This kubelet does not know the gate.`
)

// SetGate changes what one node's kubelet reports, and nothing else about it.
func (p *Proxy) SetGate(node string, gate Gate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gates[node] = gate
}

// kubeletMetrics serves a kubelet's metrics itself, because the API server will not proxy to loopback.
func (p *Proxy) kubeletMetrics(w http.ResponseWriter, raw *http.Request, node string) {
	if err := p.reach(raw, node); err != nil {
		var status apierrors.APIStatus
		if !errors.As(err, &status) {
			status = apierrors.NewInternalError(err)
		}
		writeError(w, status)
		return
	}
	p.mu.Lock()
	gate := cmp.Or(p.gates[node], p.defaultGate)
	p.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	_, _ = fmt.Fprintf(w, "# TYPE kubernetes_feature_enabled gauge\n%s\n%s\n", gate,
		`kubernetes_feature_enabled{name="DynamicResourceAllocation",stage=""} 1`)
}

// reach returns the error that the API server would give on the way to a kubelet.
func (p *Proxy) reach(raw *http.Request, name string) error {
	if err := p.authorise(raw, name); err != nil {
		return err
	}
	node, err := p.admin.CoreV1().Nodes().Get(raw.Context(), name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) {
		return apierrors.NewServiceUnavailable("error trying to reach the kubelet of " + name)
	}
	return nil
}

func (p *Proxy) authorise(raw *http.Request, node string) error {
	caller := rest.CopyConfig(p.upstream)
	caller.BearerToken = strings.TrimPrefix(raw.Header.Get("Authorization"), "Bearer ")
	caller.Impersonate = rest.ImpersonationConfig{UserName: raw.Header.Get("Impersonate-User"), Groups: raw.Header.Values("Impersonate-Group")}
	client, err := kubernetes.NewForConfig(caller)
	if err != nil {
		return err
	}
	review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(raw.Context(), &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Version: "v1", Resource: "nodes", Subresource: "proxy", Name: node},
		},
	}, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed {
		return apierrors.NewForbidden(corev1.Resource("nodes"), node, errors.New(`the caller cannot get resource "nodes/proxy"`))
	}
	return err
}
