package accept

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// pullSecretName is the only Secret that deploy/accept.yaml lets its group delete.
const pullSecretName = "gpufleet-accept-pull"

// Credentials are the logins of a Docker config file, by registry.
type Credentials map[string]login

// A login has the fields that the kubelet reads.
type login struct {
	Auth     string `json:"auth,omitempty"`
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
}

type dockerConfig struct {
	Auths Credentials `json:"auths"`
}

// ParseCredentials reads a Docker config file. Its errors quote none of it.
func ParseCredentials(text []byte) (Credentials, error) {
	var config dockerConfig
	if json.Unmarshal(text, &config) != nil {
		return nil, errors.New("this is not a Docker config file in JSON, such as a pull secret has under .dockerconfigjson")
	}
	maps.DeleteFunc(config.Auths, func(_ string, l login) bool { return l.Auth+l.Password == "" })
	if len(config.Auths) == 0 {
		return nil, errors.New("it has no password under auths, and a node cannot ask a credential helper for one")
	}
	return config.Auths, nil
}

// Secret returns the pull secret for the probes, or nil without Credentials. It contains only the logins for the
// probes' images, as a user's file may have many others.
func (c Credentials) Secret(probes []Probe) (*corev1.Secret, error) {
	if c == nil {
		return nil, nil
	}
	var registries []string
	for _, p := range probes {
		if p.Image != "" && !slices.Contains(registries, registryOf(p.Image)) {
			registries = append(registries, registryOf(p.Image))
		}
	}
	needed := maps.Clone(c)
	maps.DeleteFunc(needed, func(key string, _ login) bool {
		return !slices.ContainsFunc(registries, func(registry string) bool { return serves(key, registry) })
	})
	if len(needed) == 0 && len(registries) > 0 {
		return nil, fmt.Errorf("the pull secret has no login for %s; name the mirror's copy of the image with --image", diag.List(registries))
	}
	data, err := json.Marshal(dockerConfig{needed})
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: pullSecretName}, Immutable: new(true),
		Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: data},
	}, err
}

const dockerHub = "docker.io"

func registryOf(image string) string {
	host, _, nested := strings.Cut(image, "/")
	if nested && (strings.ContainsAny(host, ".:") || host == "localhost") {
		return host
	}
	return dockerHub
}

// serves reports whether a key of a Docker config file, which may be a URL or have a wildcard, matches a registry.
func serves(key, registry string) bool {
	if _, rest, hasScheme := strings.Cut(key, "://"); hasScheme {
		key = rest
	}
	host, _, _ := strings.Cut(key, "/")
	matches, _ := path.Match(host, registry)
	return matches || registry == dockerHub && host == "index."+dockerHub
}
