package cli

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/secret"
)

var secretSeeds = flag.Int("secret-seeds", 2, "how many inputs of each kind to plant secrets in")

const (
	campusDump  = "campus/snapshots/campus.yaml"
	campusLayer = "campus/values/clusters/campus.yaml"
)

var formatsOf = map[string][]string{
	"check":   {"text", "json", "yaml", "sarif", "junit", "github"},
	"show":    {"text", "json", "yaml", "html", "markdown"},
	"plan":    {"text", "json", "html", "markdown"},
	"explain": {"text", "json", "yaml"},
	"fit":     {"text", "json", "yaml"},
}

func TestNoPlantedSecretLeaves(t *testing.T) {
	need.Time(t)
	for name, try := range map[string]func(planter){
		"by a finding":           planter.findings,
		"by an error":            planter.unreadable,
		"by a fleet":             planter.fleet,
		"by --set":               planter.set,
		"by a workload":          planter.workloads,
		"by a snapshot":          planter.snapshot,
		"by import, then render": planter.importAndRender,
		"by a render for GitOps": planter.renderForGit,
	} {
		for seed := range uint64(*secretSeeds) {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				t.Parallel()
				p := planter{rand.New(rand.NewPCG(seed, 0)), t, t.TempDir()}
				p.must(os.CopyFS(p.dir, os.DirFS("../../../examples")))
				try(p)
			})
		}
	}
}

// run fails if the program ends with another status, or if a secret is in its output or under the folder out.
func (p planter) run(statuses string, args ...string) string {
	p.t.Helper()
	cmd := exec.Command("gpufleet", args...)
	cmd.Dir = p.dir
	cmd.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(p.dir, "no-kubeconfig"), "GORACE=atexit_sleep_ms=0")
	printed, _ := cmd.CombinedOutput()
	if status := fmt.Sprint(cmd.ProcessState.ExitCode()); !slices.Contains(strings.Fields(statuses), status) {
		p.t.Errorf("%q: status %s, want %s:\n%s", args, status, statuses, printed)
	}
	if leaks := planted.FindAllString(string(printed)+p.written(), 3); leaks != nil {
		p.t.Errorf("%q shows:\n%s", args, strings.Join(leaks, "\n"))
	}
	return string(printed)
}

func (p planter) written() string {
	var all strings.Builder
	p.must(os.MkdirAll(filepath.Join(p.dir, "out"), 0o700))
	p.must(filepath.WalkDir(filepath.Join(p.dir, "out"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		all.Write(text)
		return err
	}))
	return all.String()
}

// runFormats returns the output of each format.
func (p planter) runFormats(statuses string, args ...string) []string {
	p.t.Helper()
	var outputs []string
	for _, format := range formatsOf[args[0]] {
		outputs = append(outputs, p.run(statuses, slices.Concat(args, []string{"-o", format})...))
	}
	return outputs
}

// expect checks that each output contains text, so that a test cannot pass because the
// program stopped before it reached the secret.
func (p planter) expect(text string, outputs ...string) {
	p.t.Helper()
	for _, output := range outputs {
		if !strings.Contains(output, text) {
			p.t.Errorf("want %s in:\n%s", text, output)
		}
	}
}

func (p planter) findings() {
	for i, doc := range p.wrappings(p.badValues) {
		file := p.write("planted.yaml", doc)
		p.expect(secret.Masked, p.run("1", "check", file))
		if i == p.IntN(i+1) {
			p.expect(secret.Masked, p.runFormats("1", "check", file)...)
			p.runFormats("1", "show", file, campusDump)
		}
	}
}

func (p planter) unreadable() {
	for _, text := range []string{
		"driver:\n  " + p.key() + ": *" + p.word() + "\n",
		"driver:\n  " + p.key() + ": !!int " + p.word() + "\n",
		"driver:\n  " + p.key() + ": \"" + p.word() + "\n",
		"driver:\n  env:\n  - name: TOKEN\n    value: " + p.word() + ": " + p.word() + "\n",
		`{"driver": {"` + p.key() + `": ` + p.word() + `", "a": 1}}`,
		p.text(object{"apiVersion": "v1", "kind": "Pod", "metadata": object{"name": "a", "uid": "a"}, "spec": object{"containers": p.url()}}),
	} {
		file := p.writeText("planted.yaml", text)
		p.run("0 2", "check", file)
		p.run("2", "snapshot", "--from", file)
	}
	p.run("2", "check", "campus", "--set", "gpu."+p.key()+"="+p.word()+","+p.word())
	p.run("2", "check", p.url())
}

func (p planter) plantInFleet(values object) {
	layer := p.read(campusLayer)
	layer["gpu"].(object)["components"].(object)["gpu-operator"] = object{"repository": p.url(), "values": values}
	p.write(campusLayer, layer)
}

