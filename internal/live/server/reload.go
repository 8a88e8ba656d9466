package server

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

// A reloader loads something again when its files change. It polls, because the kubelet and git-sync replace a symbolic
// link, which a watch on the file would not notice.
type reloader struct {
	// name labels its metric and its log lines.
	name  string
	files func() []string
	// load must keep the last good version if it fails.
	load func() error

	loaded string
	failed string
}

const pollEvery = time.Second

// stamp returns a string that changes whenever the size or modification time of one of the files does.
func (r *reloader) stamp() string {
	var stamp strings.Builder
	for _, name := range r.files() {
		if info, err := os.Stat(name); err == nil {
			fmt.Fprintln(&stamp, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}

// reload takes the stamp first, so that a file that changes during the load is read again.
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
		// After a failure, always try again: the fix may be in a file that is not listed yet.
		if r.failed == "" && r.stamp() == r.loaded {
			continue
		}
		err := r.reload()
		switch {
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
