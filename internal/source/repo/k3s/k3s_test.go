package k3s_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/source/repo/k3s"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
)

func TestReader(t *testing.T) { repotest.Run(t, k3s.Reader) }
