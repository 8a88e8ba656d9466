package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"gpufleet.dev/gpufleet/internal/testbed/need"
	built "gpufleet.dev/gpufleet/internal/testbed/program"
)

func TestMain(m *testing.M) { built.Main(m) }

func TestTheProgramRunsFromTheLayersOfItsImage(t *testing.T) {
	need.Time(t)
	data, err := os.ReadFile(built.Path(t))
	check(t, err)
	p, err := newProgram("linux", runtime.GOARCH, data)
	check(t, err)
	archive, err := ociArchive([]program{p}, []byte("a license"))
	check(t, err)

	image := imagesIn(t, archive)["linux/"+runtime.GOARCH]
	config, err := image.ConfigFile()
	check(t, err)
	if user := config.Config.User; user != "65532:65532" {
		t.Errorf("the image runs as %q", user)
	}
	entrypoint := filepath.Join(unpack(t, mutate.Extract(image)), config.Config.Entrypoint[0])
	run := exec.CommandContext(t.Context(), entrypoint, "version")
	run.Env = append([]string{}, config.Config.Env...)
	output, err := run.CombinedOutput()
	if version := config.Config.Labels["org.opencontainers.image.version"]; err != nil || version == "" || !strings.Contains(string(output), version) {
		t.Errorf("the label says %q, and the program: %s %v", version, output, err)
	}
	if runtime.GOOS != "linux" {
		return
	}
	binary, err := elf.Open(entrypoint)
	check(t, err)
	defer func() { _ = binary.Close() }()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the program needs a dynamic linker, which the image lacks")
	}
}

func TestAReleaseHasOneImageForItsLinuxPrograms(t *testing.T) {
	var programs []program
	for _, platform := range [][2]string{{"linux", "amd64"}, {"darwin", "arm64"}, {"linux", "arm64"}, {"windows", "amd64"}} {
		p := program{os: platform[0], arch: platform[1], data: []byte(platform[0] + "/" + platform[1]), info: &debug.BuildInfo{}}
		p.info.Main.Version = "v1.2.3"
		programs = append(programs, p)
	}
	files, err := release("../..", programs)
	check(t, err)
	again, err := release("../..", programs)
	check(t, err)
	archive := files[len(files)-2]
	sums := string(files[len(files)-1].data)
	if other := string(again[len(again)-1].data); other != sums {
		t.Errorf("two releases differ:\n%s\n%s", sums, other)
	}
	if !strings.Contains(sums, fmt.Sprintf("%x  gpufleet_v1.2.3_image.oci.tar\n", sha256.Sum256(archive.data))) {
		t.Errorf("the checksums lack the image:\n%s", sums)
	}
	images := imagesIn(t, archive.data)
	if len(images) != 2 {
		t.Errorf("the index has %d images", len(images))
	}
	for platform, image := range images {
		data, err := os.ReadFile(filepath.Join(unpack(t, mutate.Extract(image)), "gpufleet"))
		check(t, err)
		if string(data) != platform {
			t.Errorf("the image for %s has the program for %s", platform, data)
		}
	}
}

// imagesIn verifies an OCI archive, and returns the images of its one index by platform.
func imagesIn(t *testing.T, archive []byte) map[string]v1.Image {
	top, err := layout.ImageIndexFromPath(unpack(t, bytes.NewReader(archive)))
	check(t, err)
	listed, err := top.IndexManifest()
	check(t, err)
	if len(listed.Manifests) != 1 {
		t.Fatalf("the archive lists %d manifests, so a tool could not tell which to copy", len(listed.Manifests))
	}
	index, err := top.ImageIndex(listed.Manifests[0].Digest)
	check(t, err)
	check(t, validate.Index(index, validate.Fast))
	listed, err = index.IndexManifest()
	check(t, err)
	images := map[string]v1.Image{}
	for _, d := range listed.Manifests {
		images[d.Platform.String()], err = index.Image(d.Digest)
		check(t, err)
	}
	return images
}

func unpack(t *testing.T, archive io.Reader) string {
	dir := t.TempDir()
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		check(t, err)
		data, err := io.ReadAll(r)
		check(t, err)
		path := filepath.Join(dir, header.Name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, data, header.FileInfo().Mode()))
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
