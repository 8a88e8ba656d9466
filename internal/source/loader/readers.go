package loader

import (
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/argocd"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/source/repo/flux"
	"gpufleet.dev/gpufleet/internal/source/repo/k3s"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
)

// readers are the tools whose deployments are followed.
var readers = []repo.Reader{kustomize.Reader, chart.Reader, flux.Reader, argocd.Reader, k3s.Reader}
