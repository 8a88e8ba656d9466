package accept

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyTheLoginsForTheImagesReachTheCluster(t *testing.T) {
	credentials := must(ParseCredentials([]byte(`{"credsStore": "desktop", "auths": {
		"mirror.example.org": {"auth": "eDp5"}, "mirror.example.org:5000/gpu": {"username": "x", "password": "y"},
		"*.example.com": {"auth": "eDp5"}, "https://index.docker.io/v1/": {"auth": "eDp5"}, "nvcr.io": {}}}`)))
	for image, want := range map[string]string{
		"mirror.example.org/sample":          "mirror.example.org",
		"mirror.example.org:5000/gpu/sample": "mirror.example.org:5000/gpu",
		"eu.example.com/sample":              "*.example.com",
		"team/sample":                        "https://index.docker.io/v1/",
		"docker.io/team/sample":              "https://index.docker.io/v1/",
	} {
		secret := must(credentials.Secret([]Probe{{Image: image + "@sha256:1"}, {Pool: "without nodes"}}))
		if got := slices.Collect(maps.Keys(must(ParseCredentials(secret.Data[corev1.DockerConfigJsonKey])))); !slices.Equal(got, []string{want}) {
			t.Errorf("%s gets the logins %q, want %q", image, got, want)
		}
	}
	if _, err := credentials.Secret([]Probe{{Image: DefaultImage}}); !strings.Contains(fmt.Sprint(err), "no login for nvcr.io") {
		t.Errorf("for another registry: %v", err)
	}
}

func TestBadCredentialsAreRefusedWithoutBeingShown(t *testing.T) {
	for _, text := range []string{"hunter2", `{"auths": "hunter2"}`, `{"auths": {"hunter2": {}}, "credsStore": "desktop"}`, "null"} {
		if _, err := ParseCredentials([]byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
