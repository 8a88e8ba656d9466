package render_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	bareKernel = "6.12.48+deb13-amd64"
	hostDriver = "gpu:\n  profile: self-managed=host-driver\n  components: {gpu-operator: {version: v26.7.0}}\n"
)

// bareFleet declares a version of the driver and of the toolkit.
func bareFleet(driver, toolkit string) string {
	return hostDriver + fmt.Sprintf(`  hosts:
    rack:
      kernel: %s
      driver: {version: %s, source: apt-package, packages: {nvidia-driver: %[2]s-2}}
      toolkit: %s
      containerd: 2.2.1
    open: {driver: {source: apt-package, packages: {nvidia-driver: %[2]s-2}}, toolkit: "1.19"}
    no-module: {driver: {source: apt-package, packages: {libnvidia-ml1: %[2]s-2}}}
  pools:
    a: {nodes: [bare, no-repository, other-flavor], model: l40, gpus: 2, host: rack}
    b: {nodes: [open, old-kernel], model: l40, gpus: 2, host: open}
    c: {nodes: [no-module], model: l40, gpus: 2, host: no-module}
`, bareKernel, driver, toolkit)
}

// dkmsScript is the postinst of the driver. Like DKMS, it builds nothing without the headers, and succeeds.
const dkmsScript = `#!/bin/sh
modules=$DPKG_ROOT/lib/modules/` + bareKernel + `
if [ -e "$modules/build" ]; then echo updates/dkms/nvidia-current.ko.xz: > "$modules/modules.dep"; fi
`

// stockDistribution fills the archive with two drivers and the headers of one kernel.
func (l *lab) stockDistribution() {
	headers := "linux-headers-" + bareKernel + "=6.12.48-1"
	l.write("build/"+headers+"/lib/modules/"+bareKernel+"/build", "")
	index := l.pack(headers)
	for _, version := range []string{"550.1.2-2", "560.1.2-2"} {
		l.write("build/nvidia-driver="+version+"/DEBIAN/postinst", dkmsScript)
		index += l.pack("nvidia-driver="+version, "Recommends: linux-headers-"+bareKernel) + l.pack("libnvidia-ml1="+version)
	}
	l.write("archive/Packages", index)
}

// stockToolkit makes a signed repository that is laid out as NVIDIA's, and returns its URL.
func (l *lab) stockToolkit() string {
	arch, err := l.command("dpkg", "--print-architecture").Output()
	l.must(err)
	dir := "nvidia/stable/deb/" + strings.TrimSpace(string(arch))
	index := ""
	for _, version := range []string{"1.19.1-1", "1.19.10-1", "1.20.0-3"} {
		equal := " (= " + version + ")"
		l.write("build/nvidia-container-toolkit-base="+version+"/usr/bin/nvidia-ctk", configureScript)
		index += l.packIn(dir, "nvidia-container-toolkit="+version, "Depends: nvidia-container-toolkit-base"+equal+", libnvidia-container-tools"+equal) +
			l.packIn(dir, "nvidia-container-toolkit-base="+version) +
			l.packIn(dir, "libnvidia-container-tools="+version, "Depends: libnvidia-container1 (>= "+version+")") +
			l.packIn(dir, "libnvidia-container1="+version)
	}
	l.write(dir+"/Packages", index)
	var size int
	var digest string
	_, err = fmt.Sscanf(l.checksum(dir+"/Packages"), "Size: %d\nSHA256: %s", &size, &digest)
	l.must(err)
	l.write(dir+"/Release", fmt.Sprintf("Date: Thu, 01 Jan 2015 00:00:00 UTC\nSHA256:\n %s %d Packages\n", digest, size))

	l.Cleanup(func() { // gpg leaves an agent for the lab's home.
		agent := exec.Command("gpgconf", "--homedir", l.path(".gnupg"), "--kill", "gpg-agent")
		l.must(agent.Run())
	})
	l.run("gpg", "--batch", "--passphrase=", "--quick-generate-key", "lab", "ed25519", "sign")
	l.run("gpg", "--armor", "--output", l.path("nvidia/gpgkey"), "--export")
	l.run("gpg", "--output", l.path(dir+"/InRelease"), "--clearsign", l.path(dir+"/Release"))
	return "file://" + l.path("nvidia")
}

