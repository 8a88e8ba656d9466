package fit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
)

func nodePoolOf(name, labels, requirements, more string) string {
	return fmt.Sprintf(`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: %s}, spec: {template: {metadata: {labels: {%s}},
  spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: class}, requirements: [%s]}}, %s}}`, name, labels, requirements, more)
}

func family(names string) string {
	return "{key: karpenter.k8s.aws/instance-family, operator: In, values: [" + names + "]}"
}

func nodeClass(spec string) string {
	return "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: class}, spec: {" + spec + "}}"
}

func overlay(requirements, capacity string) string {
	return "{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: o}, spec: {requirements: [" + requirements + "], capacity: {" + capacity + "}}}"
}

func machineSet(annotations, replicas string) string {
	return `{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, metadata: {name: gpu, annotations: {` + annotations + `}},
  spec: {replicas: ` + replicas + `, template: {spec: {providerSpec: {value: {instanceType: g5.2xlarge}}}}}}`
}

// outcomeOf sums a verdict up in one line.
func outcomeOf(v fit.Verdict) string {
	switch {
	case !v.Fits:
		return "never: " + v.Explain()
	case v.Unproven:
		return "unproven: " + strings.Join(v.Warnings, "; ")
	case len(v.Unknown) > 0:
		return fmt.Sprint("maybe: ", v.Templates, v.Unknown)
	}
	return fmt.Sprint("fits: ", v.Templates)
}

