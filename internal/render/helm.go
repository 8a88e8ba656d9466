// Package render turns a compiled fleet into the files of a target.
package render

import (
	"bytes"
	"slices"

	"gpufleet.dev/gpufleet/internal/fleet"
	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

// The files of the target helm, in each cluster's folder.
const (
	OperatorFile  = "gpu-operator.values.yaml"
	DRAFile       = "nvidia-dra-driver-gpu.values.yaml"
	ManifestsFile = "manifests.yaml"
	PoolsFile     = "pools.yaml"
	OfferingFile  = "offering.yaml"
	InstallFile   = "install.sh"
)

// ValuesFile returns the name of a chart's values.
func ValuesFile(chart site.Chart) string {
	if chart == site.DRAChart {
		return DRAFile
	}
	return OperatorFile
}

// mark begins every file that gpufleet writes, and is how it knows its own.
// Earlier renders carry it, so it must not change.
const mark = "# Written by gpufleet render."

const header = mark + " Change the fleet, not this file.\n"

// A Folder is one cluster's files.
type Folder struct {
	Cluster string
	Files   []File
	// Commands install the files, from within the folder.
	Commands []Command
	// Kept says what the files hold only because it may still be in use.
	Kept []string
}

// A File is one of a Folder's.
type File struct {
	Name string
	Data []byte
}

// Helm returns the files for Helm and kubectl. observed is nil where no cluster was given.
func Helm(out *fleet.Output, kubeContext string, observed *site.Site) *Folder {
	folder := &Folder{Cluster: out.Cluster, Kept: out.Kept}
	if len(out.Releases) == 0 {
		return folder
	}
	for _, r := range out.Releases {
		folder.add(ValuesFile(r.Chart), r.Values)
	}
	folder.add(ManifestsFile, out.Objects...)
	folder.add(OfferingFile, out.Offering)
	folder.add(PoolsFile, out.Pools)
	folder.Commands = commands(out, kubeContext, observed)
	folder.Files = append(folder.Files, File{Name: InstallFile, Data: script(folder.Commands)})
	return folder
}

func (f *Folder) add(name string, docs ...*values.Value) {
	texts := make([][]byte, len(docs))
	for i, doc := range docs {
		texts[i] = doc.YAML()
	}
	f.Files = append(f.Files, File{Name: name, Data: append([]byte(header), bytes.Join(texts, []byte("---\n"))...)})
}

// File returns the content of one file, or nil.
func (f *Folder) File(name string) []byte {
	if i := slices.IndexFunc(f.Files, func(file File) bool { return file.Name == name }); i >= 0 {
		return f.Files[i].Data
	}
	return nil
}
