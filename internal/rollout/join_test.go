package rollout

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// Whole joins, with simulated components, are tested in test/e2e.

func arrivalAt(advertiser site.Advertiser, devices site.Advertised, labels ...string) Arrival {
	want := Arrival{Target: Target{Pool: "p", Advertiser: advertiser, Devices: devices, Labels: map[string]string{site.LabelPool: "p"}}}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		want.Labels[key] = value
	}
	want.MIGRuns = want.Labels[site.LabelMIGConfig] != ""
	return want
}

var (
	twoGPUs = site.Advertised{Plugin: map[string]int{"nvidia.com/gpu": 2}}
	// Under the MIG strategy single, one MIG device on each GPU looks like the whole GPUs.
	asSingle   = arrivalAt(site.DevicePlugin, twoGPUs, site.LabelDeployPlugin+"=true", site.LabelMIGConfig+"=all-7g")
	asWhole    = arrivalAt(site.DevicePlugin, twoGPUs, site.LabelDeployPlugin+"=true", site.LabelMIGConfig+"=all-disabled")
	asExternal = arrivalAt(site.External, twoGPUs)
	asDRA      = arrivalAt(site.DRA, site.Advertised{DRA: map[string]int{"": 1}}, site.LabelDeployPlugin+"=false", site.LabelDRA+"=true", site.LabelMIGConfig+"=all-disabled")
)

// A joiner describes a node under the startup taint.
type joiner struct {
	// labels are YAML, in which plugin, dra, config and state stand for the keys.
	labels string
	// journal is the JSON of the journal's flags. It is "-" for a node that has no journal.
	journal string
	gpus    int
	// pods are keys of componentLabels and podSpecs.
	pods string
	// slicesOf is the UID of the Node that owns a ResourceSlice with one GPU.
	slicesOf string
}

var componentLabels = map[string]string{"plugin": "app: nvidia-device-plugin-daemonset", "manager": "app: nvidia-mig-manager", "dra": "dra-component: kubelet-plugin", "daemon": "app: theirs"}

var podSpecs = map[string]string{
	"dra":      "containers: [{name: gpus}]",
	"squatter": "tolerations: [{operator: Exists}], containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]",
	"agent":    "tolerations: [{operator: Exists}], containers: [{name: c}]",
	"daemon":   "containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]",
	"earlier":  "containers: [{name: c}]",
}

func (j joiner) observed(t *testing.T) Observed {
	keys := strings.NewReplacer("plugin:", site.LabelDeployPlugin+":", "dra:", site.LabelDRA+":", "config:", site.LabelMIGConfig+":", "state:", site.LabelMIGState+":")
	n := parsed[corev1.Node](t, fmt.Sprintf(`{metadata: {uid: ours, labels: {%s}}, status: {allocatable: {nvidia.com/gpu: %d}, conditions: [{type: Ready, status: "True"}]}}`,
		keys.Replace(j.labels), j.gpus))
	n.Spec.Taints = []corev1.Taint{autoscaler.StartupTaint}
	if j.journal != "-" {
		n.Labels[site.LabelPool] = "p"
		n.Annotations = map[string]string{site.AnnotationJournal: `{` + j.journal + `"version":3,"cordon":"startup-taint","before":{"labels":{},"guards":{}}}`}
	}
	o := Observed{Node: n}
	for name := range strings.FieldsSeq(j.pods) {
		owner := map[bool]string{true: "DaemonSet", false: "ReplicaSet"}[componentLabels[name] != ""]
		o.Pods = append(o.Pods, parsed[corev1.Pod](t, fmt.Sprintf(`{metadata: {namespace: ns, name: %s, labels: {%s}, ownerReferences: [{kind: %s, controller: true}]}, spec: {%s},
  status: {conditions: [{type: Ready, status: "True"}]}}`, name, componentLabels[name], owner, podSpecs[name])))
	}
	if j.slicesOf != "" {
		o.Slices = append(o.Slices, parsed[resourcev1.ResourceSlice](t, `{metadata: {name: s, ownerReferences: [{kind: Node, uid: `+j.slicesOf+`}]},
  spec: {driver: gpu.nvidia.com, devices: [{name: gpu-0, attributes: {type: {string: gpu}}}]}}`))
	}
	return o
}