// configureScript stands in for nvidia-ctk runtime configure.
const configureScript = `#!/bin/sh
for argument; do
	case $argument in --config=*) echo '[plugins.cri.containerd.runtimes.nvidia]' > "${argument#*=}" ;; esac
done
`

// packages returns a host's packages as name=version, with " loose" after one that is not both installed and held.
func (l *lab) packages(host string) []string {
	out, err := l.command("dpkg-query", "--admindir="+l.path(host+"/var/lib/dpkg"), "--show", `--showformat=${Package}=${Version} ${Status}\n`).Output()
	l.must(err)
	var packages []string
	for line := range strings.Lines(string(out)) {
		pin, status, _ := strings.Cut(strings.TrimSpace(line), " ")
		if status != "hold ok installed" {
			pin += " loose"
		}
		packages = append(packages, pin)
	}
	return packages
}

func wholeSet(driver, toolkit string) []string {
	return []string{
		"libnvidia-container-tools=" + toolkit, "libnvidia-container1=" + toolkit, "linux-headers-" + bareKernel + "=6.12.48-1",
		"nvidia-container-toolkit=" + toolkit, "nvidia-container-toolkit-base=" + toolkit, "nvidia-driver=" + driver,
	}
}

// expect checks that a host's line in the log matches outcome, and that it has exactly those packages.
func (l *lab) expect(log, host, outcome string, packages []string) {
	l.Helper()
	if !regexp.MustCompile(`(?m)^(fatal: \[)?` + host + `[] ].*` + outcome).MatchString(log) {
		l.Errorf("%s: the log has no %s\n%s", host, outcome, log)
	}
	if got := l.packages(host); !slices.Equal(got, packages) {
		l.Errorf("%s has %q, want %q", host, got, packages)
	}
}

func TestThePlaybookBringsUpABareHost(t *testing.T) {
	need.Program(t, "gpg")
	lab := newLab(t, bareFleet("550.1.2", "v1.19.1"))
	lab.stockDistribution()
	repository := lab.stockToolkit()
	for _, host := range []string{"bare", "no-repository", "open", "no-module"} {
		lab.bareMachine(host, bareKernel)
	}
	lab.bareMachine("other-flavor", bareKernel+"-64k")
	lab.bareMachine("old-kernel", "6.12.9-amd64")
	lab.write("bare/etc/apt/sources.list.d/off.list", "#deb "+repository+"/stable/deb/$(ARCH) /\n")
	lab.write("bare/etc/containerd/config.toml", "version = 3\n")
	for _, host := range []string{"bare", "open", "old-kernel"} {
		lab.write("out/c/host_vars/"+host+".yaml", "{gpufleet_configure_containerd: true, gpufleet_toolkit_repository: '"+repository+"'}")
	}
	// This host has the repository already, and a second source for it would break apt.
	lab.write("open/etc/apt/sources.list.d/nvidia.list", "deb [signed-by="+lab.path("key.asc")+"] "+repository+"/stable/deb/$(ARCH) /\n")
	lab.write("key.asc", lab.read("nvidia/gpgkey"))

	const reboot = "Drain the node, reboot it"
	log := lab.play()
	lab.expect(log, "bare", "The loaded driver is none.*"+reboot, wholeSet("550.1.2-2", "1.19.1-1"))
	lab.expect(log, "open", reboot, wholeSet("550.1.2-2", "1.19.10-1"))
	lab.expect(log, "no-repository", "no package was changed.*nvidia-container.*-e gpufleet_toolkit_repository=", nil)
	lab.expect(log, "old-kernel", "no package was changed.*Unable to locate package linux-headers-6.12.9-amd64", nil)
	lab.expect(log, "other-flavor", "and .*-64k runs", nil)
	lab.expect(log, "no-module", "has no NVIDIA module", []string{"libnvidia-ml1=550.1.2-2", "linux-headers-" + bareKernel + "=6.12.48-1"})
	if config := lab.read("bare/etc/containerd/config.toml"); !strings.Contains(config, "runtimes.nvidia") {
		t.Errorf("containerd was not configured before the reboot: %s", config)
	}
	if excluded := lab.read("bare/etc/apt/apt.conf.d/51gpufleet"); strings.Count(excluded, `$";`) != len(wholeSet("", "")) {
		t.Errorf("not every package is kept out of unattended upgrades:\n%s", excluded)
	}

	lab.write("bare/sys/module/nvidia/version", "550.1.2\n")
	upgrade, err := lab.command("apt-get", "-o", "Dir="+lab.path("bare"), "--simulate", "dist-upgrade").CombinedOutput()
	if err != nil || !strings.Contains(string(upgrade), "0 upgraded, 0 newly installed, 0 to remove and 5 not upgraded") {
		t.Errorf("the holds do not stop an upgrade: %v\n%s", err, upgrade)
	}
	lab.expect(lab.play("--limit=bare"), "bare", "changed=0 +unreachable=0 +failed=0", wholeSet("550.1.2-2", "1.19.1-1"))

	lab.declare(bareFleet("560.1.2", "1.20.0"))
	lab.expect(lab.play("--limit=bare"), "bare", "The loaded driver is 550.1.2.*"+reboot, wholeSet("560.1.2-2", "1.20.0-3"))
}

