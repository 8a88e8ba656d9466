// Package host takes the measurements of a machine from its files.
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

// ReadHost reads the machine whose file system is at dir. It only reads files,
// and runs nothing. An empty node is the machine's host name. The warnings name
// the files that could not be read, and whose readings are therefore left out.
func ReadHost(dir, node string) (host snapshot.Host, warnings []string, err error) {
	if info, err := os.Stat(dir); err != nil {
		return snapshot.Host{}, nil, err
	} else if !info.IsDir() {
		return snapshot.Host{}, nil, fmt.Errorf("%s is not a directory", dir)
	}
	r := &root{dir: dir}
	host = snapshot.Host{Node: node, Data: snapshot.Data{}}
	for _, probe := range []func(*root) map[string]string{system, kernel, driver, module, packages, toolkit, cdi, runtimes, mps} {
		before := len(r.troubles)
		// What a probe could read only in part would prove things absent that are not.
		if measured := probe(r); len(r.troubles) == before {
			maps.Copy(host.Data, texts(measured))
		}
	}
	if host.Get(snapshot.KeyOS) == "" && host.Get(snapshot.KeyKernel) == "" {
		return snapshot.Host{}, nil, fmt.Errorf("%s is not the root of a Linux system: it has neither etc/os-release nor proc", dir)
	}
	if node == "" {
		// The kubelet names a node so.
		host.Node = strings.ToLower(cmp.Or(r.line("/proc/sys/kernel/hostname"), r.line("/etc/hostname")))
		if host.Node == "" {
			return snapshot.Host{}, nil, errors.New("the machine has no host name; give its node's name with --node")
		}
	}
	return host, r.troubles, nil
}

func texts(measured map[string]string) snapshot.Data {
	d := snapshot.Data{}
	for key, value := range measured {
		if value != "" {
			d[key] = snapshot.Text(value)
		}
	}
	return d
}

// group returns what the pattern's first group matches, or "".
func group(pattern *regexp.Regexp, content string) string {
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
	if group(osID, release) == "" {
		return nil
	}
	return map[string]string{snapshot.KeyOS: strings.TrimSuffix(group(osID, release)+"-"+group(osVersion, release), "-")}
}

const kernelRelease = "/proc/sys/kernel/osrelease"

var pageKiB = regexp.MustCompile(`(?m)^KernelPageSize:\s+(\d+) kB`)

func kernel(r *root) map[string]string {
	arch := r.line("/proc/sys/kernel/arch")
	measured := map[string]string{
		snapshot.KeyKernel: r.line(kernelRelease),
		snapshot.KeyArch:   cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[arch], arch),
	}
	if size := group(pageKiB, r.line("/proc/self/smaps")); size != "" {
		measured[snapshot.KeyPageSize] = size + "Ki"
	}
	return measured
}

var loadedVersion = regexp.MustCompile(`NVRM version:.*?\s(\d+\.\d+(?:\.\d+)?)\s`)

// driver says None only of a running machine: an image that is merely mounted has nothing loaded.
func driver(r *root) map[string]string {
	version := r.line("/sys/module/nvidia/version")
	banner, loaded := r.read("/proc/driver/nvidia/version")
	version = cmp.Or(version, group(loadedVersion, banner))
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
	switch file := group(moduleFile, index); {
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
	measured := map[string]string{snapshot.KeyPackageManager: "dpkg"}
	for stanza := range strings.SplitSeq(status, "\n\n") {
		name := group(dpkgName, stanza)
		wanted := group(dpkgWanted, stanza)
		if held := wanted == "hold"; held || wanted != "" && snapshot.RecordsPackage(name) {
			measured[snapshot.PackagePrefix+name] = group(dpkgVersion, stanza)
			measured[snapshot.HoldPrefix+name] = strconv.FormatBool(held)
		}
	}
	return measured
}
