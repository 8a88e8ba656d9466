package server

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func (s *scene) addKueue(kind, meta, spec string) {
	var object unstructured.Unstructured
	s.must(yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: kueue.x-k8s.io/v1beta2, kind: %s, metadata: {%s}, spec: {%s}}", kind, meta, spec), &object))
	s.cluster.nodes = append(s.cluster.nodes, &object)
}

func TestTheWebhookRefusesOnlyWhatKueueNeverRuns(t *testing.T) {
	s := newScene(t, nil)
	s.addKueue("ResourceFlavor", "name: f", "tolerations: [{key: reserved, operator: Exists}]")
	s.addKueue("ClusterQueue", "name: q",
		"namespaceSelector: {}, resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: f, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]}]")
	s.addKueue("LocalQueue", "name: open, namespace: ml", "clusterQueue: q")
	s.addKueue("LocalQueue", "name: default, namespace: ml", "clusterQueue: q")
	s.addKueue("LocalQueue", "name: held, namespace: ml", "clusterQueue: q, stopPolicy: Hold")
	s.replace(s.build(t.Context(), s.cluster))

	in := func(queue string) string { return "labels: {kueue.x-k8s.io/queue-name: " + queue + "}" }
	job := func(meta string, pods, gpus int) string {
		return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: j, %s}, spec: {parallelism: %d, template: {spec: %s}}}",
			meta, pods, spec(fmt.Sprint("nvidia.com/gpu: ", gpus), ""))
	}
	stored := func(meta, more string) string {
		return strings.Replace(pod(spec("nvidia.com/gpu: 6", "priority: 0, "+more)), "name: p", "name: p, "+meta, 1)
	}
	for _, c := range []struct{ name, object, want string }{
		{"the flavor's toleration", job(in("open"), 1, 6), "admitted"},
		{"that of a gated pod", stored(in("open"), "schedulingGates: [{name: kueue.x-k8s.io/admission}]"), "admitted"},
		{"a pod that Kueue has left alone", stored("", ""), "refused: Pod ml/p can never run"},
		{"all the pods", job(in("open"), 3, 3), "refused: Job ml/j can never run: ClusterQueue q has at most 8"},
		{"the nodes", job(in("open"), 1, 7), "refused: Job ml/j can never run: only"},
		{"a stopped queue", job(in("held"), 1, 1), "warned: gpufleet: Job ml/j is not admitted as its queue stands: LocalQueue held is stopped"},
		{"a queue that is unknown", job(in("other"), 1, 7), "warned: "},
		{"a default queue that Kueue's webhook has not named", job("", 3, 3), "warned: "},
	} {
		if got := s.submit("ml", c.object); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s\nwant %s", c.name, got, c.want)
		}
	}
}
