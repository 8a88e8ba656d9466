package chart_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
)

func TestReader(t *testing.T) { repotest.Run(t, chart.Reader) }
