package render_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/host"
	"gpufleet.dev/gpufleet/internal/testbed/need"
)

const hostsFleet = `gpu:
  profile: self-managed=host-driver
  components: {gpu-operator: {version: v26.7.0}}
  hosts:
    apt:
      driver: {version: 550.1.2, source: apt-package, packages: {nvidia-scratch: 550.1.2-1}}
    image:
      kernel: 6.14.0-1
      driver: {version: 550.1.2, source: preinstalled-package, packages: {nvidia-scratch: 550.1.2-1}}
      toolkit: 1.19.1
      containerd: 2.2.1
      cdiSpec: /var/run/cdi/nvidia.yaml
    toolkit: {toolkit: 1.19.10}
    build:
      driver: {source: local-build}
  pools:
    a: {nodes: [bare, upgraded], model: l40, gpus: 2, host: apt}
    b: {nodes: [good, newer, dkms, other-kernel, stale, no-runtime, asked], model: l40, gpus: 2, host: image}
    t: {nodes: [old-toolkit], model: l40, gpus: 2, host: toolkit}
    c: {nodes: [built], model: l40, gpus: 2, host: build}
`

// toolkitScript records its arguments, and imports a drop-in file as nvidia-ctk 1.18 does.
const toolkitScript = `#!/bin/sh
echo "$@" >> "$0.calls"
for argument; do
	case $argument in
	--help) echo '   --drop-in-config string' ;;
	--config=*) config=${argument#*=} ;;
	--drop-in-config=*) echo "imports = [\"$(dirname "${argument#*=}")/*.toml\"]" > "$config" ;;
	esac
done
`

// The playbook runs the real apt and dpkg, each host on a scratch root of its own
// with an archive of empty packages. nvidia-ctk is a script that records its arguments.
func TestThePlaybookOnScratchRoots(t *testing.T) {
	lab := newLab(t, hostsFleet)
	lab.write("archive/Packages", lab.pack("nvidia-scratch=550.1.2-1")+lab.pack("nvidia-scratch=560.1.2-1")+
		lab.pack("nvidia-container-toolkit=1.19.1-1")+lab.pack("linux-headers-6.14.0-1=6.14.0-1"))
	const pinned = "nvidia-scratch=550.1.2-1"
	const newer = "nvidia-scratch=560.1.2-1"
	for host, installed := range map[string]string{"bare": "", "upgraded": newer, "newer": newer} {
		lab.machine(host, installed)
	}
	for _, host := range []string{"good", "dkms", "other-kernel", "stale", "no-runtime", "asked", "old-toolkit", "built"} {
		lab.machine(host, pinned)
	}
	lab.write("upgraded/sys/module/nvidia/version", "560.1.2\n")
	lab.write("dkms/lib/modules/6.14.0-1/modules.dep", "updates/dkms/nvidia.ko.xz:\n")
	lab.write("other-kernel/proc/sys/kernel/osrelease", "6.14.0-10\n")
	for _, host := range []string{"stale", "asked"} {
		lab.write(host+"/run/cdi/nvidia.yaml", "hostPath: /usr/lib/libcuda.so.535.1.2\n")
	}
	for _, host := range []string{"no-runtime", "asked"} {
		lab.write(host+"/etc/containerd/config.toml", "# [plugins.cri.containerd.runtimes.nvidia]\n")
	}
	lab.write("out/c/host_vars/asked.yaml", "{gpufleet_generate_cdi: true, gpufleet_configure_containerd: true}")

	log := lab.play()
	for host, want := range map[string]struct{ refusal, state string }{
		"bare":         {"", "550.1.2-1 held"},
		"upgraded":     {"The loaded driver is 560.1.2", "550.1.2-1 held"},
		"good":         {"", "550.1.2-1 held"},
		"asked":        {"", "550.1.2-1 held"},
		"stale":        {"is not of driver 550.1.2", "550.1.2-1 held"},
		"no-runtime":   {"containerd has no NVIDIA runtime", "550.1.2-1 held"},
		"newer":        {"the host has .*nvidia-scratch=560.1.2-1", "560.1.2-1"},
		"dkms":         {"updates/dkms/nvidia.ko.xz, which is in none of the pinned packages", "550.1.2-1"},
		"other-kernel": {"and 6.14.0-10 runs", "550.1.2-1"},
		"old-toolkit":  {"toolkit 1.19.10, and the host has 1.19.1-1", "550.1.2-1"},
		"built":        {"is a local-build", "550.1.2-1"},
	} {
		outcome := `(?m)^` + host + ` +: .* failed=0`
		if want.refusal != "" {
			outcome = `(?m)^fatal: \[` + host + `\].*` + want.refusal
		}
		if !regexp.MustCompile(outcome).MatchString(log) {
			t.Errorf("the log has no %s", outcome)
		}
		if got := lab.state(host); got != want.state {
			t.Errorf("%s has %q, want %q", host, got, want.state)
		}
		if excluded := strings.Contains(lab.read(host+"/etc/apt/apt.conf.d/51gpufleet"), `"nvidia-scratch$";`); excluded != strings.HasSuffix(want.state, "held") {
			t.Errorf("%s: kept out of unattended upgrades: %t", host, excluded)
		}
		if calls := lab.read(host + "/usr/bin/nvidia-ctk.calls"); (calls != "") != (host == "asked") {
			t.Errorf("%s: nvidia-ctk was called with %q", host, calls)
		}
	}
	if calls := lab.read("asked/usr/bin/nvidia-ctk.calls"); !strings.Contains(calls, "cdi generate") || !strings.Contains(calls, "runtime configure") {
		t.Errorf("asked for both, nvidia-ctk was called with %q", calls)
	}
	if dropIn := "--drop-in-config=" + lab.path("asked/etc/containerd/conf.d/"); !strings.Contains(lab.read("asked/usr/bin/nvidia-ctk.calls"), dropIn) {
		t.Errorf("nvidia-ctk was not given %s", dropIn)
	}
	if config := lab.read("asked/etc/containerd/config.toml"); !strings.Contains(config, `["/etc/containerd/conf.d/*.toml"]`) {
		t.Errorf("the mounted system will not find its drop-in file: %s", config)
	}
	again := lab.play("--limit", "bare,good")
	if unchanged := regexp.MustCompile(`changed=0 +unreachable=0 +failed=0`); len(unchanged.FindAllString(again, -1)) != 2 {
		t.Errorf("a second run changed something:\n%s", again)
	}
	if t.Failed() {
		t.Log(log)
	}
}

