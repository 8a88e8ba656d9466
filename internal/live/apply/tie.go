package apply

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/output"
)

// A Tie binds a name in a fleet to one live cluster, on both sides: the cluster's
// file gets the UID of kube-system, and that Namespace gets the name.
type Tie struct {
	// Name is the cluster's name in the fleet. UID is that of kube-system, and is empty if it could not be read.
	Name, UID string

	connection *kube.Cluster
	// recorded is the name that the cluster had when it was checked.
	recorded string
	// file is the path of the cluster's file in the fleet, or empty if that file already has the UID.
	file string
}

// UntiedFile returns the cluster's file in the fleet if it lacks a UID, and otherwise "".
func UntiedFile(c *engine.Cluster) string {
	if c.Fleet == nil || c.Fleet.UID != "" {
		return ""
	}
	return c.Fleet.File
}

// TieOf returns the tie of a cluster that was read live. untiedFile is what UntiedFile returned when the plan was made.
// For a saved plan, that file may have been tied since.
func TieOf(c *engine.Cluster, name, untiedFile string) *Tie {
	seen := c.Observed.Site.Cluster
	t := &Tie{Name: name, UID: seen.UID, connection: c.Connection, recorded: seen.AdoptedAs, file: untiedFile}
	before, after, err := t.edit()
	if err == nil && bytes.Equal(before, after) {
		t.file = ""
	}
	return t
}

// Complete reports whether Write has nothing to write.
func (t *Tie) Complete() bool { return t.file == "" && t.recorded == t.Name }

// Write writes the file first and the cluster second. If one of them is read-only, notice is told what is left to do; if
// both are, Write fails. After an error the file is unchanged.
func (t *Tie) Write(ctx context.Context, notice func(string)) error {
	original, fileErr := t.writeFile()
	if errors.Is(fileErr, fleet.ErrTiedElsewhere) || errors.Is(fileErr, output.ErrInterrupted) {
		return fmt.Errorf("no node was changed: tying %s to this cluster: %w", t.file, fileErr)
	}
	line := fleet.KeyUID + ": " + t.UID
	fileAdvice := fmt.Sprintf("%s could not be tied to this cluster (%v); add the line %q to it, commit it and render again", t.file, fileErr, line)

	err := t.connection.RecordName(ctx, t.Name, t.stillValid)
	denied := errors.Is(err, kube.ErrNameDenied)
	switch {
	case denied && fileErr != nil:
		return fmt.Errorf("no node was changed, as nothing would keep this fleet from other clusters:\n%s\n%s", fileAdvice, t.clusterAdvice(err))
	case denied:
		notice(t.clusterAdvice(err))
	case err != nil:
		err = fmt.Errorf("no node was changed, as the cluster could not be tied to %s: %w", t.Name, err)
		if original != nil {
			return errors.Join(err, output.Write(*original))
		}
		return err
	}
	if fileErr != nil {
		notice(fileAdvice)
	} else if original != nil {
		notice(fmt.Sprintf("wrote %q to %s; commit it and render again, so that any other cluster refuses this fleet", line, t.file))
	}
	return nil
}

func (t *Tie) clusterAdvice(denial error) string {
	return fmt.Sprintf("%v; have an administrator apply this release's deploy/rbac.yaml, or run: kubectl annotate --overwrite namespace kube-system %s",
		denial, render.Quote(site.AnnotationCluster+"="+t.Name))
}

// stillValid checks that the cluster's UID and name have not changed since they were read, which a
// confirmation prompt can make long ago.
func (t *Tie) stillValid(uid, recorded string) error {
	if uid != t.UID {
		return fmt.Errorf("the context %s now leads to another cluster, whose kube-system has the UID %q", t.connection.Name(), uid)
	}
	renamed := recorded != "" && recorded != t.recorded && recorded != t.Name
	if renamed && t.file != "" {
		return fmt.Errorf("another run has adopted this cluster as %q; check the --context and the --cluster", recorded)
	}
	return nil
}

// edit returns the file's content without the UID and with it.
func (t *Tie) edit() (before, after []byte, err error) {
	if t.file == "" {
		return nil, nil, nil
	}
	before, err = os.ReadFile(t.file)
	if err != nil {
		return nil, nil, err
	}
	after, err = fleet.WithTie(before, t.UID)
	return before, after, err
}

// writeFile returns the file as it was, or nil if it was not changed.
func (t *Tie) writeFile() (*output.File, error) {
	before, after, err := t.edit()
	if err != nil || bytes.Equal(before, after) {
		return nil, err
	}
	// The file is replaced by a rename, which would not notice that it is read-only.
	f, err := os.OpenFile(t.file, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err := errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	if other := linkTo(t.file, info); other != "" {
		return nil, fmt.Errorf("%s is the same file, and each cluster needs its own", other)
	}
	mode := info.Mode().Perm()
	if err := output.Write(output.File{Path: t.file, Data: after, Mode: mode}); err != nil {
		return nil, err
	}
	return &output.File{Path: t.file, Data: before, Mode: mode}, nil
}

// linkTo returns another name in the file's folder that leads to the same file, or "".
func linkTo(path string, file os.FileInfo) string {
	dir := filepath.Dir(path)
	entries, _ := os.ReadDir(dir) // The fleet was read from this folder.
	for _, entry := range entries {
		other := filepath.Join(dir, entry.Name())
		info, err := os.Stat(other)
		if err == nil && entry.Name() != filepath.Base(path) && os.SameFile(info, file) {
			return other
		}
	}
	return ""
}
