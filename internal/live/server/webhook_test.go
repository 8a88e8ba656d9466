package server

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

var (
	fits    = spec("nvidia.com/gpu: 4", "")
	tooMany = spec("nvidia.com/gpu: 8", "")
	tainted = spec("nvidia.com/gpu: 6", "")
)

func claiming(name string) string {
	return pod(spec("", "resourceClaims: [{name: c, resourceClaimName: "+name+"}]"))
}

func TestRefusesOnlyWhatIsCertainNeverToRun(t *testing.T) {
	for name, c := range map[string]struct{ objects, want []string }{
		"a pod that fits":                          {[]string{pod(fits)}, []string{"admitted"}},
		"more GPUs than any node has":              {[]string{pod(tooMany)}, []string{"refused: Pod ml/p can never run", "It would fit if you"}},
		"a taint that a pod does not tolerate":     {[]string{pod(tainted)}, []string{"refused", "reserved"}},
		"a taint that a template may yet tolerate": {[]string{controller("Deployment", tainted)}, []string{"warned", "reserved"}},
		"a taint that a gated pod may tolerate":    {[]string{pod(spec("nvidia.com/gpu: 6", "schedulingGates: [{name: q}]"))}, []string{"warned"}},
		"a template that no toleration helps":      {[]string{controller("Deployment", tooMany)}, []string{"refused: Deployment ml/"}},
		"a key that only the API server knows":     {[]string{controller("Deployment", spec("nvidia.com/gpu: 1", "nodeSelectors: {}"))}, []string{"admitted"}},
		"a DaemonSet for nodes to come":            {[]string{controller("DaemonSet", tooMany)}, []string{"warned"}},
		"a pod bound to a node not yet heard of":   {[]string{pod(spec("nvidia.com/gpu: 1", "nodeName: new"))}, []string{"warned"}},
		"a pod of another scheduler":               {[]string{pod(spec("nvidia.com/gpu: 8", "schedulerName: other"))}, []string{"warned"}},
		"a large pod without GPUs":                 {[]string{pod(spec("cpu: 99", ""))}, []string{"warned"}},
		"a large pod that names 0 GPUs":            {[]string{pod(spec("cpu: 99, nvidia.com/gpu: 0", ""))}, []string{"warned"}},
		"a large pod with only NVIDIA's runtime":   {[]string{pod(spec("cpu: 99", "runtimeClassName: nvidia"))}, []string{"warned"}},
		"a large pod whose claim is not known":     {[]string{pod(spec("cpu: 99", "resourceClaims: [{name: c, resourceClaimName: later}]"))}, []string{"warned"}},
		"a large pod with a GPU":                   {[]string{pod(spec("cpu: 99, nvidia.com/gpu: 1", ""))}, []string{"refused", "cpu"}},
		"a typo in the GPU's name":                 {[]string{pod(spec("nvidia.com/gpus: 1", ""))}, []string{"refused", "in place of nvidia.com/gpus"}},
		"a template of another scheduler":          {[]string{controller("Deployment", spec("nvidia.com/gpu: 8", "schedulerName: other"))}, []string{"warned"}},
		"a pod without GPUs that breaks a rule":    {[]string{pod(spec("cpu: 101", "schedulerName: other"))}, []string{"refused", "101.0 CPUs are over the cap"}},
		"a claim that does not exist yet":          {[]string{claiming("later")}, []string{"admitted"}},
		"a claim that nothing can meet":            {[]string{claiming("of-no-class")}, []string{"refused", "nothing"}},
		"a bug of our own":                         {[]string{claiming("panics")}, []string{"warned", "not checked"}},
		"a pod that cannot be read":                {[]string{pod("{containers: 7}")}, []string{"warned", "not checked"}},
		"a kind without pods":                      {[]string{"{apiVersion: v1, kind: Service}"}, []string{"admitted"}},
		"an update of a pod":                       {[]string{pod(tooMany), pod(tooMany)}, []string{"admitted"}},
		"an update that leaves the template alone": {[]string{controller("Deployment", tooMany), controller("Deployment", tooMany)}, []string{"admitted"}},
		"an update of the template":                {[]string{controller("Deployment", tooMany), controller("Deployment", fits)}, []string{"refused"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, nil)
			s.expect(s.submit("ml", c.objects...), c.want...)
		})
	}
}

func TestIgnoresSystemNamespaces(t *testing.T) {
	s := newScene(t, nil)
	s.expect(s.submit("kube-system", pod(tooMany)), "admitted")
	s.expect(s.call("GET", "/metrics", ""), "200", `gpufleet_admission_reviews_total{decision="ignored"} 1`, "gpufleet_ready 1")
}

func TestWarnOnlyRefusesNothing(t *testing.T) {
	s := newScene(t, func(_ *scene, o *Options) { o.WarnOnly = true })
	s.expect(s.submit("ml", pod(tooMany)), "warned: gpufleet: Pod ml/p can never run")
}

func TestAdmitsEverythingWhileTheClusterIsNotKnown(t *testing.T) {
	s := unreadScene(t, nil)
	s.expect(s.submit("ml", pod(tooMany)), "warned", "has not been read yet")
	s.expect(s.call("GET", "/healthz", ""), "200")

	s = newScene(t, nil)
	s.expect(s.call("GET", "/readyz", ""), "200")
	s.cluster.err = errors.New("nodes: forbidden")
	s.replace(s.build(t.Context(), s.cluster))
	s.expect(s.submit("ml", pod(tooMany)), "warned", "nodes: forbidden")
	s.expect(s.call("GET", "/readyz", ""), "503", "nodes: forbidden")
	s.expect(s.call("POST", "/v1/fit", pod(fits)), "503", "nodes: forbidden")
}

