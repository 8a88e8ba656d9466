package ansible_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/source/repo/ansible"
	"gpufleet.dev/gpufleet/internal/source/repo/k3s"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
)

func TestReader(t *testing.T) { repotest.Run(t, ansible.Reader, k3s.Reader) }

func TestSurvivesDamagedFiles(t *testing.T) { repotest.Damage(t, 15, ansible.Reader, k3s.Reader) }
