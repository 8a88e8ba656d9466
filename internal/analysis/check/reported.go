package check

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/chain"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// reportedRules pass on what the cluster itself says is wrong.
var reportedRules = []Rule{{
	ID: "operator-failing", Severity: diag.Warning,
	Why:   "When the operator cannot reconcile its ClusterPolicy, it leaves the reason in a condition, and deploys nothing past that point. A HelmRelease or an Argo CD Application says likewise why a chart was not installed or upgraded.",
	Fix:   "fix what the message names; the operator's log has more",
	check: allOf(operatorFailing, installFailed),
}, {
	ID: "crd-stale", Severity: diag.Warning,
	Why:   "Helm does not upgrade CRDs. The API server drops or refuses the fields that an old one lacks, and the operator can then report ready without doing what they ask.",
	Fix:   applyCRDs,
	check: crdStale,
}, {
	ID: "component-failing", Severity: diag.Warning,
	Why:   "A node advertises its GPUs without the DCGM exporter, the DRA driver's controller or the operands for virtual machines, so only their pods' statuses show that metrics, ComputeDomains or passthrough are down.",
	Fix:   "run the kubectl command of the finding",
	check: componentFailing,
}, {
	ID: "container-start-fails", Severity: diag.Warning,
	Why:   "A node can advertise its GPUs and still fail to start the containers that get them, as after a driver upgrade without a reboot. Only those pods' statuses show it.",
	Fix:   "run the kubectl command of the finding",
	check: containerStartFails,
}, {
	ID: "instance-lacks-gpus", Severity: diag.Warning,
	Why:   "A cloud's instance type has a fixed number of GPUs. A node that counts fewer has a GPU that failed, or that its kernel or driver does not see.",
	Fix:   "compare nvidia-smi with lspci on the node, and look for NVRM in its kernel log",
	check: allOf(eachObserved(instanceLacksGPUs), unhealthyGPUs),
}, {
	ID: "cloud-pool-differs", Severity: diag.Warning,
	Why:   "GKE gives every node of a pool the GPUs, partitions and sharing that the pool lists. If they differ, the list is old or of another cluster, or a node has lost a GPU.",
	Fix:   "list the node pools again; if they still differ, run nvidia-smi on these nodes",
	check: cloudPoolDiffers,
}}

const applyCRDs = "apply the CRDs of the chart's version with kubectl apply --server-side, and then install the release again"

// schemaMismatch matches what the API server, Helm and Argo CD say of one of NVIDIA's objects that does not suit its CRD.
var schemaMismatch = regexp.MustCompile(`(?s)(ClusterPolicy|NVIDIADriver|GPUCluster|ComputeDomain).*(unknown field|Required value|not declared in schema)|no matches for kind "(ClusterPolicy|NVIDIADriver|GPUCluster)"`)

func installFailed(s *Subject, report Reporter) {
	for _, f := range s.Site.FailedInstalls {
		fix := "fix what the message names, and have the controller try again"
		if schemaMismatch.MatchString(f.Message) {
			fix = "the chart and the cluster's CRD disagree: use a released chart, " + applyCRDs
		}
		report.At(f.Pos).Fixf("%s", fix).Warnf("%s cannot install or upgrade %s: %s", f.Object, f.Chart, chain.Excerpt(f.Message))
	}
}

// crdStale leaves out a proposed upgrade, which may bring its CRDs, and which the rule chart-upgrade covers.
func crdStale(s *Subject, report Reporter) {
	op := s.Site.Operator
	schema := s.Site.Cluster.PolicySchema
	if op == nil || schema == nil || s.Observed == nil || s.Observed.Site.Operator == nil || differ(op.Version, s.Observed.Site.Operator.Version) {
		return
	}
	given := op.Policy
	if op.Release != nil {
		given = op.Release.Values
	}
	release, _ := nvidia.For(site.OperatorChart, op.Version.Value)
	var dropped []string
	var visit func(path []string, given, schema *values.Value)
	visit = func(path []string, given, schema *values.Value) {
		if schema.Get("properties") == nil || schema.Get("x-kubernetes-preserve-unknown-fields") != nil {
			return
		}
		for _, f := range given.Fields() {
			below := append(slices.Clip(path), f.Key)
			if known := schema.Get("properties", f.Key); known != nil {
				visit(below, f.Value, known)
			} else if f.Value.IsSet() && slices.Contains(release.PolicyKeys().Named(path), f.Key) {
				dropped = append(dropped, strings.Join(below, "."))
				report = report.Citing(diag.Notef(f.Pos, "%s is set", strings.Join(below, ".")))
			}
		}
	}
	visit(nil, given, schema)
	if len(dropped) > 0 {
		report.Citing(diag.Notef(schema.Pos(), "the schema of the cluster's CRD")).
			Warnf("the cluster's ClusterPolicy CRD lacks %s, which the operator therefore never sees", diag.List(dropped))
	}
}

