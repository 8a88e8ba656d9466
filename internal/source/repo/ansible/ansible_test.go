package ansible_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/source/repo/ansible"
	"gpufleet.dev/gpufleet/internal/source/repo/k3s"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
)

func TestReader(t *testing.T) { repotest.Run(t, ansible.Reader, k3s.Reader) }

func TestSurvivesDamagedFiles(t *testing.T) { repotest.Damage(t, 15, ansible.Reader, k3s.Reader) }

func TestKnowsTheRepositoryAndTheFilesOfARelease(t *testing.T) {
	enter(t, txtar.Parse([]byte(`-- site.yml --
- hosts: all
  tasks:
    - kubernetes.core.helm_repository: {name: a, repo_url: "https://example.org/a"}
    - command: helm repo add --force-update b https://example.org/b
    - helm: {name: a, chart_ref: a/gpu-operator, values: {config: "version: v1\nreplicas: {{ replicas }}\n"}}
    - command: helm install b b/nvidia-device-plugin
    - command: helm install c oci://example.org/c/dra-driver-nvidia-gpu
-- group_vars/all.yml --
replicas: 2
`)))
	var got []string
	for _, r := range repotest.Deploy(t, ".", ansible.Reader).Roots[0].Parts[0].Releases {
		got = append(got, fmt.Sprint(r.Repository.Value, r.Files))
	}
	want := []string{"https://example.org/a[site.yml group_vars/all.yml]", "https://example.org/b[site.yml]", "oci://example.org/c[site.yml]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
