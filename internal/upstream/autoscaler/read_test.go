package autoscaler

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

func objectsOf(t *testing.T, documents []string) []site.CustomObject {
	t.Helper()
	var objects []site.CustomObject
	for _, text := range documents {
		tree := values.MustParse(text)
		i := slices.IndexFunc(Kinds, func(k *site.CustomKind) bool {
			return k.Kind == tree.Get("kind").Text() && k.Group == domainOf(tree.Get("apiVersion").Text())
		})
		if i < 0 {
			t.Fatalf("no such kind: %s", text)
		}
		objects = append(objects, site.CustomObject{Kind: Kinds[i], Tree: tree})
	}
	return objects
}

// summary writes all that a template says, apart from positions.
func summary(t *site.NodeTemplate) string {
	taints := func(all []corev1.Taint) (texts []string) {
		for _, taint := range all {
			texts = append(texts, taint.ToString())
		}
		return texts
	}
	count := func(f site.Fact[int]) string {
		if !f.Known {
			return "?"
		}
		return fmt.Sprint(f.Value)
	}
	truths := map[site.Truth]string{site.Yes: "yes", site.No: "no", site.Unknown: "?"}
	text := fmt.Sprintf("%s provider=%s labels=%v taints=%v startup=%v complete=%t image=%s plugin=%s autoscaled=%s size=%s..%s", t, t.Provider, t.Labels,
		taints(t.Taints), taints(t.StartupTaints), t.Complete, t.Image, truths[t.HostPlugin], truths[t.Autoscaled], count(t.Min), count(t.Max))
	if b := t.Believed; b != nil {
		text += fmt.Sprintf(" believed=%v%v", b.Labels, taints(b.Taints))
	}
	text += " shapes:"
	for _, s := range t.Shapes {
		text += fmt.Sprintf(" <%s gpus=%s %d×%s", s.InstanceType, truths[s.HasGPUs], s.Hardware.GPUs, s.Hardware.Product.Name)
		for _, name := range slices.Sorted(maps.Keys(s.Expected)) {
			text += fmt.Sprintf(" %s=%s", name, count(site.Fact[int]{Value: int(s.Expected[name].Value), Known: s.Expected[name].Known}))
		}
		text += ">"
	}
	return text + "."
}

func summaries(s site.Scaling) string {
	var lines []string
	for _, t := range s.Templates {
		lines = append(lines, summary(t))
	}
	return strings.Join(lines, "\n")
}

func poolOf(version, ref, requirements string) string {
	return fmt.Sprintf(`{apiVersion: karpenter.sh/%s, kind: NodePool, metadata: {name: p}, spec: {template: {spec: {nodeClassRef: {%s}, requirements: [%s]}}}}`, version, ref, requirements)
}

const (
	ofAWS  = "group: karpenter.k8s.aws, kind: EC2NodeClass, name: c"
	oneP4d = "{key: node.kubernetes.io/instance-type, operator: In, values: [p4d.24xlarge]}"
	// canary stands wherever an object may have a credential.
	canary = "hunter2"
)

func overlayOf(name, spec string) string {
	return "{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: " + name + "}, spec: {" + spec + "}}"
}

// bootstrappedBy returns a MachineDeployment that refers to a config of that kind, and a KubeadmConfigTemplate of the same name.
func bootstrappedBy(kind, spec string) []string {
	return []string{
		"{apiVersion: cluster.x-k8s.io/v1beta1, kind: MachineDeployment, metadata: {name: m}, spec: {template: {spec: {bootstrap: {configRef: {kind: " + kind + ", name: b}}}}}}",
		"{apiVersion: bootstrap.cluster.x-k8s.io/v1beta1, kind: KubeadmConfigTemplate, metadata: {name: b}, spec: {template: {spec: {" + spec + "}}}}",
	}
}