func TestTheTaintGoesOnlyWhenNothingElseIsOwed(t *testing.T) {
	const reshaped = `"reshaped":true,`
	const draLabels = `plugin: "false", dra: "true", config: all-disabled, state: success`
	undiscovered := asExternal
	undiscovered.Undiscovered = "discovery"
	for name, c := range map[string]struct {
		want Arrival
		node joiner
		next string
	}{
		"the devices are right":                     {asSingle, joiner{`plugin: "true", config: all-7g, state: success`, reshaped, 2, "plugin manager", ""}, "removing the startup taint"},
		"and so under a pod":                        {asSingle, joiner{`plugin: "true", config: all-7g, state: success`, "-", 2, "plugin manager squatter earlier", ""}, "removing the startup taint"},
		"and so by DRA":                             {asDRA, joiner{draLabels, reshaped, 0, "dra manager", "ours"}, "removing the startup taint"},
		"and so by the platform":                    {asExternal, joiner{``, "-", 2, "", ""}, "removing the startup taint"},
		"the platform offers one GPU too few":       {asExternal, joiner{`a: b`, "", 1, "", ""}, "waits for the node to advertise 2"},
		"nothing has named the GPUs":                {undiscovered, joiner{`a: b`, "", 2, "", ""}, "waits for discovery"},
		"whole GPUs look like the MIG devices":      {asSingle, joiner{`plugin: "true", config: all-7g`, "-", 2, "plugin", ""}, "stopping the advertiser"},
		"they are left over from before the run":    {asSingle, joiner{`plugin: "false", config: all-7g, state: success`, reshaped + `"rediscover":true,`, 2, "manager", ""}, "waits for the node to stop advertising"},
		"they are seen during the run":              {asSingle, joiner{`plugin: paused-for-mig-change, config: all-7g, state: pending`, "", 2, "manager", ""}, "the MIG manager is partitioning"},
		"the MIG manager is yet to start":           {asWhole, joiner{`plugin: "true", config: all-disabled`, "", 2, "plugin", ""}, "waits for a pod of the MIG manager"},
		"whole GPUs only lack their MIG config":     {asWhole, joiner{`plugin: "true"`, "-", 2, "plugin manager squatter", ""}, "naming the MIG config"},
		"a run may restore the plugin's label":      {asDRA, joiner{`plugin: "true", config: all-disabled`, `"rediscover":true,`, 0, "manager", ""}, "waits for the MIG manager to apply"},
		"another MIG config must be answered first": {asSingle, joiner{`plugin: "true", config: old`, "-", 0, "plugin manager", ""}, "waits for the MIG manager to apply old"},
		"the DRA driver came before the run":        {asDRA, joiner{`plugin: "false", dra: "true", config: all-disabled`, "-", 0, "dra manager", "ours"}, "the MIG manager is partitioning"},
		"the operator would start the plugin":       {asDRA, joiner{`dra: "true", config: all-disabled, state: success`, reshaped, 0, "dra manager", "ours"}, "stopping the advertiser"},
		"the plugin's pod is still there":           {asDRA, joiner{draLabels, reshaped, 0, "dra plugin manager", "ours"}, "waits for ns/plugin to stop"},
		"its GPUs are still allocatable":            {asDRA, joiner{draLabels, reshaped, 2, "dra manager", "ours"}, "waits for the node to stop advertising 2"},
		"the ResourceSlice is an earlier node's":    {asDRA, joiner{draLabels, reshaped, 0, "dra manager", "theirs"}, "of an earlier node"},
		"the driver manager is at work":             {asSingle, joiner{`plugin: paused-for-driver-upgrade, config: all-7g, state: success`, reshaped, 2, "plugin", ""}, "waits for the GPU Operator"},
		"a pod that tolerates all has a GPU":        {asSingle, joiner{`plugin: "true"`, "-", 2, "plugin squatter", ""}, "waits for ns/squatter to finish"},
		"it came after the plugin was stopped":      {asSingle, joiner{`plugin: "false"`, "", 0, "squatter", ""}, "waits for ns/squatter to finish"},
		"a pod shows that the node was open":        {asSingle, joiner{`plugin: "true"`, "-", 2, "plugin earlier", ""}, "waits for ns/earlier to finish"},
		"a pod that tolerates all has no GPU":       {asSingle, joiner{`plugin: "true"`, "-", 2, "plugin agent", ""}, "stopping the advertiser"},
		"the MIG manager failed":                    {asSingle, joiner{`plugin: "false", config: all-7g, state: failed`, reshaped, 0, "manager", ""}, "is asked again"},
		"it failed again":                           {asSingle, joiner{`plugin: "false", config: all-7g, state: failed`, reshaped + `"restarted":true,`, 0, "manager", ""}, "failed twice"},
		"and then the fleet has another geometry":   {asSingle, joiner{`plugin: "false", config: bad, state: failed`, reshaped + `"restarted":true,`, 0, "manager", ""}, "writing the config labels"},
	} {
		t.Run(name, func(t *testing.T) {
			a := Join(c.node.observed(t), c.want)
			if !strings.Contains(a.String(), c.next) || a.Verb == Evict {
				t.Fatalf("next is %q, want %q", a, c.next)
			}
			if a.Verb == Write && HasStartupTaint(a.Node) == (a.Step == Release) {
				t.Errorf("after %q the taints are %v", a, a.Node.Spec.Taints)
			}
		})
	}
}

