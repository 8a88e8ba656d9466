// Package render turns a compiled fleet into the files of a target.
package render

import (
	"bytes"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The files that Helm, Argo CD and Flux have in common, in each cluster's folder.
const (
	ManifestsFile = "manifests.yaml"
	PoolsFile     = "pools.yaml"
	OfferingFile  = "offering.yaml"
)

// mark begins every file that gpufleet writes, so that it can recognise its own files. Files
// from earlier renders have it, so it must not change.
const mark = "# Written by gpufleet render."

const header = mark + " Change the fleet, not this file.\n"

// recordedHeader begins a file that the checksumsFile lists, so that the loss of that file shows.
const recordedHeader = mark + " Change the fleet, not this file. It is listed in " + checksumsFile + ".\n"

// targetMark begins the second line of a file for a GitOps controller.
const targetMark = "# Target: "

// A Folder is one cluster's files.
type Folder struct {
	Cluster string
	Target  *Target
	Files   []File
	// Secrets are files that only their owner can read, and that Git ignores.
	Secrets []File
	// Autoscaler are the files of AutoscalerFolder.
	Autoscaler []File
	// Prune allows removing the files of an earlier render that are no longer rendered.
	Prune bool
	// Commands install the files for Helm, from within the folder.
	Commands []Command
	// Kept lists what the files still contain only because nodes may still use them.
	Kept []string
	// Notes say what is left for the user to do.
	Notes []string

	// applications are the documents of ApplicationsFile.
	applications []*values.Value
	// pinned, if set, is the line of the checksumsFile that remembers the manifests of an outdated revision.
	pinned string
}

// A File is one rendered file of a Folder.
type File struct {
	Name string
	Data []byte
}

func (f *Folder) add(name string, docs ...*values.Value) {
	data := []byte(f.Target.header())
	for i, doc := range docs {
		if i > 0 {
			data = append(data, "---\n"...)
		}
		data = append(data, doc.YAML()...)
	}
	f.Files = append(f.Files, File{Name: name, Data: data})
}

// addCommon adds the objects that no chart creates, and the files from which check reads the pools back.
func (f *Folder) addCommon(out *fleet.Output) {
	f.add(ManifestsFile, out.Objects...)
	f.add(OfferingFile, out.Offering)
	f.add(PoolsFile, out.Pools)
}

// File returns the content of one file, or nil.
func (f *Folder) File(name string) []byte {
	if i := slices.IndexFunc(f.Files, func(file File) bool { return file.Name == name }); i >= 0 {
		return f.Files[i].Data
	}
	return nil
}

// Stream joins the folders' Printed files into one YAML stream. The folders must all be for the same target.
func Stream(folders []*Folder) []byte {
	var parts [][]byte
	for _, f := range folders {
		for _, file := range f.Files {
			if f.Target.File(file.Name).Printed {
				parts = append(parts, withPlainHeader(file.Data))
			}
		}
	}
	return bytes.Join(parts, []byte("---\n"))
}

// withPlainHeader returns a rendered file as it is outside a folder.
func withPlainHeader(data []byte) []byte {
	return bytes.Replace(data, []byte(recordedHeader), []byte(header), 1)
}

// ociBase returns the registry path above a chart. Users give the repository with or without the chart's name.
func ociBase(r *fleet.Release) (base string, isOCI bool) {
	base, isOCI = strings.CutPrefix(r.Repository, "oci://")
	return strings.TrimSuffix(strings.TrimSuffix(base, "/"), "/"+r.Name), isOCI
}