var readings = map[string]struct{ documents, want []string }{
	"a NodePool's requirements narrow the instance types": {
		[]string{poolOf("v1", ofAWS, `{key: karpenter.k8s.aws/instance-gpu-name, operator: In, values: [l4, t4]},
 {key: karpenter.k8s.aws/instance-gpu-count, operator: Gt, values: ["4"]}`)},
		[]string{"complete=false", "shapes: <g4dn.metal gpus=yes 8×Tesla T4 nvidia.com/gpu=8> <g6.48xlarge gpus=yes 8×NVIDIA L4 nvidia.com/gpu=8>."},
	},
	"other categories have no GPUs": {
		[]string{poolOf("v1", ofAWS, "{key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m]}")}, []string{"shapes: < gpus=no 0×>."},
	},
	"Karpenter counts no part of a GPU": {
		[]string{poolOf("v1", ofAWS, "{key: beta.kubernetes.io/instance-type, operator: In, values: [g6f.large]}")}, []string{"<g6f.large gpus=yes 1×>"},
	},
	"v1beta1 names only its class, which takes EKS's image by selecting none": {
		[]string{poolOf("v1beta1", "name: c", oneP4d), "{apiVersion: karpenter.k8s.aws/v1beta1, kind: EC2NodeClass, metadata: {name: c}, spec: {amiFamily: Bottlerocket, role: " + canary + "}}"},
		[]string{"provider=aws ", "complete=true image=bottlerocket plugin=yes"},
	},
	"an image of one's own": {
		[]string{poolOf("v1", ofAWS, oneP4d), "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: c}, spec: {amiFamily: AL2023, amiSelectorTerms: [{name: " + canary + "}]}}"},
		[]string{"complete=false image= plugin=?"},
	},
	"user data that may change Bottlerocket's plugin": {
		[]string{poolOf("v1", ofAWS, oneP4d), `{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: c},
 spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], userData: "[settings.kubelet-device-plugins.nvidia] ` + canary + `"}}`},
		[]string{"complete=false image=bottlerocket plugin=?"},
	},
	"a snapshot without the class leaves the machines unknown": {[]string{poolOf("v1", "", "")}, []string{"provider= ", "shapes: < gpus=? 0× nvidia.com/gpu=?>."}},
	"EKS Auto Mode": {
		[]string{poolOf("v1", "group: eks.amazonaws.com, kind: NodeClass, name: default", "{key: eks.amazonaws.com/instance-family, operator: In, values: [p5e]}")},
		[]string{"eks.amazonaws.com/compute-type:auto", "plugin=yes", "shapes: <p5e.48xlarge gpus=yes 8×NVIDIA H200 nvidia.com/gpu=8>."},
	},
	"Azure": {
		[]string{poolOf("v1", "group: karpenter.azure.com, name: c", "{key: karpenter.azure.com/sku-name, operator: In, values: [Standard_NC48ads_A100_v4]}")},
		[]string{"<Standard_NC48ads_A100_v4 gpus=yes 2×NVIDIA A100 80GB PCIe nvidia.com/gpu=2>."},
	},
	"placeholders": {
		[]string{`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: "${NAME}"}, spec: {limits: {cpu: "${CPU}"}, template: {metadata: {labels: {a: "{{ a }}"}},
 spec: {nodeClassRef: {` + ofAWS + `}, taints: [{key: team, value: $TEAM, effect: NoSchedule}], requirements: [` + oneP4d + `, {key: karpenter.k8s.aws/instance-size, operator: In, values: ["${SIZE}"]}]}}}}`},
		[]string{"labels=map[] taints=[]", "<p4d.24xlarge "},
	},
	"a placeholder for the instance type does not allow them all": {
		[]string{poolOf("v1", ofAWS, "{key: node.kubernetes.io/instance-type, operator: In, values: [__TYPE__]}")}, []string{"shapes: < gpus=? 0× nvidia.com/gpu=?>."},
	},
	"the heaviest overlay wins, and one that conflicts is dropped": {
		[]string{
			poolOf("v1", ofAWS, oneP4d), overlayOf("a", "weight: 1, capacity: {nvidia.com/gpu: 16, x.org/a: 1}"), overlayOf("c", "weight: 2, capacity: {nvidia.com/gpu: 0}"),
			overlayOf("b", "weight: 2, capacity: {nvidia.com/gpu: 3, x.org/b: 1}"), overlayOf("d", "requirements: [{key: team, operator: Exists}], capacity: {x.org/d: 1}"),
			overlayOf("e", "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}], capacity: {x.org/e: 1}"),
		},
		[]string{"nvidia.com/gpu=0 x.org/a=1 x.org/e=?>"},
	},
	"eksctl tells the autoscaler of a self-managed group only by tags": {
		[]string{`{apiVersion: eksctl.io/v1alpha5, kind: ClusterConfig, metadata: {name: c}, nodeGroups: [{name: g, instanceType: p5.4xlarge, minSize: 0, maxSize: 2,
 labels: {a: b}, taints: {t: "v:NoSchedule", startup-taint.cluster-autoscaler.kubernetes.io/x: ":NoSchedule"}, preBootstrapCommands: [echo ` + canary + `],
 tags: {secret: ` + canary + `, k8s.io/cluster-autoscaler/node-template/label/c: d, k8s.io/cluster-autoscaler/node-template/taint/t: v,
  k8s.io/cluster-autoscaler/node-template/resources/nvidia.com/gpu: "7"}}]}`},
		[]string{"taints=[t=v:NoSchedule] startup=[startup-taint.cluster-autoscaler.kubernetes.io/x:NoSchedule] complete=true image=al2023",
			"autoscaled=yes size=0..2 believed=map[c:d][]", "1×NVIDIA H100 80GB HBM3 nvidia.com/gpu=7>"},
	},
	"and of a managed one by itself": {
		[]string{`{apiVersion: eksctl.io/v1alpha5, kind: ClusterConfig, metadata: {name: c}, managedNodeGroups: [{name: g, instanceTypes: [g5.xlarge, m5.large], desiredCapacity: 0,
 taints: [{key: t, effect: NoSchedule}]}]}`},
		[]string{"autoscaled=? size=0..1", "eks.amazonaws.com/nodegroup:g][t:NoSchedule] shapes: <g5.xlarge gpus=yes", "<m5.large gpus=no"},
	},
	"Cluster API's annotations describe a machine": {
		[]string{`{apiVersion: cluster.x-k8s.io/v1beta1, kind: MachineDeployment, metadata: {name: m, annotations: {note: ` + canary + `,
 cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0", cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "5",
 capacity.cluster-autoscaler.kubernetes.io/gpu-type: nvidia.com/gpu, capacity.cluster-autoscaler.kubernetes.io/gpu-count: "2",
 capacity.cluster-autoscaler.kubernetes.io/labels: "a=b,c=d", capacity.cluster-autoscaler.kubernetes.io/taints: "t=v:NoSchedule"}},
 spec: {template: {metadata: {labels: {own: x, node.cluster.x-k8s.io/y: z}}}}}`},
		[]string{"labels=map[node.cluster.x-k8s.io/y:z] taints=[]", "complete=false", "size=0..5 believed=map[a:b c:d node.cluster.x-k8s.io/y:z][t=v:NoSchedule]", "< gpus=yes 2× nvidia.com/gpu=2>"},
	},
	"a kubeadm config has labels and taints, of which the autoscaler is not told": {
		bootstrappedBy("KubeadmConfigTemplate", `users: [{passwd: `+canary+`}], preKubeadmCommands: [echo `+canary+`],
 joinConfiguration: {nodeRegistration: {kubeletExtraArgs: {node-labels: "a=b, c=d", token: `+canary+`}, taints: [{key: t, effect: NoSchedule}]}}`),
		[]string{"labels=map[a:b c:d] taints=[t:NoSchedule] startup=[] complete=true", "believed=map[][]"},
	},
	"v1beta2 lists the kubelet's flags, whose taints replace kubeadm's": {
		bootstrappedBy("KubeadmConfigTemplate", `joinConfiguration: {nodeRegistration: {taints: [{key: t, effect: NoSchedule}], kubeletExtraArgs: [{name: node-labels, value: a=b},
 {name: node-labels, value: c=d}, {name: token, value: `+canary+`}, {name: register-with-taints, value: "u=v:NoExecute"}]}}`),
		[]string{"labels=map[a:b c:d] taints=[u=v:NoExecute] startup=[] complete=true"},
	},
	"its commands may do more":   {bootstrappedBy("KubeadmConfigTemplate", "postKubeadmCommands: [kubectl label "+canary+"]"), []string{"complete=false"}},
	"so may a Secret's file":     {bootstrappedBy("KubeadmConfigTemplate", "files: [{contentFrom: {secret: {name: "+canary+"}}}]"), []string{"complete=false"}},
	"and a placeholder":          {bootstrappedBy("KubeadmConfigTemplate", `joinConfiguration: {nodeRegistration: {kubeletExtraArgs: {node-labels: "${LABELS}"}}}`), []string{"complete=false"}},
	"and another kind of config": {bootstrappedBy("TalosConfigTemplate", ""), []string{"complete=false"}},
	"its infrastructure has the instance type": {
		[]string{
			"{apiVersion: cluster.x-k8s.io/v1beta1, kind: MachinePool, metadata: {name: m}, spec: {template: {spec: {infrastructureRef: {kind: AzureMachinePool, name: i}}}}}",
			"{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: AzureMachinePool, metadata: {name: i}, spec: {template: {vmSize: Standard_NC4as_T4_v3, sshPublicKey: " + canary + "}}}",
		},
		[]string{"autoscaled=?", "1×Tesla T4"},
	},
	"a MachineAutoscaler bounds its MachineSet": {
		[]string{
			`{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, metadata: {name: m, annotations: {machine.openshift.io/GPU: "1"}},
 spec: {template: {spec: {metadata: {labels: {a: b}}, providerSpec: {value: {machineType: n1-standard-4, userData: ` + canary + `}}}}}}`,
			"{apiVersion: autoscaling.openshift.io/v1beta1, kind: MachineAutoscaler, metadata: {name: x}, spec: {minReplicas: 0, maxReplicas: 4, scaleTargetRef: {name: m}}}",
		},
		[]string{"labels=map[a:b]", "autoscaled=yes size=0..4", "<n1-standard-4 gpus=yes 1× nvidia.com/gpu=1>"},
	},
}

