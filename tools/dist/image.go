package main

import (
	"bytes"
	"debug/buildinfo"
	"io"
	"io/fs"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// imageUser is numeric, so that the kubelet can tell that it is not root.
const imageUser = "65532:65532"

// ociArchive returns the tar of an OCI layout that has one index, with an image for each of the programs.
func ociArchive(programs []program, license []byte) ([]byte, error) {
	var index v1.ImageIndex = empty.Index
	for _, p := range programs {
		image, err := imageOf(p, license)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.os, Architecture: p.arch}}})
	}
	dir, err := os.MkdirTemp("", "gpufleet-image-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// A tag cannot have the + of a version such as v1.2.3+dirty.
	name := map[string]string{"org.opencontainers.image.ref.name": strings.ReplaceAll(programs[0].version(), "+", "-")}
	top := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: v1.Descriptor{Annotations: name}})
	if _, err := layout.Write(dir, top); err != nil {
		return nil, err
	}
	members, err := filesOf(os.DirFS(dir))
	if err != nil {
		return nil, err
	}
	return tarOf(members)
}

// imageOf returns an image with no base. The program is static, and a pod gets the API server's certificate with its token.
func imageOf(p program, license []byte) (v1.Image, error) {
	files, err := tarOf([]member{{name: "gpufleet", data: p.data, mode: 0o755}, {name: "LICENSE", data: license, mode: 0o644}})
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, Created: v1.Time{Time: epoch}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/gpufleet"}, User: imageUser, Labels: labelsOf(p)},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: epoch}}})
}

func labelsOf(p program) map[string]string {
	const prefix = "org.opencontainers.image."
	labels := map[string]string{
		prefix + "title":       "gpufleet",
		prefix + "description": "Checks, renders and rolls out the GPU set-up of Kubernetes clusters",
		prefix + "licenses":    "Apache-2.0",
		prefix + "version":     p.version(),
	}
	if revision := settingOf(p.info, "vcs.revision"); revision != "" {
		labels[prefix+"revision"] = revision
	}
	return labels
}

func settingOf(info *buildinfo.BuildInfo, key string) string {
	for _, setting := range info.Settings {
		if setting.Key == key {
			return setting.Value
		}
	}
	return ""
}

// filesOf returns the files of a folder, in the order of their paths.
func filesOf(folder fs.FS) (members []member, err error) {
	err = fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(folder, name)
		members = append(members, member{name: name, data: data, mode: 0o644})
		return err
	})
	return members, err
}
