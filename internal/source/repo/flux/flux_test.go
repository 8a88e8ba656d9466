package flux_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/source/repo/flux"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
)

func TestReader(t *testing.T) { repotest.Run(t, kustomize.Reader, flux.Reader) }
