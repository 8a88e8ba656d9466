package clusterapi_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/source/repo/clusterapi"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
)

func TestReader(t *testing.T) { repotest.Run(t, clusterapi.Reader) }
