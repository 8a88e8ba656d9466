package render

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/output"
)

// Write writes all the folders to dir, or none of them, and returns the paths that it removed. It overwrites only
// files that gpufleet wrote. It removes those that are no longer rendered only from a folder with Prune set, except
// that an element's file is always removed: no node's devices depend on it.
func Write(dir string, folders []*Folder) (removed []string, err error) {
	changes := make([]change, len(folders))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, folder := range folders {
		group.Go(func() error {
			changes[i] = changeTo(dir, folder).withAutoscaler(dir, folder)
			return nil
		})
	}
	_ = group.Wait() // Each change keeps its own error, so that the first in the folders' order is reported.
	var all output.Change
	for i, c := range changes {
		if c.err != nil {
			return nil, c.err
		}
		if len(folders[i].Files)+len(c.remove) > 0 {
			all.Folders = append(all.Folders, filepath.Join(dir, folders[i].Cluster))
		}
		all.Write = append(all.Write, c.write...)
		all.Remove = append(all.Remove, c.remove...)
	}
	removed = slices.DeleteFunc(slices.Clone(all.Remove), func(path string) bool { return filepath.Base(path) == checksumsFile })
	return removed, all.Apply()
}

// A change is the writes and removals that bring one folder up to date.
type change struct {
	write  []output.File
	remove []string
	err    error
}

func changeTo(dir string, folder *Folder) change {
	earlier, others, err := list(dir, folder.Cluster, folder.Target)
	if err != nil {
		return change{err: err}
	}
	var c change
	if folder.Target == Helm {
		c = changeToSecrets(filepath.Join(dir, folder.Cluster), folder.Secrets)
	}
	for _, f := range folder.Files {
		path := filepath.Join(dir, folder.Cluster, f.Name)
		if slices.Contains(others, f.Name) {
			return change{err: diag.Errorf(diag.Pos{File: path},
				"gpufleet did not write this file for the target %s, and will not overwrite it; move it, or choose another --out",
				folder.Target.Name)}
		}
		if !slices.Contains(earlier, f.Name) || !output.Contains(path, f.Data) {
			c.write = append(c.write, output.File{Path: path, Data: f.Data, Mode: folder.Target.File(f.Name).mode()})
		}
	}
	var staying []string
	for _, name := range earlier {
		if folder.File(name) != nil {
			continue
		}
		if folder.Prune || folder.Target.Others != nil {
			c.remove = append(c.remove, filepath.Join(dir, folder.Cluster, name))
		} else {
			staying = append(staying, name)
		}
	}
	if !folder.Target.Installs {
		return c
	}
	checksums, err := checksumsOf(filepath.Join(dir, folder.Cluster), folder, staying)
	if err != nil {
		return change{err: err}
	}
	path := filepath.Join(dir, folder.Cluster, checksumsFile)
	if checksums == nil && slices.Contains(others, checksumsFile) {
		c.remove = append(c.remove, path)
	} else if checksums != nil && !output.Contains(path, checksums) {
		c.write = append(c.write, output.File{Path: path, Data: checksums, Mode: 0o666})
	}
	return c
}

// changeToSecrets writes the .gitignore and then the files with credentials, and removes those that are no longer needed.
func changeToSecrets(dir string, secrets []File) change {
	const pattern = "*.secret.*"
	var c change
	if len(secrets) > 0 {
		c.write = []output.File{{Path: filepath.Join(dir, secretsFolder, ".gitignore"), Data: []byte(header + pattern + "\n"), Mode: 0o666}}
	}
	for _, f := range secrets {
		c.write = append(c.write, output.File{Path: filepath.Join(dir, f.Name), Data: f.Data, Mode: 0o600})
	}
	for _, chart := range []site.Chart{site.OperatorChart, site.DRAChart} {
		earlier, _ := fs.Glob(os.DirFS(dir), secretsFolder+"/"+string(chart)+".secret.[0-9]*") // The pattern is well formed.
		for _, name := range earlier {
			if !slices.ContainsFunc(secrets, func(f File) bool { return f.Name == name }) {
				c.remove = append(c.remove, filepath.Join(dir, name))
			}
		}
	}
	return c
}

func (f FileSpec) mode() fs.FileMode {
	if f.Executable {
		return 0o777
	}
	return 0o666
}
