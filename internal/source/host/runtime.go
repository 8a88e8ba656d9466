package host

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// programDirs are where packages, the operator's containers and GKE put NVIDIA's programs.
var programDirs = []string{
	"/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/nvidia/toolkit", "/run/nvidia/driver/usr/bin",
	"/home/kubernetes/bin/nvidia/bin", "/home/kubernetes/bin/nvidia/toolkit",
}

func (r *root) hasProgram(name string) bool {
	return slices.ContainsFunc(programDirs, func(dir string) bool { return r.exists(path.Join(dir, name)) })
}

// listing joins the distinct words with commas, or returns None if there are no words.
func listing(words []string) string {
	slices.Sort(words)
	return cmp.Or(strings.Join(slices.Compact(words), ","), snapshot.None)
}

var releaseNumber = regexp.MustCompile(`^(?:\d+:)?(\d+\.\d+\.\d+)`)

// toolkit reports the container toolkit's version, from its package or else from
// libnvidia-container, which is released with it.
func toolkit(r *root) map[string]string {
	installed := packages(r)
	base := installed[snapshot.PackagePrefix+"nvidia-container-toolkit-base"]
	version := submatch(releaseNumber, cmp.Or(base, installed[snapshot.PackagePrefix+"nvidia-container-toolkit"]))
	const library = "libnvidia-container.so."
	for _, dir := range []string{"/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/local/nvidia/toolkit"} {
		for _, file := range r.glob(path.Join(dir, library+"*")) {
			version = cmp.Or(version, submatch(releaseNumber, strings.TrimPrefix(path.Base(file), library)))
		}
	}
	if version == "" && !r.hasProgram("nvidia-ctk") && !r.hasProgram("nvidia-container-runtime") {
		version = snapshot.None
	}
	return map[string]string{snapshot.KeyToolkit: version}
}

var (
	cdiOfGPUs  = regexp.MustCompile(`\bkind"?:\s*["']?nvidia\.com/gpu\b`)
	cdiLibrary = regexp.MustCompile(`libcuda\.so\.(\d+\.\d+(?:\.\d+)?)`)
)

// cdi reports the CDI specs for GPUs. It skips a machine that is not running,
// since specs are commonly written to /run at boot.
func cdi(r *root) map[string]string {
	if !r.exists(kernelRelease) {
		return nil
	}
	var specs, versions []string
	for _, dir := range snapshot.CDIDirs() {
		for _, file := range slices.Concat(r.glob(dir+"/*.yaml"), r.glob(dir+"/*.json")) {
			if spec, _ := r.read(file); cdiOfGPUs.MatchString(spec) {
				specs = append(specs, file)
				if version := submatch(cdiLibrary, spec); version != "" {
					versions = append(versions, version)
				}
			}
		}
	}
	return map[string]string{snapshot.KeyCDISpecs: listing(specs), snapshot.KeyCDIDriver: listing(versions)}
}

var (
	runtimeTable = regexp.MustCompile(`(?m)^\s*\[[^\]\n]*\.runtimes\.["']?(nvidia[\w-]*)`)
	importList   = regexp.MustCompile(`(?m)^\s*imports\s*=\s*\[([^\]]*)\]`)
	quoted       = regexp.MustCompile(`["']([^"'\n]+)["']`)
)

// runtimes lists the NVIDIA runtimes in containerd's config (also at the K3s and RKE2 paths) and the files it imports.
func runtimes(r *root) map[string]string {
	files := slices.DeleteFunc([]string{
		"/etc/containerd/config.toml",
		"/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
		"/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
	}, func(file string) bool { return !r.exists(file) })
	if len(files) == 0 {
		return nil
	}
	var names []string
	for i := 0; i < len(files); i++ {
		config, _ := r.read(files[i])
		for _, m := range runtimeTable.FindAllStringSubmatch(config, -1) {
			names = append(names, m[1])
		}
		for _, file := range r.imports(files[i], config) {
			if !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	return map[string]string{snapshot.KeyRuntimes: listing(names)}
}

// imports returns the files that a containerd config imports. From containerd 2.2 on, the default is conf.d/*.toml.
func (r *root) imports(file, config string) []string {
	var files []string
	list := cmp.Or(submatch(importList, config), `"/etc/containerd/conf.d/*.toml"`)
	for _, m := range quoted.FindAllStringSubmatch(list, -1) {
		pattern := m[1]
		if !path.IsAbs(pattern) {
			pattern = path.Join(path.Dir(file), pattern)
		}
		files = append(files, r.glob(pattern)...)
	}
	return files
}

func mps(r *root) map[string]string {
	installed := r.hasProgram("nvidia-cuda-mps-control") && r.hasProgram("nvidia-cuda-mps-server")
	return map[string]string{snapshot.KeyMPS: strconv.FormatBool(installed)}
}