func TestNodesThatDoNotExistYet(t *testing.T) {
	const (
		oneGPU   = "nvidia.com/gpu: 1"
		small    = "nvidia.com/mig-1g.5gb: 1"
		migLabel = "nvidia.com/mig.config: all-1g.5gb"
		sizeUpTo = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "
		operator = `{apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {driver: {enabled: false}, devicePlugin: {enabled: true},
  mig: {strategy: mixed}, migManager: {enabled: true}}}`
		otherDaemonSet = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: logs}, spec: {template: {spec: {containers: [{name: c, image: logs}]}}}}"
		eksctl         = `{apiVersion: eksctl.io/v1alpha5, kind: ClusterConfig, metadata: {name: c},
  nodeGroups: [{name: gpu, instanceType: g6.2xlarge, minSize: 0, maxSize: 3, labels: {work: render}}]}`
	)
	al2023 := nodeClass("amiSelectorTerms: [{alias: al2023@latest}]")
	bottlerocket := nodeClass("amiSelectorTerms: [{alias: bottlerocket@latest}]")
	g5 := nodePoolOf("gpu", "team: a", family("g5"), "")
	partitioned := nodePoolOf("gpu", migLabel, family("p4d"), "")
	forOthers := overlay("{key: karpenter.sh/nodepool, operator: In, values: [other]}", "nvidia.com/mig-1g.5gb: 56")
	ofKarpenter := advertising("k", "labels: {karpenter.sh/nodepool: general}", "", "")
	underAutoscaler := advertising("c", "", "taints: [{key: DeletionCandidateOfClusterAutoscaler, effect: PreferNoSchedule}]", "")
	selects := func(labels string) string { return asks(oneGPU) + "\nnodeSelector: {" + labels + "}" }
	for _, c := range []struct {
		name       string
		objects    []string
		spec       string
		kind, want string
	}{
		{"the smallest size that suits", []string{g5, al2023, operator}, asks("nvidia.com/gpu: 2"), "fits", "NodePool gpu (g5.12xlarge)"},
		{"no size is large enough", []string{g5, al2023, operator}, asks("nvidia.com/gpu: 9"), "never", "(at best g5.48xlarge): only 8 of the 9"},
		{"a node reserves some CPU", []string{g5}, asks(oneGPU + ", cpu: 4"), "maybe", "g5.2xlarge"},
		{"more CPU than any size has", []string{g5}, asks(oneGPU + ", cpu: 192"), "never", "too little cpu"},
		{"limits rule a size out", []string{nodePoolOf("gpu", "", family("g5"), "limits: {cpu: 100}")}, asks("nvidia.com/gpu: 8"), "never", "within its limits at best g5.24xlarge"},
		{"limits rule all out", []string{nodePoolOf("gpu", "", family("p5"), "limits: {nvidia.com/gpu: 0}")}, asks(oneGPU), "never", "over the NodePool's limits"},
		{"a limit of no nodes", []string{nodePoolOf("gpu", "", family("g5"), "limits: {nodes: 0}")}, asks(oneGPU), "never", "a maximum of 0"},
		{"a NodePool at that limit may yet replace a node", []string{nodePoolOf("general", "", family("g5"), "limits: {nodes: 1}"), ofKarpenter}, asks(oneGPU), "maybe", "NodePool general"},
		{"a selector narrows the sizes", []string{g5}, asks("nvidia.com/gpu: 2") + "\nnodeSelector: {karpenter.k8s.aws/instance-size: xlarge}", "never", "only 1 of the 2"},
		{"a label of the template", []string{g5, al2023, operator}, selects("team: a, topology.kubernetes.io/zone: z"), "fits", "NodePool gpu"},
		{"another value of it", []string{g5}, selects("team: b"), "never", "a value of team"},
		{"a label of feature discovery", []string{g5, al2023, operator}, selects("nvidia.com/gpu.product: NVIDIA-A10G"), "never", "neither the NodePool's labels"},
		{"a label that a requirement allows", []string{nodePoolOf("gpu", "", family("g5")+", {key: tier, operator: Exists}", "")}, selects("tier: x"), "maybe", "NodePool gpu"},
		{"a placeholder is no value", []string{nodePoolOf("gpu", `team: "${TEAM}"`, family(`"${FAMILY}"`), "")}, selects("team: b"), "maybe", "NodePool gpu"},
		{"a type that is not known", []string{nodePoolOf("gpu", "", family("g9"), "")}, asks("nvidia.com/gpu: 12"), "maybe", "NodePool gpu"},
		{"only such a type would do", []string{nodePoolOf("gpu", "", "", "")}, asks("nvidia.com/gpu: 32"), "unproven", "an instance type that gpufleet does not know"},

		{"nothing advertises the GPUs", []string{g5, al2023, otherDaemonSet}, asks(oneGPU), "never", "no nvidia.com/gpu"},
		{"Bottlerocket does", []string{g5, bottlerocket, otherDaemonSet}, asks(oneGPU), "fits", "NodePool gpu"},
		{"the image is not known", []string{g5, otherDaemonSet}, asks(oneGPU), "maybe", "what GPUs"},
		{"an overlay declares the MIG devices", []string{partitioned, al2023, operator, overlay("", "nvidia.com/mig-1g.5gb: 56")}, asks(small), "fits", "p4d.24xlarge"},
		{"none does", []string{partitioned, al2023, operator, forOthers}, asks(small), "never", "no NodeOverlay declares it"},
		{"the overlays are not listed", []string{partitioned, al2023, operator}, asks(small), "maybe", "add the NodeOverlays"},
		{"an overlay does not make the devices", []string{g5, al2023, operator, overlay("", "nvidia.com/mig-1g.5gb: 7")}, asks(small), "never", "no nvidia.com/mig-1g.5gb"},
		{"a partitioned node has no whole GPU", []string{partitioned, al2023, operator}, asks(oneGPU), "never", "no nvidia.com/gpu"},
		{"user data may label the node", []string{nodePoolOf("gpu", "", family("p4d"), ""), operator,
			nodeClass("amiSelectorTerms: [{alias: al2023@latest}], userData: --node-labels=x")}, asks(small), "maybe", "NodePool gpu"},
		{"a profile that the model lacks", []string{partitioned}, asks("nvidia.com/mig-1g.18gb: 1"), "never", "no nvidia.com/mig-1g.18gb"},

		{"the NodePools are not listed", []string{ofKarpenter}, asks(oneGPU), "unproven", "kubectl get nodepools"},
		{"and the name is a typo", []string{ofKarpenter}, asks("nvidia.com/gpus: 1"), "never", "no nvidia.com/gpus"},
		{"or of a profile that no GPU has", []string{ofKarpenter}, asks("nvidia.com/mig-9g.1gb: 1"), "never", "no nvidia.com/mig-9g.1gb"},
		{"or of one that some GPU has", []string{ofKarpenter}, asks(small), "unproven", "Karpenter"},
		{"the groups are not listed", []string{underAutoscaler}, asks(oneGPU), "unproven", "the cluster autoscaler has a group"},
		{"they are", []string{underAutoscaler, eksctl}, asks("nvidia.com/gpu: 2"), "never", "node group gpu (g6.2xlarge): only 1 of the 2"},
		{"a label that only the node has", []string{eksctl}, selects("work: render"), "maybe", "not told of the label work"},
		{"a label that it lacks", []string{eksctl}, selects("other: x"), "never", "node group gpu: node selector"},
		{"a MachineSet at zero", []string{machineSet(sizeUpTo+`"2"`, "0"), operator}, asks(oneGPU), "fits", "MachineSet gpu"},
		{"that nothing scales", []string{machineSet("", "0"), operator}, asks(oneGPU), "never", "is not autoscaled"},
		{"at its maximum", []string{machineSet(sizeUpTo+`"1"`, "1"), advertising("m", "annotations: {machine.openshift.io/machine: ns/gpu-x7k2p}", "", "")},
			asks(oneGPU), "never", "is at its maximum of 1 node"},
	} {
		t.Run(c.name, func(t *testing.T) {
			objects := slices.Concat([]string{advertising("system", "", "", "")}, c.objects)
			got := outcomeOf(fit.New(predict(t, list(objects...))).Evaluate("ml", podSpec(t, c.spec)))
			if !strings.HasPrefix(got, c.kind+": ") || !strings.Contains(got, c.want) {
				t.Errorf("%s\nwant %s, with %q", got, c.kind, c.want)
			}
		})
	}
}

func TestARolloutCountsOnNoUnpredictedGPUs(t *testing.T) {
	for _, object := range []string{nodePoolOf("gpu", "", family("g5"), ""), advertising("k", "labels: {karpenter.sh/nodepool: general}", "", "")} {
		cluster := fit.New(predict(t, list(advertising("system", "", "", ""), object)))
		spec := podSpec(t, asks("nvidia.com/gpu: 1"))
		if !cluster.Evaluate("ml", spec).Fits || cluster.WithoutUnsureGPUs().Evaluate("ml", spec).Fits {
			t.Errorf("a pod must fit only by the autoscaler, with %s", object)
		}
	}
}
