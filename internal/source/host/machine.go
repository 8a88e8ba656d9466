// Package host measures a machine by reading its files.
package host

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// ReadHost measures the machine whose file system is mounted at dir. It only reads files,
// and runs nothing. If node is empty, the machine's host name is used. The warnings name
// the files that could not be read; the measurements that depend on them are left out.
func ReadHost(dir, node string) (host snapshot.Host, warnings []string, err error) {
	info, err := os.Stat(dir)
	if err != nil {
		return snapshot.Host{}, nil, err
	}
	if !info.IsDir() {
		return snapshot.Host{}, nil, fmt.Errorf("%s is not a directory", dir)
	}
	r := &root{dir: dir}
	host = snapshot.Host{Node: node, Data: snapshot.Data{}}
	for _, probe := range []func(*root) map[string]string{system, kernel, driver, module, packages, toolkit, cdi, runtimes, mps} {
		before := len(r.readErrors)
		data := probe(r)
		// Discard the result of a probe that could not read a file: it might report something as absent that is there.
		if len(r.readErrors) == before {
			maps.Copy(host.Data, toData(data))
		}
	}
	if host.Get(snapshot.KeyOS) == "" && host.Get(snapshot.KeyKernel) == "" {
		return snapshot.Host{}, nil, fmt.Errorf("%s is not the root of a Linux system: it has neither etc/os-release nor proc", dir)
	}
	if node == "" {
		// The kubelet names a node after its lower-cased host name.
		host.Node = strings.ToLower(cmp.Or(r.line("/proc/sys/kernel/hostname"), r.line("/etc/hostname")))
		if host.Node == "" {
			return snapshot.Host{}, nil, errors.New("the machine has no host name; give its node's name with --node")
		}
	}
	return host, r.readErrors, nil
}

func toData(data map[string]string) snapshot.Data {
	d := snapshot.Data{}
	for key, value := range data {
		if value != "" {
			d[key] = snapshot.Text(value)
		}
	}
	return d
}

// submatch returns the text that the pattern's first group matches, or "".
func submatch(pattern *regexp.Regexp, content string) string {
	if m := pattern.FindStringSubmatch(content); m != nil {
		return m[1]
	}
	return ""
}

var (
	osID      = regexp.MustCompile(`(?m)^ID=["']?([^"'\s]+)`)
	osVersion = regexp.MustCompile(`(?m)^VERSION_ID=["']?([^"'\s]+)`)
)

func system(r *root) map[string]string {
	release, found := r.read("/etc/os-release")
	if !found {
		release, _ = r.read("/usr/lib/os-release")
	}
	if submatch(osID, release) == "" {
		return nil
	}
	return map[string]string{snapshot.KeyOS: strings.TrimSuffix(submatch(osID, release)+"-"+submatch(osVersion, release), "-")}
}

const kernelRelease = "/proc/sys/kernel/osrelease"

var pageKiB = regexp.MustCompile(`(?m)^KernelPageSize:\s+(\d+) kB`)

func kernel(r *root) map[string]string {
	arch := r.line("/proc/sys/kernel/arch")
	data := map[string]string{
		snapshot.KeyKernel: r.line(kernelRelease),
		snapshot.KeyArch:   cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[arch], arch),
	}
	if size := submatch(pageKiB, r.line("/proc/self/smaps")); size != "" {
		data[snapshot.KeyPageSize] = size + "Ki"
	}
	return data
}

var loadedVersion = regexp.MustCompile(`NVRM version:.*?\s(\d+\.\d+(?:\.\d+)?)\s`)

// driver reports the loaded driver's version. It reports None only for a running
// machine, since a disk image that is merely mounted has no module loaded.
func driver(r *root) map[string]string {
	version := r.line("/sys/module/nvidia/version")
	banner, loaded := r.read("/proc/driver/nvidia/version")
	version = cmp.Or(version, submatch(loadedVersion, banner))
	if version == "" && !loaded && r.exists(kernelRelease) {
		version = snapshot.None
	}
	return map[string]string{snapshot.KeyDriverVersion: version}
}

// Debian's packages call the module nvidia-current, nvidia-open or nvidia-tesla-535.
var moduleFile = regexp.MustCompile(`(?m)^((?:\S*/)?nvidia(?:-current|-tesla(?:-\d+)?)?(?:-open)?\.ko(?:\.\w+)?):`)

func module(r *root) map[string]string {
	dir := "/lib/modules/" + r.line(kernelRelease) + "/"
	index, found := r.read(dir + "modules.dep")
	switch file := submatch(moduleFile, index); {
	case !found:
		return nil
	case file == "":
		return map[string]string{snapshot.KeyModulePath: snapshot.None}
	default:
		return map[string]string{snapshot.KeyModulePath: dir + strings.TrimPrefix(file, dir)}
	}
}

var (
	dpkgName    = regexp.MustCompile(`(?m)^Package: (\S+)`)
	dpkgVersion = regexp.MustCompile(`(?m)^Version: (\S+)`)
	// dpkgWanted matches only a package that is installed.
	dpkgWanted = regexp.MustCompile(`(?m)^Status: (\S+) \S+ (?:installed|triggers-\w+)$`)
)

func packages(r *root) map[string]string {
	status, found := r.read("/var/lib/dpkg/status")
	if !found {
		return nil
	}
	data := map[string]string{snapshot.KeyPackageManager: "dpkg"}
	for stanza := range strings.SplitSeq(status, "\n\n") {
		name := submatch(dpkgName, stanza)
		wanted := submatch(dpkgWanted, stanza)
		held := wanted == "hold"
		if held || wanted != "" && snapshot.RecordsPackage(name) {
			data[snapshot.PackagePrefix+name] = submatch(dpkgVersion, stanza)
			data[snapshot.HoldPrefix+name] = strconv.FormatBool(held)
		}
	}
	return data
}
