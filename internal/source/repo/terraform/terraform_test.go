package terraform_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
	"gpufleet.dev/gpufleet/internal/source/repo/terraform"
)

func TestReader(t *testing.T) { repotest.Run(t, terraform.Reader) }

func TestSurvivesDamagedFiles(t *testing.T) { repotest.Damage(t, 15, terraform.Reader) }
