package kustomize_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
)

// BenchmarkFlatRoot reads one kustomization that lists and patches every file. The time per file should not grow with their number.
func BenchmarkFlatRoot(b *testing.B) {
	for _, n := range []int{500, 5000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			archive := &txtar.Archive{Files: []txtar.File{{Name: "policy.yaml", Data: []byte(policy)}}}
			var resources, patches strings.Builder
			for i := range n {
				name := fmt.Sprintf("web-%d", i)
				text := "{apiVersion: apps/v1, kind: Deployment, metadata: {name: " + name + "}}"
				archive.Files = append(archive.Files, txtar.File{Name: name + ".yaml", Data: []byte(text)})
				fmt.Fprintf(&resources, "- %s.yaml\n", name)
				fmt.Fprintf(&patches, "- patch: '%s'\n", text)
			}
			text := "namespace: all\nresources:\n- policy.yaml\n" + resources.String() + "patches:\n" + patches.String()
			archive.Files = append(archive.Files, txtar.File{Name: "kustomization.yaml", Data: []byte(text)})
			enter(b, archive)
			for b.Loop() {
				if got := repotest.Describe(repotest.Deploy(b, ".", readers...)); !strings.Contains(got, "ClusterPolicy all/gpus") {
					b.Fatal(got)
				}
			}
		})
	}
}
