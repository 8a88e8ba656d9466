//go:build unix

package bench

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/controlplane"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/testbed/program"
)

// BenchmarkSnapshot records 5,000 nodes from a real API server, which runs on the same
// cores. The nodes have no kubelets and no pods.
func BenchmarkSnapshot(b *testing.B) {
	ours, kubectl := program.Path(b), need.Program(b, "kubectl")
	admin := testbed.Start(b).Admin()
	register(b, admin)
	kubeconfig, out, cache := filepath.Join(b.TempDir(), "kubeconfig"), filepath.Join(b.TempDir(), "snapshot.json"), b.TempDir()
	check(b, controlplane.WriteKubeconfig(kubeconfig, admin))
	for b.Loop() {
		recorded, listed := inTurn(3,
			func() cost { return run(b, ours, "snapshot", "-o", "json", "--kubeconfig", kubeconfig, "--out", out) },
			func() cost {
				return run(b, kubectl, "get", "nodes", "-o", "json", "--kubeconfig", kubeconfig, "--cache-dir", cache)
			})
		recorded.reportAgainst(b, listed)
	}
	text, err := os.ReadFile(out)
	check(b, err)
	if n := bytes.Count(text, []byte(`"kind":"Node"`)); n != fleetSize {
		b.Fatalf("the snapshot has %d nodes", n)
	}
}

func register(b *testing.B, admin *rest.Config) {
	config := rest.CopyConfig(admin)
	config.ContentType = runtime.ContentTypeProtobuf
	nodes := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range fleetSize {
		group.Go(func() error {
			n := newNode(i)
			n.ResourceVersion = ""
			_, err := nodes.Create(b.Context(), n, metav1.CreateOptions{})
			return err
		})
	}
	check(b, group.Wait())
}
