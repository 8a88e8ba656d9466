// Command dist builds the release archives and their checksums. The same commit
// and Go version give the same bytes.
package main

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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

func run(out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, platform := range platforms {
		name, data, err := release(platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), data, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(data), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// release returns a platform's archive, named for the version that its program reports.
func release(platform string) (name string, data []byte, err error) {
	goos, goarch, _ := strings.Cut(platform, "/")
	program, err := build(goos, goarch)
	if err != nil {
		return "", nil, err
	}
	info, err := buildinfo.Read(bytes.NewReader(program))
	if err != nil {
		return "", nil, err
	}
	members := []member{{name: "gpufleet", data: program, mode: 0o755}}
	for _, file := range []string{"LICENSE", "README.md"} {
		text, err := os.ReadFile(file)
		if err != nil {
			return "", nil, err
		}
		members = append(members, member{name: file, data: text, mode: 0o644})
	}
	name = strings.Join([]string{"gpufleet", strings.Trim(info.Main.Version, "()"), goos, goarch}, "_")
	if goos == "windows" {
		members[0].name += ".exe"
		data, err = zipOf(members)
		return name + ".zip", data, err
	}
	data, err = tarOf(members)
	return name + ".tar.gz", data, err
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