func TestTheInventoryNamesWhatAHostNeedsBesideItsDriver(t *testing.T) {
	others := func(version string) string {
		return fmt.Sprintf(`"libnvidia-container-tools":%q,"libnvidia-container1":%[1]q,`, version)
	}
	all := func(version string) string {
		return "{" + others(version) + fmt.Sprintf(`"nvidia-container-toolkit":%q,"nvidia-container-toolkit-base":%[1]q}`, version)
	}
	for _, c := range []struct{ host, listed, want string }{
		{"kernel: 6.8.0-45-generic", "", "linux-headers-6.8.0-45-generic {} []"},
		{"kernel: 6.8.0-45", "", " {} [host h declares no whole kernel release"},
		{"toolkit: 1.19.1", "", all("1.19.1-*")},
		{"toolkit: 1.19.1-2", "", all("1.19.1-2")},
		{"toolkit: v1.20.0-rc.1", "", all("1.20.0~rc.1-*")},
		{"kernel: 6.8.0-45-generic, toolkit: '1.19'", "", all("1.19.*") + " [host h declares only the toolkit's series"},
		{"toolkit: 1.19.1", "nvidia-container-toolkit: 1.19.1-2", "{" + others("1.19.1-2") + `"nvidia-container-toolkit-base":"1.19.1-2"}`},
		{"mps: false", "nvidia-container-toolkit: 1.19.1-2", others("1.19.1-2")},
		{"toolkit: 1.19.1", "nvidia-container-toolkit-base: 1.19.1-1", " {} "},
		{"toolkit: 1.19.1", "nvidia-container-toolkit: 1.19.1+dfsg-0ubuntu1", " {} "},
		{"toolkit: 1.19.1", "nvidia-container-toolkit: 1.19.10-1", "declares the toolkit 1.19.1, and lists nvidia-container-toolkit at 1.19.10-1"},
		{"toolkit: 1.10.0", "", "whose packages cannot be told"},
		{"toolkit: v1.17.8-ubuntu20.04", "", "or list nvidia-container-toolkit"},
	} {
		lab := &lab{t, t.TempDir()}
		folder, err := lab.render(hostDriver + "  pools: {a: {nodes: [gpu-1], model: l40, gpus: 2, host: h}}\n" +
			"  hosts: {h: {" + c.host + ", driver: {source: apt-package, packages: {nvidia-driver: 550.1.2-2, " + c.listed + "}}}}")
		got := fmt.Sprint(err)
		if err == nil {
			vars := values.MustParse(string(folder.File(render.InventoryFile))).At("gpu_host.hosts.gpu-1.gpufleet")
			toolkit, err := vars.Get("toolkit_packages").MarshalJSON()
			lab.must(err)
			got = fmt.Sprintf("%s %s %s", vars.Get("headers").Text(), toolkit, folder.Notes)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s, listing %s\nwant %s\n got %s", c.host, c.listed, c.want, got)
		}
	}
}
