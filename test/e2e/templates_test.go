package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/need"
)

const karpenterObjects = `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: gpu}
spec:
  role: hunter2
  amiSelectorTerms: [{alias: bottlerocket@latest}]
  subnetSelectorTerms: [{tags: {owner: hunter2}}]
  securityGroupSelectorTerms: [{tags: {owner: hunter2}}]
  userData: password = "hunter2"
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: burst}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}
      requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [g5.12xlarge]}]
`

// installKarpenter applies Karpenter's CRDs. Its controller does not run.
func (r *rig) installKarpenter(shared string) {
	for file, version := range map[string]string{
		"karpenter.sh_nodepools": "v1", "karpenter.sh_nodeoverlays": "v1alpha1", "karpenter.k8s.aws_ec2nodeclasses": "v1",
	} {
		crd, err := os.ReadFile(filepath.Join(shared, "upstream", "scheduling", "karpenter", file+".yaml"))
		check(r.t, err)
		r.Apply(crd)
		group, resource, _ := strings.Cut(file, "_")
		r.Eventually(func() error {
			served, err := r.Client.Discovery().ServerResourcesForGroupVersion(group + "/" + version)
			if err != nil || strings.Contains(served.String(), resource) {
				return err
			}
			return fmt.Errorf("%s are not served yet", resource)
		})
	}
}

func TestNodeTemplatesOnTheAPIServer(t *testing.T) {
	shared := need.Shared(t)
	scenarios(t)("serve admits a pod that would raise a node", whole, 1, func(t *testing.T, r *rig) {
		r.Settle()
		w := r.webhook()
		w.open()
		four := podAsking("nvidia.com/gpu: 4", "")
		eight := podAsking("nvidia.com/gpu: 8", "")
		w.comesTo(denied, four)

		r.installKarpenter(shared)
		r.Apply([]byte(karpenterObjects))
		w.comesTo("admitted", four)
		w.comesTo("NodePool burst (g5.12xlarge): only 4 of the 8", eight)
		if log := w.output.String(); strings.Contains(log, "forbidden") {
			t.Errorf("the shipped access is not enough:\n%s", log)
		}

		dir := t.TempDir()
		pod := filepath.Join(dir, "pod.yaml")
		recorded := filepath.Join(dir, "snapshot.json")
		check(t, os.WriteFile(pod, []byte("---\n"+four), 0o600))
		r.command("gpufleet:readers", "snapshot", "--out", recorded).start().expect(0)
		r.command("gpufleet:readers", "fit", pod, "--live").start().expect(0, "fits on a new node of NodePool burst (g5.12xlarge)")
		text, err := os.ReadFile(recorded)
		check(t, err)
		if strings.Contains(string(text), "hunter2") || !strings.Contains(string(text), "bottlerocket@latest") {
			t.Error("the snapshot must have the image's alias, and no text that is not read")
		}

		// The cluster autoscaler's groups are in no object. The new node only makes serve read again.
		r.Apply([]byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-autoscaler-status, namespace: kube-system}}"))
		r.AddNode(testbed.Node{Name: "plain"})
		w.comesTo("the cluster autoscaler has a group that the input lacks", eight)
	})
}
