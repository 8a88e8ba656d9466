package testbed

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/internal/testbed/chart"
	"gpufleet.dev/gpufleet/internal/testbed/need"
)

// ChartsVariable names a folder with NVIDIA's charts, as helm pull writes them.
const ChartsVariable = "GPUFLEET_CHARTS"

// helmWrapper runs the real Helm, but fetches every chart from one local repository.
const helmWrapper = `#!/bin/sh
previous=
for argument; do
	shift
	case $previous:$argument in
	--repo:*) set -- "$@" "$CHART_MIRROR" ;;
	*:oci://*) set -- "$@" "${argument##*/}" --repo "$CHART_MIRROR" ;;
	*) set -- "$@" "$argument" ;;
	esac
	previous=$argument
done
exec "$REAL_HELM" "$@"
`

// A Shell runs commands as a cluster administrator, with the real helm and kubectl. Helm installs
// NVIDIA's charts if ChartsVariable is set, and otherwise the test bed's substitutes.
type Shell struct {
	// Dir is the working directory.
	Dir string
	// Env lists NAME=VALUE entries. If a name is repeated, the last entry wins.
	Env []string
	bed *Bed
}

// Shell returns a Shell in an empty directory, with folders first in its PATH. It
// skips the test if helm or kubectl is missing.
func (b *Bed) Shell(folders ...string) *Shell {
	b.t.Helper()
	helm := need.Program(b.t, "helm")
	need.Program(b.t, "kubectl")
	home := b.t.TempDir()
	b.must(os.WriteFile(filepath.Join(home, "helm"), []byte(helmWrapper), 0o755))
	charts := b.t.TempDir()
	mirror := httptest.NewServer(http.FileServer(http.Dir(charts)))
	b.t.Cleanup(mirror.Close)
	path := strings.Join(append(folders, home, os.Getenv("PATH")), string(os.PathListSeparator))
	s := &Shell{bed: b, Dir: charts, Env: []string{
		"PATH=" + path, "HOME=" + home, "REAL_HELM=" + helm, "CHART_MIRROR=" + mirror.URL,
		"KUBECONFIG=" + b.Kubeconfig(b.Proxy().Config(b.Admin)),
	}}
	if folder := os.Getenv(ChartsVariable); folder != "" {
		b.must(os.CopyFS(charts, os.DirFS(folder)))
		// NVIDIA's CRDs replace the simulator's, which validates almost nothing.
		s.Run("helm show crds gpu-operator-v26.7.0.tgz | kubectl apply --server-side --force-conflicts --field-manager helm --filename -")
	} else {
		b.must(os.CopyFS(charts, chart.ForHelm))
		s.Run("helm package */")
	}
	s.Run("helm repo index .")
	s.Dir = b.t.TempDir()
	return s
}

// Try runs a command line, and returns what it printed and its exit status.
func (s *Shell) Try(line string) (output string, status int) {
	s.bed.t.Helper()
	cmd := exec.CommandContext(s.bed.t.Context(), "sh", "-ec", line)
	cmd.Dir = s.Dir
	cmd.Env = s.Env
	text, err := cmd.CombinedOutput()
	s.bed.t.Logf("$ %s\n%s", line, text)
	if cmd.ProcessState == nil {
		s.bed.must(err)
	}
	return string(text), cmd.ProcessState.ExitCode()
}

// Run runs a command line that must succeed, and returns what it printed.
func (s *Shell) Run(line string) string {
	s.bed.t.Helper()
	output, status := s.Try(line)
	if status != 0 {
		s.bed.must(fmt.Errorf("%s: exit status %d", line, status))
	}
	return output
}

// Write puts a file in the working directory.
func (s *Shell) Write(name, text string) {
	s.bed.t.Helper()
	path := filepath.Join(s.Dir, name)
	s.bed.must(os.MkdirAll(filepath.Dir(path), 0o755))
	s.bed.must(os.WriteFile(path, []byte(text), 0o644))
}
