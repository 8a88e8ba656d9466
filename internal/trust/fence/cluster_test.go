package fence

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A cluster is a real API server with the test chart, and those who write to it.
type cluster struct {
	*testbed.Bed
	chart []*values.Value
	// other has every verb on RBAC, and is not the actor.
	admin, actor, hook, other dynamic.Interface
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{Bed: testbed.New(t), chart: rendered(t)}
	as := func(user string) dynamic.Interface {
		config := c.User(user)
		config.WarningHandler = rest.NoWarnings{}
		return dynamic.NewForConfigOrDie(config)
	}
	c.admin, c.actor, c.hook, c.other = c.Dynamic, as(testActor.User()), as("system:serviceaccount:gpu:upgrade-hook"), as("other")
	c.Apply([]byte("---\n" + everyVerb("other", "other", "rbac.authorization.k8s.io")))
	return c
}

func everyVerb(name, user, groups string) string {
	return rbac("ClusterRole", name, "rules: [{apiGroups: ["+groups+"], resources: ['*'], verbs: ['*']}]") +
		rbac("ClusterRoleBinding", name, fmt.Sprintf("roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: User, name: %q}]", name, user))
}

// find returns the object of the chart whose name begins so.
func (c *cluster) find(t *testing.T, kind, name string) *values.Value {
	t.Helper()
	i := slices.IndexFunc(c.chart, func(doc *values.Value) bool {
		return doc.Get("kind").Text() == kind && strings.HasPrefix(doc.Get("metadata", "name").Text(), name)
	})
	if i < 0 {
		t.Fatalf("the chart has no %s %s", kind, name)
	}
	return c.chart[i]
}

// await waits for the server's caches and controllers.
func await(t *testing.T, check func() error) {
	t.Helper()
	must(t, retry.OnError(wait.Backoff{Duration: 50 * time.Millisecond, Steps: 1200}, func(error) bool { return true }, check))
}

func one(t *testing.T, text string) *values.Value { return parse(t, text)[0] }

// A handle is one object in the hands of one user.
type handle struct {
	t      *testing.T
	api    dynamic.ResourceInterface
	object *unstructured.Unstructured
	dryRun []string
}

func on(t *testing.T, who dynamic.Interface, doc *values.Value) handle {
	t.Helper()
	k, err := kindOf(doc, nil)
	must(t, err)
	h := handle{t: t, object: &unstructured.Unstructured{}}
	must(t, decode(doc, &h.object.Object))
	if !k.namespaced {
		h.object.SetNamespace("")
	} else if h.object.GetNamespace() == "" {
		h.object.SetNamespace(testNamespace)
	}
	h.api = who.Resource(h.object.GroupVersionKind().GroupVersion().WithResource(k.resource)).Namespace(h.object.GetNamespace())
	return h
}

// dry makes requests that are authorized and admitted, and not stored.
func (h handle) dry() handle {
	h.dryRun = []string{metav1.DryRunAll}
	return h
}

func (h handle) get() (*unstructured.Unstructured, error) {
	return h.api.Get(h.t.Context(), h.object.GetName(), metav1.GetOptions{})
}

func (h handle) create() error {
	_, err := h.api.Create(h.t.Context(), h.object, metav1.CreateOptions{DryRun: h.dryRun})
	return err
}

func (h handle) update() error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		current, err := h.get()
		if err == nil {
			next := h.object.DeepCopy()
			next.SetResourceVersion(current.GetResourceVersion())
			_, err = h.api.Update(h.t.Context(), next, metav1.UpdateOptions{DryRun: h.dryRun})
		}
		return err
	})
}

func (h handle) patch() error {
	data, err := json.Marshal(h.object.Object)
	must(h.t, err)
	_, err = h.api.Patch(h.t.Context(), h.object.GetName(), types.MergePatchType, data, metav1.PatchOptions{DryRun: h.dryRun})
	return err
}

func (h handle) apply() error {
	_, err := h.api.Apply(h.t.Context(), h.object.GetName(), h.object, metav1.ApplyOptions{FieldManager: "sync", Force: true, DryRun: h.dryRun})
	return err
}

func (h handle) delete() error {
	return h.api.Delete(h.t.Context(), h.object.GetName(), metav1.DeleteOptions{DryRun: h.dryRun})
}

func (h handle) gone() error {
	if _, err := h.get(); !apierrors.IsNotFound(err) {
		return errors.Join(err, fmt.Errorf("%s is still there", h.object.GetName()))
	}
	return nil
}

// outcomes are the results of the ways to make one write, by verb.
type outcomes map[string]error

func (h handle) creations() outcomes {
	return outcomes{"create": h.dry().create(), "apply anew": h.dry().apply()}
}

func (h handle) updates() outcomes {
	return outcomes{"update": h.dry().update(), "patch": h.dry().patch(), "apply": h.dry().apply()}
}

func (o outcomes) allowed() (err error) {
	for verb, outcome := range o {
		if outcome != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", verb, outcome))
		}
	}
	return err
}

// byRBAC is in the server's refusal of a request that no grant covers.
const byRBAC = `" cannot `

// denied returns nil if every way was forbidden for the reason.
func (o outcomes) denied(reason string) (err error) {
	for verb, outcome := range o {
		if !apierrors.IsForbidden(outcome) || !strings.Contains(outcome.Error(), reason) {
			err = errors.Join(err, fmt.Errorf("%s: want it forbidden with %q, got: %w", verb, reason, outcome))
		}
	}
	return err
}

// without runs f while an object of the chart does not exist.
func (c *cluster) without(t *testing.T, doc *values.Value, f func()) {
	t.Helper()
	must(t, on(t, c.admin, doc).delete())
	defer func() { must(t, on(t, c.admin, doc).apply()) }()
	f()
}
