package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/testbed"
)

// renderedController starts the program as the installed Deployment would: with its arguments, its account and the files
// of its volume. Only the address differs, since a test listens on loopback. It checks the probes.
func (g *growing) renderedController() *process {
	g.t.Helper()
	const namespace = "gpufleet-system"
	deployment, err := g.Client.AppsV1().Deployments(namespace).Get(g.t.Context(), fleet.ControllerName, metav1.GetOptions{})
	check(g.t, err)
	pod := deployment.Spec.Template.Spec
	volume := pod.Volumes[0].ConfigMap
	config, err := g.Client.CoreV1().ConfigMaps(namespace).Get(g.t.Context(), volume.Name, metav1.GetOptions{})
	check(g.t, err)
	dir := g.t.TempDir()
	for _, item := range volume.Items {
		path := filepath.Join(dir, item.Path)
		check(g.t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(g.t, os.WriteFile(path, []byte(config.Data[item.Key]), 0o400))
	}
	container := pod.Containers[0]
	local := strings.NewReplacer(container.VolumeMounts[0].MountPath, dir, "=:"+strconv.Itoa(int(container.Ports[0].ContainerPort)), "=127.0.0.1:0")
	var args []string
	for _, arg := range container.Args {
		args = append(args, local.Replace(arg))
	}
	if !strings.Contains(strings.Join(args, " "), "=127.0.0.1:0") {
		g.t.Fatalf("the arguments %v do not name the port of the probes", container.Args)
	}
	p := g.commandAs(g.ServiceAccount(namespace, pod.ServiceAccountName), args...).start().says("msg=leading")
	for _, path := range []string{container.LivenessProbe.HTTPGet.Path, container.ReadinessProbe.HTTPGet.Path} {
		if answer := strings.TrimSpace(p.get(path)); answer != "ok" {
			g.t.Errorf("the probe %s gets %q", path, answer)
		}
	}
	return p
}

func testAlerts(t *testing.T, plane *testbed.Plane) {
	g := newGrowing(t, plane, allMIG)
	g.wantPools(gatedPools(allMIG) + "\n  controller: {image: registry.example.org/gpufleet:v1}")
	p := g.renderedController()
	g.launch("right", allMIG.name)
	g.launch("short", allMIG.name, func(n *testbed.Node) { n.GPUs = 1 })
	g.launch("ungated", allMIG.name, untainted)
	g.expectOpen(allMIG, "right")
	p.expectProblem("short", "MissingGPU", "")
	p.expectProblem("ungated", "Drifted", "")
	served := p.get("/metrics")

	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	text, err := os.ReadFile("../../deploy/alerts.yaml")
	check(t, err)
	check(t, yaml.Unmarshal(text, &file))
	metric := regexp.MustCompile(`(?:by \(([^)]+)\) \()?(gpufleet_\w+)(?:\{([^}]+)\})?`)
	for _, rule := range file.Groups[0].Rules {
		uses := metric.FindAllStringSubmatch(rule.Expr, -1)
		if len(uses) == 0 {
			t.Errorf("%s names no metric", rule.Alert)
		}
		for _, use := range uses {
			series := regexp.MustCompile(`(?m)^` + use[2] + `[ {].*`).FindString(served)
			labels := strings.Fields(strings.ReplaceAll(use[1]+" "+use[3], ",", " "))
			if series == "" || slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(series[len(use[2]):], label) }) {
				t.Errorf("%s needs %s with %v, and the controller serves %q", rule.Alert, use[2], labels, series)
			}
		}
	}
}
