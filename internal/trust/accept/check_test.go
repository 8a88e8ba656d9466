package accept

import (
	"maps"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

func subjectOf(gpu string, objects ...string) Subject {
	c := fleetOf(gpu)
	in := must(c.Compile(fleet.Keep{}).Input())
	in.Append(dumpOf(objects...))
	observed, proposed := in.Sites("lab")
	return Subject{Fleet: c, Observed: allocation.Predict(observed), Proposed: allocation.Predict(proposed), Plan: &plan.Plan{}}
}

func expectCheck(t *testing.T, checks []evidence.Check, name, want string) {
	t.Helper()
	got := "absent"
	for _, c := range checks {
		if c.Name == name {
			got = said(c.Observation)
		}
	}
	if !strings.HasPrefix(got, want) {
		t.Errorf("%s is %q, want %q", name, got, want)
	}
}

func TestChecksAgainstTheFleet(t *testing.T) {
	const (
		operator = "components: {gpu-operator: {version: v26.7.0, values: {driver: {version: '580'}, dcgm: {enabled: yes}}}}, " + plainPool
		dra      = "components: {gpu-operator: {}, nvidia-dra-driver-gpu: {values: {featureGates: {MPSSupport: true}}}}, " +
			"pools: {p: {nodes: [a], model: l40, gpus: 2, advertiser: dra}}"
		plugin = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: dra-driver-nvidia-gpu-kubelet-plugin}, spec: {template: {spec: {containers: [
			{name: gpus, image: dra-driver-nvidia-gpu, env: [{name: NVIDIA_DRIVER_ROOT, value: /}]}]}}}}`
	)
	labelled := func(chart string) string {
		return strings.Replace(policy(""), "name: cluster-policy", "name: cluster-policy, labels: {helm.sh/chart: "+chart+"}", 1)
	}
	class := func(name, spec string) string {
		return "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: " + name + "}, spec: {" + spec + "}}"
	}
	selectors := "selectors: " + string(must(fleetOf(dra).Compile(fleet.Keep{}).Objects[0].At("spec.selectors").MarshalJSON()))
	for _, c := range []struct{ gpu, object, check, want string }{
		{operator, labelled("gpu-operator-26.7.0_1a2b"), "charts", "passed"},
		{operator, labelled("gpu-operator-v26.7.1"), "charts", "failed gpu-operator is at v26.7.1"},
		{operator, strings.Replace(policy(""), "gpu-operator", "other", 1), "charts", "failed gpu-operator is in the namespace other"},
		{operator, policy(""), "charts", "not-tested"},
		{dra, policy(""), "charts", "failed dra-driver-nvidia-gpu is not installed"},
		{operator, policy("driver: {enabled: true, version: 580}, dcgm: {enabled: true}"), "values", "passed"},
		{operator, policy("driver: {enabled: false, version: '595'}"), "values", "failed installed with other values than the fleet's: driver.enabled, driver.version"},
		{dra, plugin, "values", "failed installed with other values than the fleet's: featureGates.MPSSupport, nvidiaDriverRoot"},
		{dra, class("l40", selectors+", extendedResourceName: nvidia.com/l40"), "device-classes", "passed"},
		{dra, class("l40", selectors), "device-classes", `failed DeviceClass l40 has the extendedResourceName ""`},
		{dra, class("l40", ""), "device-classes", "failed DeviceClass l40 has other selectors"},
		{dra, class("gpu.nvidia.com", "extendedResourceName: nvidia.com/gpu"), "device-classes", "failed DeviceClass gpu.nvidia.com still claims nvidia.com/gpu; there is no DeviceClass l40"},
		{operator, policy(""), "nodes", "passed"},
		{strings.Replace(operator, "gpus: 2", "gpus: 4, rollout: replace", 1), policy(""), "nodes", "failed the labels, taints or devices of 1 node"},
	} {
		expectCheck(t, subjectOf(c.gpu, node("a", "amd64", ""), c.object).Checks(), c.check, c.want)
	}

	s := subjectOf(operator, node("a", "amd64", ""))
	s.Findings = diag.Findings{{Rule: "drift", Severity: diag.Warning}, {Rule: "node-stuck", Severity: diag.Error, Message: "on a"}}
	expectCheck(t, s.Checks(), "findings", "failed check reports 1 error: node-stuck")
}

func TestChecksAgainstABaseline(t *testing.T) {
	cluster, operator := Object{KindNamespace, "kube-system"}, Object{KindNamespace, "gpu-operator"}
	clusterPolicy, runtimeClass := Object{site.KindClusterPolicy, "cluster-policy"}, Object{KindRuntimeClass, "nvidia"}
	then := State{
		Site:       siteOf(policy(""), pod("waits", "", "Pending", 1), pod("runs", "a", "Running", 1)),
		Identities: Identities{cluster: "1", operator: "2", clusterPolicy: "3", runtimeClass: "4"},
	}
	for object, check := range map[Object]string{cluster: "same-cluster", operator: "same-namespaces", clusterPolicy: "same-cluster-policy", runtimeClass: "same-runtime-classes"} {
		other := State{then.Site, maps.Clone(then.Identities)}
		other.Identities[Object{KindRuntimeClass, "added"}] = "5"
		expectCheck(t, other.CompareWith(then), check, "passed")
		other.Identities[object] = "9"
		expectCheck(t, other.CompareWith(then), check, "failed "+object.Kind+" "+object.Name+" has the UID 9")
		delete(other.Identities, object)
		expectCheck(t, other.CompareWith(then), check, "failed "+object.Kind+" "+object.Name+" is gone")
	}
	expectCheck(t, then.CompareWith(then), "no-new-pending-pods", "passed")
	expectCheck(t, State{Site: siteOf(pod("waits", "", "Pending", 1), pod("runs", "", "Pending", 1))}.CompareWith(then), "no-new-pending-pods", "failed 1 pod")

	for _, check := range then.CompareWith(State{Site: siteOf(node("a", "amd64", ""))}) {
		if check.Status != evidence.NotTested {
			t.Errorf("against nothing but nodes, %s is %s", check.Name, check.Status)
		}
	}
}
