package loader

import (
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/ansible"
	"gpufleet.dev/gpufleet/internal/source/repo/argocd"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/source/repo/clusterapi"
	"gpufleet.dev/gpufleet/internal/source/repo/flux"
	"gpufleet.dev/gpufleet/internal/source/repo/helmfile"
	"gpufleet.dev/gpufleet/internal/source/repo/k3s"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/source/repo/rancher"
	"gpufleet.dev/gpufleet/internal/source/repo/terraform"
)

// readers are the tools whose deployments are followed.
var readers = []repo.Reader{
	kustomize.Reader, chart.Reader, flux.Reader, argocd.Reader,
	terraform.Reader, helmfile.Reader, rancher.Reader, k3s.Reader, clusterapi.Reader, ansible.Reader,
}
