package render

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// checksumsFile records the files of a folder that the next render reads back, in the format of sha256sum.
// That render keeps what it finds there, and could not otherwise tell its own output from an edit by hand.
const checksumsFile = ".gpufleet.sha256"

// checksumLine ignores line endings, which Git may have changed.
func checksumLine(name string, data []byte) string {
	return fmt.Sprintf("%x  %s", sha256.Sum256(withLineFeeds(data)), name)
}

func withLineFeeds(data []byte) []byte { return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")) }

// checksumsOf returns the checksumsFile for a folder that will also have the named files of an earlier render, or nil.
func checksumsOf(dir string, folder *Folder, staying []string) ([]byte, error) {
	lines := map[string]string{}
	for _, name := range staying {
		if !folder.Target.readsBack(name) {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		lines[name] = checksumLine(name, data)
	}
	for _, f := range folder.Files {
		if folder.Target.readsBack(f.Name) {
			lines[f.Name] = checksumLine(f.Name, f.Data)
		}
	}
	if len(lines) == 0 {
		return nil, nil
	}
	data := []byte(header)
	if folder.pinned != "" {
		data = append(data, folder.pinned+"\n"...)
	}
	for _, name := range slices.Sorted(maps.Keys(lines)) {
		data = append(data, lines[name]+"\n"...)
	}
	return data, nil
}

// checkUnedited returns an error if one of a folder's files is not as render wrote it. A folder that never had a
// checksumsFile is taken as it is, and so is one that a killed run has left with the files of two renders.
func checkUnedited(dir string, files []FileSpec) error {
	_, markerErr := os.Lstat(filepath.Join(dir, input.IncompleteMarker))
	interrupted := markerErr == nil
	recorded, err := os.ReadFile(filepath.Join(dir, checksumsFile))
	if interrupted {
		return nil
	}
	absent := errors.Is(err, fs.ErrNotExist)
	if err != nil && !absent {
		return err
	}
	lines := strings.Split(string(withLineFeeds(recorded)), "\n")
	for _, f := range files {
		path := filepath.Join(dir, f.Name)
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if absent && bytes.HasPrefix(withLineFeeds(data), []byte(recordedHeader)) {
			return diag.Errorf(diag.Pos{File: filepath.Join(dir, checksumsFile)}, "this file is missing, so an edit by hand to %s would not show; "+
				"restore it and commit it with the folder, or remove the folder and render with --live or a dump", f.Name)
		}
		if !absent && !slices.Contains(lines, checksumLine(f.Name, data)) {
			return diag.Errorf(diag.Pos{File: path}, "this file was changed by hand or by a merge, and a render would keep what was added; "+
				"put the change in the fleet, and restore the folder as it was rendered, or remove it and render with --live or a dump")
		}
	}
	return nil
}