func TestARefusalWaitsForAChangeThatHasBeenHeardOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, nil)
		s.addNode(8, "")
		s.expect(s.submit("ml", pod(tooMany)), "warned", "the cluster has just changed")
		time.AfterFunc(reviewTimeout/2, func() { s.replace(s.build(t.Context(), s.cluster)) })
		s.expect(s.submit("ml", pod(tooMany)), "admitted")
	})
}

// No newer state comes here, so a refusal that waits ends as a warning.
func TestARefusalWaitsOnlyForAChangeThatMayReverseIt(t *testing.T) {
	const waits = "warned: gpufleet: not checked: the cluster has just changed"
	both := "{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: j}, spec: {replicatedJobs: [" +
		"{name: a, template: {spec: {template: {spec: " + tooMany + "}}}}, " +
		"{name: b, template: {spec: {template: {spec: " + spec("nvidia.com/gpu: 1", "nodeName: has-4") + "}}}}]}}"
	for name, c := range map[string]struct {
		change       func(*scene)
		object, want string
	}{
		"a node that is too small":    {func(s *scene) { s.addNode(7, "") }, pod(tooMany), "refused"},
		"a node that has gone":        {func(s *scene) { s.changed("gone") }, pod(tooMany), "refused"},
		"a node that takes it":        {func(s *scene) { s.addNode(7, ""); s.addNode(8, "") }, pod(tooMany), waits},
		"a node that takes its part":  {func(s *scene) { s.addNode(8, "") }, both, waits},
		"a node after a first answer": {func(s *scene) { s.addNode(7, ""); s.submit("ml", pod(tooMany)); s.addNode(8, "") }, pod(tooMany), waits},
		"something other than a node": {func(s *scene) { s.changed(""); s.addNode(7, "") }, pod(tooMany), waits},
		"a change that is forgotten":  {func(s *scene) { s.addNode(8, ""); s.changes.forget(s.changes.count.Load()) }, pod(tooMany), waits},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, nil)
				c.change(s)
				s.expect(s.submit("ml", c.object), c.want)
			})
		})
	}
}

func TestAdmitsWhatItHasNoTimeFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, nil)
		for range reviewWorkers {
			s.reviewSlots <- struct{}{}
		}
		s.expect(s.submit("ml", pod(tooMany)), "warned", "too busy")
	})
}

func TestADeclaredPoolWithoutNodesTakesPods(t *testing.T) {
	s := newScene(t, func(s *scene, o *Options) {
		s.write("f/fleet/lab.yaml", "valueFiles: []")
		s.write("f/values.yaml", "gpu: {components: {gpu-operator: {version: v26.7.0}}, pools: {burst: {selector: {burst: 'true'}, model: l40, gpus: 8}}}")
		o.Input.Paths = []string{s.dir + "/f"}
	})
	s.expect(s.submit("ml", pod(tooMany)), "admitted")
	s.expect(s.submit("ml", pod(spec("nvidia.com/gpu: 9", ""))), "refused")

	s.write("f/values/clusters/lab.yaml", "gpu: {pools: {burst: {gpus: 10}}}")
	s.reloader.Check()
	s.replace(s.build(t.Context(), s.cluster))
	s.expect(s.submit("ml", pod(spec("nvidia.com/gpu: 9", ""))), "admitted")
}

func TestAnEmptyPoolThatACloudListsTakesPods(t *testing.T) {
	const pools = `[{"name": "burst", "vmSize": "Standard_ND96asr_v4"}]`
	s := newScene(t, func(s *scene, o *Options) { o.Input.Cloud = cloud.Files{"aks-gpu-pools": s.write("pools.json", pools)} })
	s.expect(s.submit("ml", pod(tooMany)), "admitted")
	s.expect(s.submit("ml", pod(spec("nvidia.com/gpu: 8", "nodeSelector: {kubernetes.azure.com/agentpool: other}"))), "refused")

	s.write("pools.json", `[{"name": "burst", "vmSize": "Standard_NC24ads_A100_v4"}]`)
	s.reloader.Check()
	s.replace(s.build(t.Context(), s.cluster))
	s.expect(s.submit("ml", pod(tooMany)), "refused")
	s.expect(s.submit("ml", pod(spec("nvidia.com/gpu: 1", "nodeSelector: {kubernetes.azure.com/agentpool: burst}"))), "admitted")

	s.write("pools.json", "[]")
	s.reloader.Check()
	s.replace(s.build(t.Context(), s.cluster))
	s.expect(s.submit("ml", pod(tooMany)), "refused")
}

func TestTakesOnlyAReviewOfABoundedSize(t *testing.T) {
	s := newScene(t, nil)
	for body, want := range map[string]int{
		"{":  http.StatusBadRequest,
		"{}": http.StatusBadRequest,
		`{"apiVersion": "admission.k8s.io/v1beta1", "request": {}}`: http.StatusBadRequest,
		strings.Repeat(" ", maxReview+1):                            http.StatusRequestEntityTooLarge,
	} {
		recorder := httptest.NewRecorder()
		s.webhookRoutes().ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/validate", strings.NewReader(body)))
		if recorder.Code != want {
			t.Errorf("%.60q: got %d, want %d", body, recorder.Code, want)
		}
	}
}
