package daemon

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// A Reloader loads things again when their files change. It polls, because the kubelet and git-sync replace a symbolic
// link, which a watch on the file would not notice.
type Reloader struct {
	log     *slog.Logger
	failing *prometheus.GaugeVec
	sources []*source
}

type source struct {
	name  string
	files func() []string
	load  func() error

	loaded string
	failed string
}

const pollEvery = time.Second

// NewReloader returns a Reloader that has nothing to load yet.
func NewReloader(log *slog.Logger, probes *Probes) *Reloader {
	return &Reloader{log: log, failing: promauto.With(probes.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "gpufleet_reload_failed", Help: "1 while the files cannot be loaded and an earlier version is in use.",
	}, []string{"what"})}
}

// Add calls load, and has it called again whenever one of the files changes. If load fails, it must keep the
// last good version. The name labels a metric and the log lines.
func (r *Reloader) Add(name string, files func() []string, load func() error) error {
	s := &source{name: name, files: files, load: load}
	r.sources = append(r.sources, s)
	r.failing.WithLabelValues(name).Set(0)
	return s.reload()
}

// Stamp returns a string that changes whenever the size or modification time of one of the files does.
func Stamp(files []string) string {
	var stamp strings.Builder
	for _, name := range files {
		if info, err := os.Stat(name); err == nil {
			fmt.Fprintln(&stamp, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}

// reload takes the stamp first, so that a file that changes during the load is read again.
func (s *source) reload() error {
	s.loaded = Stamp(s.files())
	return s.load()
}

// Poll calls Check until ctx ends.
func (r *Reloader) Poll(ctx context.Context) {
	for clock := time.Tick(pollEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-clock:
			r.Check()
		}
	}
}

// Check loads what has changed.
func (r *Reloader) Check() {
	for _, s := range r.sources {
		// After a failure, always try again: the fix may be in a file that is not listed yet.
		if s.failed == "" && Stamp(s.files()) == s.loaded {
			continue
		}
		err := s.reload()
		switch {
		case err == nil:
			s.failed = ""
			r.failing.WithLabelValues(s.name).Set(0)
			r.log.Info("reloaded", "what", s.name)
		case err.Error() != s.failed:
			s.failed = err.Error()
			r.failing.WithLabelValues(s.name).Set(1)
			r.log.Error("cannot reload; the last good version stays in use", "what", s.name, "error", err)
		}
	}
}

// InputFiles returns the files that a fleet among the paths depends on, including those that would count if they
// existed, and the paths themselves. last is the fleet as it was last read, or nil.
func InputFiles(paths []string, last *fleet.Cluster) []string {
	files := slices.Clone(paths)
	for _, path := range paths {
		for _, pattern := range []string{"*", "fleet/*", "values/*", "values/*/*"} {
			// Unlike a walk, a pattern follows the links that a mounted ConfigMap is made of.
			found, _ := fs.Glob(os.DirFS(path), pattern) // The patterns are well formed.
			for _, name := range found {
				files = append(files, filepath.Join(path, name))
			}
		}
	}
	if last != nil {
		for _, layer := range last.Layers {
			files = append(files, layer.Pos().File)
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}
