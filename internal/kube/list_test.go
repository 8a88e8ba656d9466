package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

func TestAListStartsAgainWhenALaterPageHasExpired(t *testing.T) {
	for _, expiries := range []int32{1, 100} {
		var asked atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			const page = `{"apiVersion": "v1", "kind": "PodList", "metadata": {"continue": %q}, "items": [%s]}`
			const a, b = `{"metadata": {"name": "a"}}`, `{"metadata": {"name": "b"}}`
			switch query := r.URL.Query(); {
			case !query.Has("limit"):
				_, _ = fmt.Fprintf(w, page, "", a+","+b)
			case !query.Has("continue"):
				_, _ = fmt.Fprintf(w, page, "next", a)
			case asked.Add(1) <= expiries:
				w.WriteHeader(http.StatusGone)
			default:
				_, _ = fmt.Fprintf(w, page, "", b)
			}
		}))
		t.Cleanup(server.Close)
		var c Cluster
		if err := c.dial(&rest.Config{Host: server.URL}); err != nil {
			t.Fatal(err)
		}
		found, err := listOf[*corev1.Pod](t.Context(), &c, Pods)
		if err != nil || len(found) != 2 || found[0].Name != "a" || found[1].Name != "b" {
			t.Errorf("with %d expiries: got %v, %v", expiries, found, err)
		}
	}
}

func TestAWatchOfABetaVersionReportsThatItHasExpired(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, "/v1beta1/") {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "reason": "Expired", "code": 410}}`)
	}))
	t.Cleanup(server.Close)
	var c Cluster
	if err := c.dial(&rest.Config{Host: server.URL}); err != nil {
		t.Fatal(err)
	}
	w, err := c.watch(t.Context(), gpuSlices, trim, metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Stop()
	if err := apierrors.FromObject((<-w.ResultChan()).Object); !apierrors.IsResourceExpired(err) {
		t.Errorf("the watch ended with %v", err)
	}
}