// A lab is a folder with an archive, a rendered fleet and a root for each host.
type lab struct {
	*testing.T
	dir string
}

func newLab(t *testing.T, fleet string) *lab {
	need.Time(t)
	for _, program := range []string{"ansible-playbook", "apt-get", "dpkg-deb"} {
		need.Program(t, program)
	}
	l := &lab{t, t.TempDir()}
	// APT_CONFIG is read before all else, so apt runs none of this machine's hooks.
	l.write("apt.conf", `Dir "`+l.path("nowhere")+`"; APT::Sandbox::User "root";`)
	l.declare(fleet)
	return l
}

// render renders a fleet with those values.
func (l *lab) render(fleet string) (*render.Folder, error) {
	l.write("fleet/fleet/c.yaml", "valueFiles: []")
	l.write("fleet/values.yaml", fleet)
	result, err := engine.Load(l.Context(), engine.Request{Paths: []string{l.path("fleet")}})
	l.must(err)
	return render.Ansible.Render(render.Input{Result: result.Clusters[0].Result})
}

// declare writes the inventory and the playbook of a fleet.
func (l *lab) declare(fleet string) {
	folder, err := l.render(fleet)
	l.must(err)
	_, err = render.Write(l.path("out"), []*render.Folder{folder})
	l.must(err)
}

// pack builds a package with more fields of control, and returns its entry in the archive's index.
func (l *lab) pack(pin string, fields ...string) string { return l.packIn("archive", pin, fields...) }

func (l *lab) packIn(archive, pin string, fields ...string) string {
	name, version, _ := strings.Cut(pin, "=")
	fields = append(fields, "Package: "+name, "Version: "+version, "Architecture: all", "Maintainer: none", "Description: empty\n")
	control := strings.Join(fields, "\n")
	l.write("build/"+pin+"/DEBIAN/control", control)
	if name == "nvidia-scratch" {
		l.write("build/"+pin+"/lib/modules/6.14.0-1/kernel/nvidia.ko", "")
	}
	l.must(os.MkdirAll(l.path(archive), 0o755))
	l.run("dpkg-deb", "--root-owner-group", "--build", l.path("build/"+pin), l.path(archive+"/"+pin+".deb"))
	return control + "Filename: ./" + pin + ".deb\n" + l.checksum(archive+"/"+pin+".deb") + "\n"
}

