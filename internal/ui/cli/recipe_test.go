package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/need"
)

const recipeFleet = `
gpu:
  argocd: {repository: https://git.example/fleet}
  components:
    gpu-operator: {version: v26.7.0}
    nvidia-dra-driver-gpu: {version: 0.4.1, derived: {repository: https://charts.example, version: 0.4.1-derived-1a2b3c4d}}
  pools:
    a: {nodes: [a], model: l40, gpus: 1, advertiser: dra}
  quotas:
    ml: {l40: 1}
`

const (
	renderForArgoCD = "gpufleet render . --target argocd --out rendered"
	commitAll       = "git add --all && git commit --quiet --message change"
)

// A repository has a fleet and its rendered folder, committed.
type repository struct {
	t         *testing.T
	dir, home string
}

func newRepository(t *testing.T) repository {
	need.Program(t, "git")
	r := repository{t: t, dir: t.TempDir(), home: t.TempDir()}
	r.run("git init --quiet && git config user.name test && git config user.email test@example.org")
	r.run("mkdir fleet && touch fleet/lab.yaml && cat > values.yaml <<'END'" + recipeFleet + "END\n" + renderForArgoCD + " && " + commitAll)
	return r
}

func (r repository) try(script string) (string, error) {
	cmd := exec.CommandContext(r.t.Context(), "sh", "-ec", script)
	cmd.Dir = r.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.home, "RUNNER_TEMP=" + r.home, "GORACE=atexit_sleep_ms=0"}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (r repository) run(script string) string {
	r.t.Helper()
	output, err := r.try(script)
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

func TestTheCIRecipeFailsAnEditOfTheRenderedFolder(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join("..", "..", "..", "docs", "check.md"))
	if err != nil {
		t.Fatal(err)
	}
	var recipe string
	for _, step := range regexp.MustCompile(`(?m)^ +- run: (gpufleet .*\n)`).FindAllStringSubmatch(string(manual), -1) {
		recipe += step[1]
	}
	r := newRepository(t)
	r.run(recipe)

	const addClass = `cat >> manifests.yaml <<'END'
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: more
  labels:
    app.kubernetes.io/managed-by: gpufleet
spec:
  selectors:
    - cel:
        expression: "device.driver == 'gpu.nvidia.com'"
END
`
	edit := func(file, expression string) string {
		return "sed '" + expression + "' " + file + " > edited && mv edited " + file
	}
	for name, c := range map[string]struct{ edit, said string }{
		"a DeviceClass that render would keep":  {addClass, "manifests.yaml: this file was changed by hand"},
		"the same, without the checksums":       {addClass + "rm .gpufleet.sha256", ".gpufleet.sha256: this file is missing"},
		"the same, as if a run had been killed": {addClass + "touch INCOMPLETE.gpufleet", "INCOMPLETE.gpufleet"},
		"a quota":                               {edit("manifests.yaml", `s/"1"/"9"/`), "manifests.yaml: this file was changed by hand"},
		"a chart's value":                       {edit("applications.yaml", "s/strategy: mixed/strategy: single/"), "applications.yaml: this file was changed by hand"},
		"gpufleet's mark":                       {edit("namespaces.yaml", "1d"), "namespaces.yaml: gpufleet did not write this file"},
		"an emptied file":                       {": > manifests.yaml", "manifests.yaml is out of date"},
		"a deleted file":                        {"rm manifests.yaml", "manifests.yaml is missing"},
		"an added file":                         {"echo 'directory: {include: \"*\"}' > .argocd-source.yaml", ".argocd-source.yaml was not written by render"},
		"an added folder":                       {"mkdir ../more && cp applications.yaml ../more", "more belongs to no cluster"},
	} {
		t.Run(name, func(t *testing.T) {
			r.t = t
			r.run("git reset --quiet --hard && git clean --quiet --force -d && cd rendered/lab\n" + c.edit)
			if said, err := r.try(recipe); err == nil || !strings.Contains(said, c.said) {
				t.Errorf("the recipe ends with %v, and should say %q:\n%s", err, c.said, said)
			}
		})
	}
}

func TestAPinnedRevisionIsComparedWithGit(t *testing.T) {
	r := newRepository(t)
	r.run("git tag v1 && git branch live")
	first := strings.TrimSpace(r.run("git rev-parse HEAD"))
	expect := func(revision, quota string, outdated bool) {
		t.Helper()
		said := r.run(renderForArgoCD + " --set gpu.quotas.ml.l40=" + quota + ",gpu.argocd.revision=" + revision)
		if strings.Contains(said, "gpu.argocd.revision is "+revision) != outdated {
			t.Errorf("with the quota %s, outdated is %t for %s, and render says:\n%s", quota, outdated, revision, said)
		}
	}
	expect(first, "1", false)
	expect(first, "0", true)
	r.run(commitAll)
	expect(first, "0", true)
	expect("v1", "0", true)
	expect("live", "0", false)
	expect(strings.TrimSpace(r.run("git rev-parse HEAD")), "0", false)
	expect("v1", "1", false)
}
