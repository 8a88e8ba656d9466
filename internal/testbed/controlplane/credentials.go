package controlplane

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// writeCredentials writes the keys for an API server at host, and returns an administrator's configuration.
func writeCredentials(dir, host string) (*rest.Config, error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return nil, err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	admin := &rest.Config{
		Host:            host,
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	write := func(name string, data []byte) error { return os.WriteFile(filepath.Join(dir, name), data, 0o600) }
	return admin, errors.Join(
		write("tls.crt", certificate),
		write("tls.key", key),
		write("sa.key", signingKey),
		write("tokens.csv", []byte(admin.BearerToken+",admin,admin,system:masters\n")),
		WriteKubeconfig(filepath.Join(dir, "kubeconfig"), admin),
	)
}

// WriteKubeconfig saves config's server and identity as the context "testbed".
func WriteKubeconfig(path string, config *rest.Config) error {
	const name = "testbed"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			Token:             config.BearerToken,
			Impersonate:       config.Impersonate.UserName,
			ImpersonateGroups: config.Impersonate.Groups,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
