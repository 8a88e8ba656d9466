// Command dist builds the release archives, the container image and their checksums.
// The same commit and Go version give the same bytes.
package main

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	out := flag.String("out", "dist", "the directory to write to")
	platforms := flag.String("platforms", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64", "what to build for")
	flag.Parse()
	if err := run(*out, strings.Split(*platforms, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// A program is gpufleet, built for one platform.
type program struct {
	os, arch string
	data     []byte
	info     *buildinfo.BuildInfo
}

func newProgram(goos, goarch string, data []byte) (program, error) {
	info, err := buildinfo.Read(bytes.NewReader(data))
	return program{os: goos, arch: goarch, data: data, info: info}, err
}

// version returns the version that the program reports.
func (p program) version() string { return strings.Trim(p.info.Main.Version, "()") }

func run(out string, platforms []string) error {
	var programs []program
	for _, platform := range platforms {
		goos, goarch, _ := strings.Cut(platform, "/")
		data, err := build(goos, goarch)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		p, err := newProgram(goos, goarch, data)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		programs = append(programs, p)
	}
	files, err := release(".", programs)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	for _, f := range files {
		if err := os.WriteFile(filepath.Join(out, f.name), f.data, 0o644); err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, f.name))
	}
	return nil
}

// release returns an archive for each program, the image of those for Linux, and their checksums. root is the repository's.
func release(root string, programs []program) ([]member, error) {
	license, licenseErr := os.ReadFile(filepath.Join(root, "LICENSE"))
	readme, readmeErr := os.ReadFile(filepath.Join(root, "README.md"))
	if err := errors.Join(licenseErr, readmeErr); err != nil {
		return nil, err
	}
	var files []member
	for _, p := range programs {
		archive, err := archiveOf(p, member{name: "LICENSE", data: license, mode: 0o644}, member{name: "README.md", data: readme, mode: 0o644})
		if err != nil {
			return nil, err
		}
		files = append(files, archive)
	}
	if linux := slices.DeleteFunc(slices.Clone(programs), func(p program) bool { return p.os != "linux" }); len(linux) > 0 {
		image, err := ociArchive(linux, license)
		if err != nil {
			return nil, fmt.Errorf("the image: %w", err)
		}
		files = append(files, member{name: "gpufleet_" + linux[0].version() + "_image.oci.tar", data: image})
	}
	var sums []byte
	for _, f := range files {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(f.data), f.name)
	}
	return append(files, member{name: "SHA256SUMS", data: sums}), nil
}

// archiveOf returns a platform's archive, named for the version that its program reports.
func archiveOf(p program, documents ...member) (member, error) {
	members := append([]member{{name: "gpufleet", data: p.data, mode: 0o755}}, documents...)
	name := strings.Join([]string{"gpufleet", p.version(), p.os, p.arch}, "_")
	if p.os == "windows" {
		members[0].name += ".exe"
		data, err := zipOf(members)
		return member{name: name + ".zip", data: data}, err
	}
	data, err := tarOf(members)
	if err != nil {
		return member{}, err
	}
	data, err = gzipOf(data)
	return member{name: name + ".tar.gz", data: data}, err
}

func build(goos, goarch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "gpufleet-dist-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "gpufleet")
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=auto", "-ldflags=-s -w", "-o", path, "./cmd/gpufleet")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}
