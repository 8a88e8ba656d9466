package testbed_test

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

const kubeletMetrics = "/api/v1/nodes/" + node + "/proxy/metrics"

func get(t *testing.T, config *rest.Config, path string) (string, error) {
	t.Helper()
	body, err := kubernetes.NewForConfigOrDie(config).RESTClient().Get().AbsPath(path).DoRaw(t.Context())
	return string(body), err
}

func proxyInjectsFaults(t *testing.T, b *testbed.Bed) {
	b.AddNode(testbed.Node{Name: node})
	p := b.Proxy()
	nodes := kubernetes.NewForConfigOrDie(p.Config(b.Admin)).CoreV1().Nodes()
	heard := make(chan string, 10)
	p.AfterWrite(func(r proxy.Request, status int) { heard <- fmt.Sprint(r, " ", status) })
	noReply := func(err error) bool { return err != nil && apierrors.ReasonForError(err) == metav1.StatusReasonUnknown }
	succeeded := func(err error) bool { return err == nil }

	for _, c := range []struct {
		fault     proxy.Fault
		is        func(error) bool
		committed bool
	}{
		{proxy.Pass, succeeded, true},
		{proxy.Throttle, succeeded, true},
		{proxy.LoseReply, noReply, true},
		{proxy.Drop, noReply, false},
		{proxy.Deny, apierrors.IsForbidden, false},
		{proxy.Conflict, apierrors.IsConflict, false},
		{proxy.TooManyRequests, apierrors.IsTooManyRequests, false},
		{proxy.ServerError, apierrors.IsInternalError, false},
		{proxy.Unavailable, apierrors.IsServiceUnavailable, false},
		{proxy.Timeout, apierrors.IsTimeout, false},
	} {
		p.BeforeWrite(func(proxy.Request) proxy.Fault {
			p.BeforeWrite(nil)
			return c.fault
		})
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{"fault":"%d"}}}`, c.fault)
		_, err := nodes.Patch(t.Context(), node, types.MergePatchType, patch, metav1.PatchOptions{})
		if committed := label(b, "fault") == fmt.Sprint(c.fault); !c.is(err) || committed != c.committed {
			t.Errorf("fault %d: committed %t, error %v", c.fault, committed, err)
		}
	}
	equal(t, len(p.Writes()), 3)
	equal(t, len(heard), 3)
	equal(t, <-heard, "patch nodes n1 200")

	events, err := nodes.Watch(t.Context(), metav1.ListOptions{})
	must(t, err)
	equal(t, (<-events.ResultChan()).Type, watch.Added)
	p.DropWatches()
	await(b, func() bool {
		select {
		case _, open := <-events.ResultChan():
			return open
		default:
			return true
		}
	}, false)

	p.BeforeRead(func(proxy.Request) proxy.Fault { return proxy.Deny })
	_, err = nodes.List(t.Context(), metav1.ListOptions{})
	equal(t, apierrors.IsForbidden(err), true)
}

const metricsReader = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: reader, namespace: tools}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [nodes/proxy], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: ServiceAccount, name: reader, namespace: tools}, {kind: User, name: reader}]
`

func proxyKeepsIdentity(t *testing.T, b *testbed.Bed) {
	b.AddNode(testbed.Node{Name: node})
	b.Apply([]byte(metricsReader))
	p := b.Proxy()
	reports := func(config *rest.Config, gate proxy.Gate) {
		await(b, func() bool {
			metrics, _ := get(t, config, kubeletMetrics)
			return strings.Contains(metrics, string(gate))
		}, true)
	}
	for _, identity := range []*rest.Config{b.User("reader"), b.ServiceAccount("tools", "reader")} {
		config, err := clientcmd.BuildConfigFromFlags("", b.Kubeconfig(p.Config(identity)))
		must(t, err)
		reports(config, proxy.GateLocked)
		_, err = get(t, config, "/api/v1/nodes")
		equal(t, apierrors.IsForbidden(err), true)
	}
	_, err := get(t, p.Config(b.User("stranger")), kubeletMetrics)
	equal(t, apierrors.IsForbidden(err), true)

	admin := p.Config(b.Admin)
	p.SetGate(node, proxy.GateOff)
	reports(admin, proxy.GateOff)
	_, err = get(t, admin, "/api/v1/nodes/absent/proxy/metrics")
	equal(t, apierrors.IsNotFound(err), true)
	setFaults(b, sim.Faults{NotReady: true})
	_, err = get(t, admin, kubeletMetrics)
	equal(t, apierrors.IsServiceUnavailable(err), true)
}
