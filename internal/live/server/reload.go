package server

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

// A reloader loads something again when its files change. Files are polled:
// the kubelet and git-sync replace a link, of which a watch on the file hears nothing.
type reloader struct {
	// name labels its metric and its log lines.
	name  string
	files func() []string
	// load keeps what it had if it fails.
	load func() error

	loaded string
	failed string
}

const pollEvery = time.Second

// stamp differs whenever one of the files does.
func (r *reloader) stamp() string {
	var stamp strings.Builder
	for _, name := range r.files() {
		if info, err := os.Stat(name); err == nil {
			fmt.Fprintln(&stamp, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}

// reload takes the stamp first, so that a file that changes under it is read again.
func (r *reloader) reload() error {
	r.loaded = r.stamp()
	return r.load()
}

func (s *Server) poll(ctx context.Context) {
	for clock := time.Tick(pollEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-clock:
			s.reloadChanged()
		}
	}
}

func (s *Server) reloadChanged() {
	for _, r := range s.reloaders {
		// What fixes a failure can be a file that is not yet among those known.
		if r.failed == "" && r.stamp() == r.loaded {
			continue
		}
		switch err := r.reload(); {
		case err == nil:
			r.failed = ""
			s.metrics.reloadFailed.WithLabelValues(r.name).Set(0)
			s.Log.Info("reloaded", "what", r.name)
		case err.Error() != r.failed:
			r.failed = err.Error()
			s.metrics.reloadFailed.WithLabelValues(r.name).Set(1)
			s.Log.Error("cannot reload; the last good version stays in use", "what", r.name, "error", err)
		}
	}
}
