package kube

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestASnapshotKeepsOnlyTheDefaultRuntimeOfK3sOptions(t *testing.T) {
	n := &corev1.Node{}
	n.Annotations = map[string]string{"k3s.io/node-args": `["server","--datastore-endpoint","postgres://k3s:hunter2@db","--default-runtime","nvidia"]`}
	kept, err := record(n, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"k3s.io/node-args": `["--default-runtime","nvidia"]`}
	if got := kept.(*corev1.Node).Annotations; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