func (l *lab) checksum(name string) string {
	data := l.read(name)
	return fmt.Sprintf("Size: %d\nSHA256: %x\n", len(data), sha256.Sum256([]byte(data)))
}

// machine makes the root of a healthy host with one version of the driver, or none.
func (l *lab) machine(host, driver string) {
	l.bareMachine(host, "6.14.0-1")
	for name, content := range map[string]string{
		"sys/module/nvidia/version":        "550.1.2\n",
		"lib/modules/6.14.0-1/modules.dep": "kernel/nvidia-uvm.ko: kernel/nvidia.ko\nkernel/nvidia.ko:\n",
		"run/cdi/nvidia.yaml":              "hostPath: /usr/lib/libcuda.so.550.1.2\n",
		"etc/containerd/config.toml":       `[plugins."io.containerd.cri.v1.runtime".containerd.runtimes."nvidia"]`,
		"usr/bin/nvidia-ctk":               toolkitScript,
	} {
		l.write(host+"/"+name, content)
	}
	install := []string{"--root=" + l.path(host), "--log=" + l.path(host+"/var/log/dpkg.log"), "--install", l.path("archive/nvidia-container-toolkit=1.19.1-1.deb")}
	if driver != "" {
		install = append(install, l.path("archive/"+driver+".deb"))
	}
	l.run("dpkg", install...)
}

// bareMachine makes the root of a host that has a kernel and a source for apt, and neither packages nor lists.
func (l *lab) bareMachine(host, kernel string) {
	l.write(host+"/etc/os-release", "ID=debian\n")
	l.write(host+"/proc/sys/kernel/osrelease", kernel+"\n")
	l.write(host+"/etc/apt/sources.list", "deb [trusted=yes] file:"+l.path("archive")+" ./\n")
	l.write(host+"/var/lib/dpkg/status", "")
	for _, dir := range strings.Fields(`etc/apt/apt.conf.d etc/apt/preferences.d etc/apt/sources.list.d
		var/lib/dpkg/info var/lib/dpkg/updates var/lib/apt/lists/partial var/cache/apt/archives/partial var/log/apt`) {
		l.must(os.MkdirAll(l.path(host+"/"+dir), 0o755))
	}
}

// play returns the log of a run, in which some hosts may have failed.
func (l *lab) play(args ...string) string {
	vars := `{"gpufleet_root": "` + l.dir + `/{{ inventory_hostname }}", "ansible_become": false, "ansible_python_interpreter": "{{ ansible_playbook_python }}"}`
	args = append(args, "--connection=local", "-e", vars, "-i", l.path("out/c/"+render.InventoryFile), l.path("out/c/"+render.PlaybookFile))
	log, _ := l.command("ansible-playbook", args...).CombinedOutput()
	return string(log)
}

func (l *lab) state(node string) string {
	read, _, err := host.ReadHost(l.path(node), node)
	l.must(err)
	if read.Get(snapshot.HoldPrefix+"nvidia-scratch") == "true" {
		return read.Get(snapshot.PackagePrefix+"nvidia-scratch") + " held"
	}
	return read.Get(snapshot.PackagePrefix + "nvidia-scratch")
}

func (l *lab) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.Context(), name, args...)
	cmd.Dir = l.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin", "HOME=" + l.dir, "LC_ALL=C.UTF-8", "ANSIBLE_PIPELINING=1", "ANSIBLE_REMOTE_TEMP=" + l.path("tmp"),
		"APT_CONFIG=" + l.path("apt.conf"), "DPKG_FORCE=not-root,downgrade,script-chrootless", "DPKG_ROOT=" + l.path("nowhere"),
	}
	return cmd
}

func (l *lab) run(name string, args ...string) {
	if log, err := l.command(name, args...).CombinedOutput(); err != nil {
		l.Fatalf("%s: %v\n%s", name, err, log)
	}
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) write(name, content string) {
	l.must(os.MkdirAll(filepath.Dir(l.path(name)), 0o755))
	l.must(os.WriteFile(l.path(name), []byte(content), 0o755))
}

func (l *lab) read(name string) string {
	data, _ := os.ReadFile(l.path(name)) // a file that is missing reads as empty
	return string(data)
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}