func TestANoExecuteTaintWaitsForThePodsThatItWouldDelete(t *testing.T) {
	want := asExternal
	want.Taints = []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoExecute}}
	if a := Join(joiner{journal: "-", gpus: 2, pods: "earlier agent daemon manager"}.observed(t), want); a.Verb != Park || a.Reason != "ns/daemon, ns/earlier to finish" {
		t.Errorf("next is %q", a)
	}
}

func TestATaintThatIsRemovedMidwayIsPutBackBeforeAnythingChanges(t *testing.T) {
	o := joiner{labels: `plugin: "true"`}.observed(t)
	o.Node.Spec.Taints = nil
	if a := Join(o, asSingle); a.Verb != Write || !HasStartupTaint(a.Node) || !maps.Equal(a.Node.Labels, o.Node.Labels) {
		t.Errorf("next is %q, to %v", a, a.Node)
	}
}

func TestApplyRemovesTheTaintOnlyAfterTheMIGRun(t *testing.T) {
	for state, step := range map[string]Step{"": Verify, ", state: failed": Verify, ", state: success": Release} {
		o := joiner{labels: site.LabelPool + `: p, plugin: "true", config: all-7g` + state, journal: "-", gpus: 2, pods: "plugin"}.observed(t)
		want := asSingle.Target
		want.UID = o.Node.UID
		if a := Next(o, want, Options{}); a.Step != step {
			t.Errorf("with %q next is %q", state, a)
		}
	}
}

func TestApplyAndTheControllerLeaveEachOtherANode(t *testing.T) {
	fresh := joiner{labels: `plugin: "true"`, journal: "-", gpus: 2, pods: "plugin manager"}.observed(t)
	want := asSingle.Target
	want.UID = fresh.Node.UID
	want.Drain = true
	want.Joining = true
	want.From = SteeringLabels(fresh.Node.Labels)
	with := func(a Action) Observed { return Observed{Node: a.Node, Pods: fresh.Pods} }

	cordoned := with(Next(fresh, want, Options{}))
	if a := Join(cordoned, asSingle); a.Verb != Finish {
		t.Errorf("after apply's first write the controller's next is %q", a)
	}
	cordoned.Node.Annotations[site.AnnotationJournal] = strings.Replace(cordoned.Node.Annotations[site.AnnotationJournal], "{", `{"reshaped":true,`, 1)
	if a, _ := Abandon(cordoned, want, Failure{}); a.Node.Annotations[autoscaler.KeepNodeAnnotations[0]] != "" {
		t.Errorf("a new node that apply gave up on keeps the annotations %v", a.Node.Annotations)
	}

	taken := with(Join(fresh, asSingle))
	if a := Next(taken, want, Options{}); a.Verb != Skip {
		t.Errorf("after the controller's first write apply's next is %q", a)
	}
	taken.Node.Labels[site.LabelDeployMIGManager] = pausedForRestart
	over := Next(taken, want, Options{Named: true})
	if over.Step != Cordon || Joins(over.Node) || over.Node.Labels[site.LabelDeployMIGManager] != "true" {
		t.Errorf("with --nodes apply's next is %q, to %v", over, over.Node)
	}

	fresh.Node.Spec.Taints = nil
	if a := Next(fresh, want, Options{}); a.Verb != Replan {
		t.Errorf("for a node that was opened after the plan apply's next is %q", a)
	}
}
