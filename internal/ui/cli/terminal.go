package cli

import (
	"context"
	"io"
	"os"

	"golang.org/x/term"

	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// isTerminal reports whether a reader or writer is a terminal.
func isTerminal[T any](stream T) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// supportsEscapes reports whether w is a terminal that understands escape sequences for colour and cursor movement.
func supportsEscapes(w io.Writer) bool { return isTerminal(w) && os.Getenv("TERM") != "dumb" }

// styleFor returns the style for text that goes to w.
func styleFor(w io.Writer) view.Style {
	return view.Style{Colour: supportsEscapes(w) && os.Getenv("NO_COLOR") == "", Source: loader.SourceLines()}
}

func sizeOf(terminal *os.File) (width, height int) {
	if width, height, err := term.GetSize(int(terminal.Fd())); err == nil && width > 0 {
		return width, height
	}
	return 80, 24
}

// withStatusLine returns a context in which slow tasks show a status line, if stderr is a terminal.
func withStatusLine(ctx context.Context, stderr *os.File) context.Context {
	if !supportsEscapes(stderr) {
		return ctx
	}
	return progress.Watch(ctx, func(status string) {
		width, _ := sizeOf(stderr)
		view.StatusLine(stderr, width, status)
	})
}
