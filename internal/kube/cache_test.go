package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// oldServer is an empty cluster that serves none of the versions of resource.k8s.io that gpufleet reads.
func oldServer(draVersion string) http.HandlerFunc {
	lists := map[string]string{"nodes": `"v1", "kind": "NodeList"`, "resourcequotas": `"v1", "kind": "ResourceQuotaList"`, "daemonsets": `"apps/v1", "kind": "DaemonSetList"`}
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch name := path.Base(r.URL.Path); {
		case name == "version":
			_, _ = fmt.Fprint(w, `{"gitVersion": "v1.32.0"}`)
		case name == "resource.k8s.io" && draVersion != "":
			_, _ = fmt.Fprintf(w, `{"versions": [{"version": %[1]q}], "preferredVersion": {"groupVersion": "resource.k8s.io/%[1]s"}}`, draVersion)
		case lists[name] == "":
			w.WriteHeader(http.StatusNotFound)
		case r.URL.Query().Has("watch"):
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		default:
			_, _ = fmt.Fprintf(w, `{"apiVersion": %s, "metadata": {"resourceVersion": "1"}}`, lists[name])
		}
	}
}

func TestACacheTellsNoDRAFromDRAThatItCannotRead(t *testing.T) {
	for draVersion, known := range map[string]bool{"": true, "v1alpha3": false} {
		server := httptest.NewServer(oldServer(draVersion))
		t.Cleanup(server.Close)
		var c Cluster
		if err := c.dial(&rest.Config{Host: server.URL}); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		changes := make(chan struct{}, 100)
		m := c.NewCache(ctx, func(string) { changes <- struct{}{} })
		for errors.Is(m.Err(), ErrNotListed) {
			<-changes
		}
		inventory, err := m.Inventory(ctx)
		cancel()
		if err != nil {
			t.Fatal(err)
		}
		if slices.Contains(inventory.Kinds, site.KindDeviceClass) != known || strings.Contains(fmt.Sprint(inventory.Warnings), "the server has resource.k8s.io/v1alpha3") == known {
			t.Errorf("with DRA at %q, it knows %v and warns %q", draVersion, inventory.Kinds, inventory.Warnings)
		}
	}
}

func TestACacheNamesTheNodeOfAChangeAndGivesItsObjects(t *testing.T) {
	const slice = `{"metadata": {"name": "of-%s"}, "spec": {"driver": "gpu.nvidia.com", "nodeName": %[1]q}}`
	lists := map[string]string{
		"nodes":          `"v1", "kind": "NodeList", "items": [{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}]`,
		"resourceslices": `"resource.k8s.io/v1", "kind": "ResourceSliceList", "items": [` + fmt.Sprintf(slice, "a") + "," + fmt.Sprintf(slice, "c") + "]",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch list := lists[path.Base(r.URL.Path)]; {
		case list == "":
			oldServer("")(w, r)
		case r.URL.Query().Has("watch"):
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		default:
			_, _ = fmt.Fprintf(w, `{"apiVersion": %s, "metadata": {"resourceVersion": "1"}}`, list)
		}
	}))
	t.Cleanup(server.Close)
	var c Cluster
	if err := c.dial(&rest.Config{Host: server.URL}); err != nil {
		t.Fatal(err)
	}
	changes, heard := make(chan string, 100), map[string]int{}
	m := c.NewCache(t.Context(), func(node string) { changes <- node })
	for heard["a"] < 2 || heard["b"] < 1 || heard["c"] < 1 {
		select {
		case node := <-changes:
			heard[node]++
		case <-time.After(time.Minute):
			t.Fatalf("heard only of %v", heard)
		}
	}
	var got []string
	for _, o := range m.Nodes([]string{"a", "gone"}) {
		got = append(got, o.(metav1.Object).GetName())
	}
	if !slices.Equal(got, []string{"a", "of-a"}) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyAChangeThatCanAffectFitIsReported(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*corev1.Node)
		same   bool
	}{
		"a heartbeat": {func(n *corev1.Node) {
			n.ResourceVersion, n.Status.Conditions = "2", []corev1.NodeCondition{{Type: corev1.NodeReady}}
		}, true},
		"a cordon": {func(n *corev1.Node) {
			n.Spec = corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable}}}
		}, true},
		"a taint": {func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "reserved"}} }, false},
		"a label": {func(n *corev1.Node) { n.Labels = map[string]string{"a": "b"} }, false},
		"a GPU": {func(n *corev1.Node) {
			n.Status.Allocatable = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
		}, false},
		"an unhealthy GPU": {func(n *corev1.Node) {
			n.Status.Capacity = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
		}, false},
		"a rollout": {func(n *corev1.Node) { n.Annotations = map[string]string{site.AnnotationJournal: "{}"} }, false},
	} {
		var before, after corev1.Node
		if c.change(&after); sameForFit(&before, &after) != c.same {
			t.Errorf("%s: want sameForFit to be %t", name, c.same)
		}
	}
}