func TestObjectsBecomeTemplates(t *testing.T) {
	for name, c := range readings {
		got := summaries(Read(objectsOf(t, c.documents), nil, &site.Site{}))
		for _, want := range c.want {
			if !strings.Contains(got, want) {
				t.Errorf("%s: no %q in\n%s", name, want, got)
			}
		}
	}
}

func TestARecordGivesTheSameTemplatesAndNoFreeText(t *testing.T) {
	for name, c := range readings {
		objects := objectsOf(t, c.documents)
		want := summaries(Read(objects, nil, &site.Site{}))
		for i, o := range objects {
			objects[i].Tree = o.Tree.Pick("metadata.name")
			if kept := o.Kind.Record(o.Tree); kept != nil {
				objects[i].Tree = values.Merge(objects[i].Tree, kept)
			}
			if text := string(objects[i].Tree.YAML()); strings.Contains(text, canary) {
				t.Errorf("%s: the record has free text:\n%s", name, text)
			}
		}
		if got := summaries(Read(objects, nil, &site.Site{})); got != want {
			t.Errorf("%s: the record gives\n%s\nand the objects\n%s", name, got, want)
		}
	}
}

func TestPoolFilesBecomeTemplates(t *testing.T) {
	for _, c := range []struct {
		flag, content string
		want          []string
	}{
		{"aks-gpu-pools", `[{"name": "a", "vmSize": "Standard_NC24ads_A100_v4", "enableAutoScaling": true, "minCount": 0, "maxCount": 3, "nodeTaints": ["sku=gpu:NoSchedule"],
 "tags": {"owner": "` + canary + `", "k8s.io_cluster-autoscaler_node-template_resources_nvidia.com_gpu.shared": "4"}}]`,
			[]string{"kubernetes.azure.com/accelerator:nvidia", "taints=[sku=gpu:NoSchedule]", "autoscaled=yes size=0..3", "nvidia.com/gpu=1 nvidia.com/gpu.shared=4>"}},
		{"gke-gpu-pools", `[{"name": "g", "locations": ["a", "b"], "autoscaling": {"enabled": true, "maxNodeCount": 2}, "config": {"machineType": "a2-highgpu-2g",
 "accelerators": [{"acceleratorCount": "2", "acceleratorType": "nvidia-tesla-a100", "gpuPartitionSize": "2g.10gb",
  "gpuSharingConfig": {"gpuSharingStrategy": "TIME_SHARING", "maxSharedClientsPerGpu": "2"}}]}}]`,
			[]string{"gke-gpu-sharing-strategy:time-sharing", "plugin=yes autoscaled=yes size=0..4", "2×NVIDIA A100-SXM4-40GB nvidia.com/gpu=12>"}},
		{"eks-gpu-pools", `{"nodegroup": {"nodegroupName": "e", "amiType": "BOTTLEROCKET_x86_64_NVIDIA", "instanceTypes": ["g6e.12xlarge"],
 "scalingConfig": {"minSize": 0, "maxSize": 1}, "taints": [{"key": "t", "effect": "NO_EXECUTE"}]}}`,
			[]string{"node group e provider=aws-managed", "taints=[t:NoExecute]", "image=bottlerocket plugin=yes", "4×NVIDIA L40S"}},
	} {
		path := filepath.Join(t.TempDir(), "pools.json")
		if err := os.WriteFile(path, []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		m, err := cloud.Files{c.flag: path}.Read(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		scaling := Read(nil, m, &site.Site{})
		for _, want := range c.want {
			if got := summaries(scaling); !strings.Contains(got, want) {
				t.Errorf("%s: no %q in\n%s", c.flag, want, got)
			}
		}
		if pos := scaling.Templates[0].Pos; pos.File != path || pos.Line != 1 || strings.Contains(fmt.Sprint(m), canary) {
			t.Errorf("%s: the template is at %s, and the measurements are %v", c.flag, pos, m)
		}
	}
}

func TestASnapshotMayHaveOnlyThePoolsNamesAndSizes(t *testing.T) {
	data := snapshot.Data{cloud.KeyPools: snapshot.Text("p=Installed"), cloud.KeyPoolSizes: snapshot.Text("p=14")}
	template := Read(nil, snapshot.K8s(snapshot.Subtype{Name: "gke-gpu-pools", Data: data}), &site.Site{}).Templates[0]
	if _, has := Label(template, template.Shapes[0], "team"); has != site.Unknown || template.Believed != nil || template.Shapes[0].MostDevices != 14 {
		t.Errorf("its labels must be unknown, and its size kept: %s", summary(template))
	}
}

func TestWhenTemplatesMayBeMissing(t *testing.T) {
	node := func(pool string) *site.Node {
		n := &site.Node{Node: &corev1.Node{}}
		n.Name = "n"
		n.Labels = map[string]string{LabelNodePool: pool}
		return n
	}
	for name, c := range map[string]struct {
		nodePool            string
		listed, found, want bool
	}{
		"a named file has the node's NodePool": {nodePool: "p"},
		"a node is of another":                 {nodePool: "q", want: true},
		"but a dump lists them":                {nodePool: "q", listed: true},
		"the file was found in a directory":    {nodePool: "p", found: true, want: true},
	} {
		objects := objectsOf(t, []string{poolOf("v1", ofAWS, oneP4d)})
		objects[0].FromDirectory = c.found
		s := &site.Site{Nodes: []*site.Node{node(c.nodePool)}, Cluster: site.Cluster{Kinds: map[string]bool{NodePool.Name(): c.listed}}}
		if got := Read(objects, nil, s).Unlisted; (len(got) > 0) != c.want {
			t.Errorf("%s: unlisted are %v", name, got)
		}
	}
}