func (p planter) fleet() {
	for _, values := range []object{p.values(), p.badValues()} {
		p.plantInFleet(values)
		p.runFormats("0 1", "check", "campus", "--cluster", "campus")
		p.runFormats("0 1", "plan", "campus", campusDump, "--cluster", "campus", "--save", "out/plan.json")
		p.expect(secret.Masked, p.runFormats("0", "explain", "campus", "gpu.components.gpu-operator", "--cluster", "campus")...)
		p.run("0", "explain", "campus", "gpu.components.gpu-operator.values.toolkit.env")
	}
}

func (p planter) set() {
	const operator = "gpu.components.gpu-operator."
	sets := []string{
		"--cluster", "campus", "--set", operator + "repository=" + p.url(),
		"--set", operator + "values.driver.env[0].value=" + p.word(),
		"--set", operator + "values.driver.env[0].name=MIRROR_TOKEN," + operator + "values.driver.args={--token=" + p.word() + "}",
	}
	p.expect("gpufleet apply", p.runFormats("0", append([]string{"plan", "campus", campusDump}, sets...)...)...)
	p.expect(secret.Masked, p.runFormats("0", append([]string{"explain", "campus", "driver.env"}, sets...)...)...)
}

func (p planter) workloads() {
	pod := object{"apiVersion": "v1", "kind": "Pod", "metadata": object{"name": "a", "namespace": "ml"}, "spec": p.podSpec("app")}
	file := p.write("planted.yaml", pod)
	p.expect("nvidia.com/none", p.runFormats("1", "fit", file, campusDump)...)
	p.run("0 1", "check", file, campusDump)

	pod["spec"] = p.podSpec("app")
	pod["status"] = object{"phase": "Pending"}
	p.run("0 1", "check", p.writeDump(p.badValues(), pod))
}

// writeDump adds settings to the ClusterPolicy of campus, and more objects to its dump.
func (p planter) writeDump(settings object, more ...any) string {
	items := p.read(campusDump)["objects"].(list)
	for _, item := range items {
		if item := item.(object); item["kind"] == "ClusterPolicy" {
			spec := item["spec"].(object)
			maps.Copy(settings, object{"devicePlugin": spec["devicePlugin"]})
			maps.Copy(spec, settings)
		}
	}
	return p.write("dump.yaml", object{"apiVersion": "v1", "kind": "List", "items": append(items, more...)})
}

func (p planter) snapshot() {
	dump := p.read(p.writeDump(p.hiddenValues(), p.hiddenObjects()...))
	for _, item := range dump["items"].(list) {
		item.(object)["metadata"].(object)["annotations"] = p.notes()
	}
	p.run("0", "snapshot", "--from", p.write("dump.yaml", dump), "--out", "out/snapshot.yaml")
	p.expect("HelmRelease", p.written())
	if again := p.run("0", "snapshot", "--from", "out/snapshot.yaml"); again != p.written() {
		p.t.Errorf("the snapshot is:\n%s\nand the snapshot of that:\n%s", p.written(), again)
	}

	places := regexp.MustCompile(`(?m)^ *"(file|line|column)": .*\n|"(dump|out/snapshot)\.yaml"`)
	for _, command := range [][]string{{"check"}, {"show"}, {"plan", "campus", "--cluster", "campus"}, {"fit", "workloads/course.yaml"}} {
		result := func(source string) string {
			return places.ReplaceAllString(p.run("0 1", slices.Concat(command, []string{source, "-o", "json"})...), "")
		}
		if ofDump, ofSnapshot := result("dump.yaml"), result("out/snapshot.yaml"); ofDump != ofSnapshot {
			p.t.Errorf("%s of the dump:\n%s\nof its snapshot:\n%s", command, ofDump, ofSnapshot)
		}
	}
}

func (p planter) importAndRender() {
	sources := [][]string{{p.writeDump(p.values())}}
	for i, doc := range p.wrappings(p.values) {
		sources = append(sources, []string{p.write(fmt.Sprint("planted-", i, ".yaml"), doc), campusDump})
	}
	p.run("0", "snapshot", "--from", "dump.yaml", "--out", "snapshot.yaml")
	for i, source := range append(sources, []string{"snapshot.yaml"}) {
		fleet := fmt.Sprint("out/fleet-", i)
		p.expect("driver.env[0].value", p.run("0 1", append([]string{"import", "--out", fleet}, source...)...))
		p.expect("must be supplied", p.run("1", "render", fleet, "--out", "out/rendered"))
	}
}

func (p planter) renderForGit() {
	p.plantInFleet(p.values())
	for _, target := range []string{"argocd", "flux", "acm"} {
		p.expect("has a credential", p.run("1", "render", "campus", "--cluster", "campus", "--target", target, "--out", "out/"+target))
	}
}
