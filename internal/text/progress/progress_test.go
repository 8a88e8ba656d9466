package progress

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestWhatIsShown(t *testing.T) {
	// Work ends between two refreshes, so that the order of the two is certain.
	work := func(milliseconds int) { time.Sleep(time.Duration(milliseconds) * time.Millisecond) }
	for _, c := range []struct {
		name string
		run  func(ctx context.Context)
		want []string
	}{
		{"nothing within the first second", func(ctx context.Context) {
			defer Begin(ctx, "reading").End()
			work(950)
		}, nil},
		{"the second counts from the start, and a brief task stays unseen", func(ctx context.Context) {
			for _, step := range []struct {
				what  string
				takes int
			}{{"reading", 950}, {"checking", 250}, {"writing", 50}} {
				task := Begin(ctx, step.what)
				work(step.takes)
				task.End()
			}
		}, []string{"checking", ""}},
		{"the time, where nothing is counted", func(ctx context.Context) {
			defer Begin(ctx, "planning").End()
			work(2050)
		}, []string{"planning: 1s", "planning: 2s", ""}},
		{"the outer of two tasks", func(ctx context.Context) {
			outer := BeginCounted(ctx, "checking", Amount{Total: 9, Unit: "clusters"})
			inner := Begin(ctx, "reading")
			inner.Add(5)
			work(1050)
			inner.End()
			outer.Add(4)
			work(100)
			outer.End()
		}, []string{"checking: 0 of 9 clusters", "checking: 4 of 9 clusters", ""}},
		{"the bytes that were read", func(ctx context.Context) {
			task := BeginCounted(ctx, "reading", Amount{Unit: Bytes})
			_, _ = io.Copy(io.Discard, task.Counting(strings.NewReader(strings.Repeat("x", 3e6))))
			work(1050)
			task.End()
		}, []string{"reading: 3 MB", ""}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got []string
				c.run(Watch(t.Context(), func(status string) { got = append(got, status) }))
				if diff := cmp.Diff(c.want, got); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		})
	}
}
