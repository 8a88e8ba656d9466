package kube_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/kube"
)

func TestConnectChoosesAsKubectlDoes(t *testing.T) {
	write := func(current string) string {
		path := filepath.Join(t.TempDir(), "config")
		text := "current-context: " + current + "\nclusters: [{name: c, cluster: {server: 'https://cluster.invalid'}}]\n" +
			"contexts: [{name: a, context: {cluster: c}}, {name: b, context: {cluster: c}}]\n"
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	t.Setenv("KUBECONFIG", write("a"))
	for options, want := range map[kube.Options]string{
		{}:                         "a",
		{Context: "b"}:             "b",
		{Kubeconfig: write("b")}:   "b",
		{Context: "c"}:             `context "c" does not exist`,
		{Kubeconfig: "is-missing"}: "is-missing",
	} {
		c, err := kube.Connect(options)
		if err == nil && c.Name() != want || err != nil && (len(want) == 1 || !strings.Contains(err.Error(), want)) {
			t.Errorf("%+v gives %v and %v, want %q", options, c, err, want)
		}
	}
}
