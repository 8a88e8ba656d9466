package fit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/testbed"
)

// publishing returns the ResourceSlice of a node with one whole GPU for each text of further attributes.
func publishing(node string, gpus ...string) string {
	var devices []string
	for i, attributes := range gpus {
		devices = append(devices, fmt.Sprintf("{name: gpu-%d, attributes: {type: {string: gpu}, %s}}", i, attributes))
	}
	return fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %s},
  spec: {driver: gpu.nvidia.com, nodeName: %[1]s, pool: {name: %[1]s, resourceSliceCount: 1}, devices: [%s]}}`, node, strings.Join(devices, ", "))
}

const (
	withMode = "addressingMode: {string: ATS}"
	byMode   = "@addressingMode == 'ATS'"
)

func named(name string) string {
	return advertising(name, "labels: {kubernetes.io/hostname: "+name+"}", "", "")
}

// twoModels has a node a whose GPU has an addressingMode, and a node b whose GPU has none.
func twoModels() []string {
	return []string{publishing("a", withMode), publishing("b", ""), class("whole", "", "@type == 'gpu'"), class("ats", "", byMode)}
}

var failureCases = []struct{ name, request, pod, why string }{
	{"the claim's selector", selecting("whole", byMode), "", "the claim's selector fails on a whole GPU (no such key: addressingMode)"},
	{"the class's selector", exactly("ats", 1), "", "the selector of DeviceClass ats fails"},
	{"a guard", selecting("whole", "has(@addressingMode) && "+byMode), "", ""},
	{"a pod that keeps off that node", selecting("whole", byMode), "\nnodeSelector: {kubernetes.io/hostname: a}", ""},
	{"a later choice is not tried", "{name: r, firstAvailable: [{name: x, deviceClassName: whole}, {name: z, deviceClassName: ats}]}", "", ""},
	{"nor does one help", "{name: r, firstAvailable: [{name: x, deviceClassName: ats}, {name: z, deviceClassName: whole}]}", "", "DeviceClass ats fails"},
}

func TestASelectorThatFailsOnOneNodeKeepsThePodOffAll(t *testing.T) {
	for _, c := range failureCases {
		objects := append(twoModels(), named("a"), named("b"), claim("ResourceClaimTemplate", c.request))
		v := fit.New(predict(t, list(objects...))).Evaluate("ml", podSpec(t, asks("")+usesClaim+c.pod))
		if v.Fits != (c.why == "") || !strings.Contains(v.Why(), c.why) || len(v.Warnings) > 0 {
			t.Errorf("%s: %+v", c.name, v)
		}
	}
}

// TestTheSchedulerStopsWhereASelectorFails holds the verdicts above to a real scheduler.
func TestTheSchedulerStopsWhereASelectorFails(t *testing.T) {
	bed := testbed.New(t)
	bed.AddNode(testbed.Node{Name: "a"})
	bed.AddNode(testbed.Node{Name: "b"})
	for _, object := range twoModels() {
		bed.Apply([]byte(strings.Replace(object, `extendedResourceName: "", `, "", 1)))
	}
	bed.Settle()
	for i, c := range failureCases {
		p := submission{namespace: fmt.Sprint("failure-", i), text: c.name, spec: podSpec(t, "containers: [{name: c, image: i}]"+usesClaim+c.pod)}
		var template resourcev1.ResourceClaimTemplate
		must(t, yaml.Unmarshal([]byte(claim("ResourceClaimTemplate", c.request)), &template))
		template.Namespace = p.namespace
		_, err := bed.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.namespace}}, metav1.CreateOptions{})
		must(t, err)
		_, err = bed.Client.ResourceV1().ResourceClaimTemplates(p.namespace).Create(t.Context(), &template, metav1.CreateOptions{})
		must(t, err)
		if c.why == "" {
			if node, why := submit(t, bed, p, true); node == "" {
				t.Errorf("%s: the pod is %s", c.name, why)
			}
			continue
		}
		_, err = bed.Client.CoreV1().Pods(p.namespace).Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: *p.spec}, metav1.CreateOptions{})
		must(t, err)
		bed.Eventually(func() error {
			pod := bed.Pod(p.namespace, "p")
			namesKey := func(c corev1.PodCondition) bool { return strings.Contains(c.Message, "no such key: addressingMode") }
			if pod.Spec.NodeName != "" || !slices.ContainsFunc(pod.Status.Conditions, namesKey) {
				return fmt.Errorf("%s: the pod is on %q with %+v", c.name, pod.Spec.NodeName, pod.Status.Conditions)
			}
			return nil
		})
	}
}

func TestAFailureThatTheSchedulerMayNotMeetIsAWarning(t *testing.T) {
	template := claim("ResourceClaimTemplate", selecting("whole", byMode))
	both := append(twoModels(), named("a"), named("b"), template)
	many := slices.Clone(both)
	for i := range 100 {
		many = append(many, named(fmt.Sprint("n", i)), publishing(fmt.Sprint("n", i), withMode))
	}
	for name, c := range map[string]struct {
		objects []string
		pod     string
	}{
		"a matching GPU may come first": {[]string{named("a"), publishing("a", withMode, ""), class("whole", "", "@type == 'gpu'"), template}, ""},
		"it stops at enough nodes":      {many, ""},
		"another scheduler":             {both, "\nschedulerName: volcano"},
		"a volume may pin the pod":      {both, "\nvolumes: [{name: v, persistentVolumeClaim: {claimName: v}}]"},
	} {
		v := fit.New(predict(t, list(c.objects...))).Evaluate("ml", podSpec(t, asks("")+usesClaim+c.pod))
		if !v.Fits || len(v.Warnings) != 1 || !strings.Contains(v.Warnings[0], "no such key: addressingMode") {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestAFailureOnOtherDevices(t *testing.T) {
	const noDriverTest = `{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: loose},
  spec: {selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].type == 'mig'"}}]}}`
	for _, c := range []struct{ name, request, want string }{
		{"a ComputeDomain's, beside a match", exactly("loose", 1), "may stay Pending, because the selector of DeviceClass loose fails on a ComputeDomain channel"},
		{"a ComputeDomain's, with too few", exactly("loose", 4), "the selector of DeviceClass loose fails on a ComputeDomain channel"},
		{"a predicted GPU", selecting("gh200", "@profile == '1g.18gb'"), "the claim's selector fails on a whole GPU, the NVIDIA GH200 144G HBM3e (no such key: profile)"},
	} {
		objects := append(smallCluster(), noDriverTest, claim("ResourceClaimTemplate", c.request))
		v := fit.New(predict(t, list(objects...), setUp)).Evaluate("ml", podSpec(t, asks("")+usesClaim))
		if said := strings.Join(v.Warnings, "") + v.Why(); v.Fits != strings.HasPrefix(c.want, "may") || !strings.Contains(said, c.want) {
			t.Errorf("%s: %+v", c.name, v)
		}
	}
}

