package manifest

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const bulkNode = `{"apiVersion": "v1", "kind": "Node",
  "metadata": {"name": "a", "uid": "u", "resourceVersion": "7", "annotations": {"b": "\u00e9\n"},
    "labels": {"zone": "1",
      "nvidia.com/mig.config": "all-disabled"}},
  "spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]},
  "status": {"images": [{"names": ["x"]}], "allocatable": {"nvidia.com/gpu": "8", "cpu": 4}, "nodeInfo": {"osImage": "Talos"}}}`

func jsonItem(text string) input.Document {
	return input.Document{File: "f", Line: 10, Column: 5, Data: []byte(text), JSON: true, Item: true}
}

func TestAnItemReadsTheSameWithAndWithoutATree(t *testing.T) {
	for _, text := range []string{
		bulkNode,
		`{"kind": "Pod", "apiVersion": "v1", "metadata": {"name": "p", "uid": "u", "managedFields": [{"manager": "m"}]},
		  "spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]}, "status": {"phase": "Pending", "startTime": null}}`,
		`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "never submitted"}}`,
		`{"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "spec": {"driver": "gpu.nvidia.com",
		  "devices": [{"name": "d", "capacity": {"memory": {"value": "80Gi"}}}]}}`,
	} {
		var direct, byTree Input
		item := DecodeBulk(jsonItem(text))
		if item == nil {
			t.Fatalf("%s needs a tree", text)
		}
		direct.AddBulk(item)
		tree, _ := values.Parse(jsonItem(text))
		if err := byTree.AddItem(tree); err != nil {
			t.Fatal(err)
		}
		byTree.items.texts = nil
		if diff := cmp.Diff(byTree, direct, cmp.AllowUnexported(Input{}, objects{}, located{}, site.Node{})); diff != "" {
			t.Errorf("%s (-by a tree +direct):\n%s", text, diff)
		}
	}
}

func TestAnUnusualItemIsLeftToATree(t *testing.T) {
	for name, change := range map[string][2]string{
		"another kind":         {`"Node"`, `"Service"`},
		"another group":        {`"v1"`, `"longhorn.io/v1"`},
		"no name":              {`"name": "a",`, ``},
		"a label is a number":  {`"zone": "1"`, `"zone": 1`},
		"a key is given twice": {`"zone": "1"`, `"zone": "1", "zone": "2"`},
		"a wrong type":         {`"key": "k"`, `"key": 1`},
		"an enormous quantity": {`"8"`, `"1e-999999999"`},
	} {
		if DecodeBulk(jsonItem(strings.Replace(bulkNode, change[0], change[1], 1))) != nil {
			t.Errorf("%s: it was decoded without a tree", name)
		}
	}
}
