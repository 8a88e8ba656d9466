package testbed

import (
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"gpufleet.dev/gpufleet/internal/testbed/controlplane"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

// User returns a configuration that impersonates a user, who has only the rights that
// the test binds to the name or groups.
func (b *Bed) User(name string, groups ...string) *rest.Config {
	config := rest.CopyConfig(b.Admin)
	config.Impersonate = rest.ImpersonationConfig{UserName: name, Groups: groups}
	return config
}

// ServiceAccount returns a configuration with a token of a service account that the test has created.
func (b *Bed) ServiceAccount(namespace, name string) *rest.Config {
	b.t.Helper()
	token, err := b.Client.CoreV1().ServiceAccounts(namespace).CreateToken(b.t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	b.must(err)
	config := rest.CopyConfig(b.Admin)
	config.BearerToken = token.Status.Token
	return config
}

// Kubeconfig saves config for a program to use, and returns the file's path.
func (b *Bed) Kubeconfig(config *rest.Config) string {
	b.t.Helper()
	path := filepath.Join(b.t.TempDir(), "kubeconfig")
	b.must(controlplane.WriteKubeconfig(path, config))
	return path
}

// Proxy starts a proxy in front of the API server, until the test ends. Give each client its own, to
// tell their requests apart. Kubelet metrics are reachable only through a proxy.
func (b *Bed) Proxy() *proxy.Proxy {
	b.t.Helper()
	p, err := proxy.Start(b.Admin, b.plane.kubeletGate)
	b.must(err)
	b.t.Cleanup(p.Close)
	return p
}