func TestTheNearestPodHasAGuard(t *testing.T) {
	objects := append(twoModels(), named("a"), named("b"), claim("ResourceClaimTemplate", selecting("whole", byMode)))
	verdictCase{"", objects, asks("") + usesClaim, -1, "begin the selector with has(device.attributes['gpu.nvidia.com'].addressingMode) && (1 node)"}.run(t)
}

func TestOnlyTheParametersThatTheDriverAppliesAreValidated(t *testing.T) {
	config := func(requests, parameters string) string {
		return "{requests: [" + requests + "], opaque: {driver: gpu.nvidia.com, parameters: {apiVersion: resource.nvidia.com/v1beta1, " + parameters + "}}}"
	}
	with := func(configs ...string) []string {
		requests := exactly("whole", 1) + "], config: [" + strings.Join(configs, ", ")
		return append(twoModels(), named("a"), claim("ResourceClaimTemplate", requests))
	}
	const badSharing = ", sharing: {strategy: Shared}"
	spec := asks("") + usesClaim
	for _, c := range []verdictCase{
		{"invalid", with(config("", "kind: GpuConfig"+badSharing)), spec, -1, "unknown GPU sharing strategy: Shared"},
		{"overridden", with(config("", "kind: GpuConfig"+badSharing), config("whole", "kind: GpuConfig")), spec, 1, ""},
		{"for other devices", with(config("", "kind: MigDeviceConfig"+badSharing)), spec, 1, ""},
		{"named for the wrong device", with(config("whole", "kind: MigDeviceConfig")), spec, -1, "MigDeviceConfig does not apply to a whole GPU"},
		{"undecodable, though overridden", with(config("", "kind: GPUConfig"), config("", "kind: GpuConfig")), spec, -1, "it knows no GPUConfig"},
		{"of the other driver", with(config("", "kind: ComputeDomainChannelConfig, domainID: d")), spec, -1, "is for the driver compute-domain.nvidia.com"},
	} {
		c.run(t)
	}
}
