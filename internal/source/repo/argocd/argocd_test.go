package argocd_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/source/repo/argocd"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
)

func TestReader(t *testing.T) { repotest.Run(t, argocd.Reader, chart.Reader, kustomize.Reader) }