// componentFailing leaves out a node that is changing or has a broken link, since these pods then fail for that reason.
func componentFailing(s *Subject, report Reporter) {
	if s.Observed == nil {
		return
	}
	o := observe(s)
	for _, f := range chain.AuxiliaryFailures(s.Observed.Site) {
		if n := s.Observed.Node(f.Node); n != nil {
			node := o.node(f.Node)
			if !atRest(node) || changing(n) || diagnose(o, n, node).explains {
				continue
			}
		}
		cited := report.Citing(f.Evidence).Fixf("%s", f.Fix)
		if f.Node != "" {
			cited = cited.OnNodes(f.Node)
		}
		cited.Warnf("the %s fails: %s", f.Link, f.What)
	}
}

// unhealthyGPUs covers a platform's plugin, whose devices are not predicted, so that the rule drift cannot compare them.
func unhealthyGPUs(s *Subject, report Reporter) {
	if s.Observed == nil {
		return
	}
	unhealthy := s.Observed.Unhealthy()
	for _, node := range s.Observed.Site.Nodes {
		loss, found := unhealthy[node.Name]
		if !found || !atRest(node) || s.losses[node.Name].Evidence.Message != "" {
			continue
		}
		if n := s.Observed.Node(node.Name); n.Advertiser == site.External && !n.Predicted {
			report.OnNodes(node.Name).At(loss.Evidence.Pos).Fixf("read the device plugin's log on the node, and look for Xid in its kernel log").
				Warnf("a node has a GPU that is unhealthy or gone: %s", loss.Evidence.Message)
		}
	}
}

func cloudPoolDiffers(s *Subject, report Reporter) {
	if s.Observed == nil || s.Measured == nil {
		return
	}
	listed := cloud.GKEPoolSizes(s.Measured.Measurements)
	for _, node := range s.Observed.Site.Nodes {
		n := s.Observed.Node(node.Name)
		if n == nil || !atRest(node) || s.losses[node.Name].Evidence.Message != "" {
			continue
		}
		gpus := n.Hardware.GPUs
		pool, size := cloud.GKENodeSize(node.Labels, gpus)
		lacksGPUs := gpus < cloud.GPUsOf(node.Labels[corev1.LabelInstanceTypeStable]) // The rule instance-lacks-gpus reports that.
		if size > 0 && listed[pool] > 0 && size != listed[pool] && !lacksGPUs {
			report.OnNodes(node.Name).At(node.Pos).
				Warnf("GKE lists node pool %s with up to %d devices on a node, and its nodes have %s as %s", pool, listed[pool], diag.Count(gpus, "GPU"), n.Hardware.Platform)
		}
	}
}

func operatorFailing(s *Subject, report Reporter) {
	if s.Observed == nil || s.Observed.Site.Operator == nil {
		return
	}
	if failure := s.Observed.Site.Operator.Failure; failure.Message != "" {
		report.At(failure.Pos).Warnf("the operator cannot reconcile its ClusterPolicy: %s", chain.Excerpt(failure.Message))
	}
}

func containerStartFails(s *Subject, report Reporter) {
	if s.Observed == nil {
		return
	}
	for _, r := range chain.Refusals(s.Observed.Site) {
		report.OnNodes(r.Node).Citing(r.Evidence).Fixf("%s; run %s", r.Fix, r.Command).
			Warnf("GPU containers do not start, probably because %s", r.Cause)
	}
}

func instanceLacksGPUs(o observation, n *allocation.Node, _ bool, report Reporter) {
	instanceType := cmp.Or(n.Seen.Labels[corev1.LabelInstanceTypeStable], n.Seen.Labels[corev1.LabelInstanceType])
	has := n.Hardware.GPUs
	if has == 0 && len(n.Advertised.Plugin) == 1 && n.Plugin() != nil && !n.Plugin().SomeGPUs {
		has = n.Advertised.Plugin[gpu.Resource] // MIG devices and replicas only add to this count.
	}
	// The rule gpu-lost reports the nodes of a pool.
	report = report.OnNodes(slices.DeleteFunc(slices.Clone(report.nodes), func(name string) bool { return o.losses[name].Evidence.Message != "" })...)
	if want := cloud.GPUsOf(instanceType); has > 0 && has < want && len(report.nodes) > 0 {
		report.Warnf("the instance type %s has %d GPUs, and the node shows %d", instanceType, want, has)
	}
}
