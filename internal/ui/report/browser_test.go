package report_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/ui/report"
)

// browser is nil if no browser is installed.
var browser context.Context

var startBrowser = sync.OnceValue(func() error { return chromedp.Do(browser) })

func TestMain(m *testing.M) {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			// No name resolves, so neither the browser's own services nor a broken page can reach a host.
			allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
				chromedp.ExecPath(path), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"), chromedp.Flag("disable-lcd-text", true))...)
			defer stop()
			browser, _ = chromedp.NewContext(allocator)
			break
		}
	}
	m.Run()
}

type tab struct {
	*testing.T
	ctx context.Context
}

// open loads the report from a file. The test fails if the page requests anything
// else, throws, or violates its Content Security Policy.
func open(t *testing.T, r *report.Report) tab {
	t.Helper()
	need.Time(t)
	if browser == nil {
		t.Skip("chromium is not on the PATH")
	}
	path := filepath.Join(t.TempDir(), "report.html")
	if err := os.WriteFile(path, []byte(written(t, r.HTML)), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := startBrowser(); err != nil {
		t.Fatal(err)
	}
	address := (&url.URL{Scheme: "file", Path: path}).String()
	var problems sync.Map
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithListener(func(event any) {
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(e.Request.URL, "data:") { // The emulation of vision is such an image.
				problems.Store("request for "+e.Request.URL, true)
			}
		case *runtime.EventExceptionThrown:
			problems.Store(fmt.Sprint("exception: ", e.ExceptionDetails.Exception.Description), true)
		case *log.EventEntryAdded:
			problems.Store("log: "+e.Entry.Text, true)
		}
	}))
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	t.Cleanup(func() {
		closeTab()
		cancel()
		if _, heard := problems.LoadAndDelete("request for " + address); !heard {
			t.Error("the request for the page itself was not heard, so others would not be")
		}
		for problem := range problems.Range {
			t.Error(problem)
		}
	})
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1200, 900), chromedp.Navigate(address))
	return b
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.Fatal(err)
	}
}

func (b tab) press(keys ...string) {
	b.Helper()
	for _, key := range keys {
		b.do(chromedp.KeyEvent(key))
	}
}

// find presses the slash and types words. The driver's own key press would type the slash even where the page prevents that.
func (b tab) find(words string) {
	b.Helper()
	call(b, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	call(b, input.InsertText, input.InsertTextParams{Text: words})
}

func call[P, R any](b tab, command cdp.Command[P, R], params P) {
	b.Helper()
	if _, err := chromedp.Call(b.ctx, command, params); err != nil {
		b.Fatal(err)
	}
}

func evaluate[T any](b tab, expression string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		b.Fatal(err)
	}
	return value
}

// each evaluates an expression of e, for each visible element that the selector finds.
func each[T any](b tab, selector, expression string) []T {
	b.Helper()
	return evaluate[[]T](b, fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => %s)", selector, expression))
}

func (b tab) texts(selector string) []string {
	b.Helper()
	return each[string](b, selector, `e.textContent.trim().replace(/\s+/g, " ")`)
}

func (b tab) emulate(scheme string, vision emulation.SetEmulatedVisionDeficiencyType) {
	b.Helper()
	media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
	call(b, emulation.SetEmulatedMedia, media)
	call(b, emulation.SetEmulatedVisionDeficiency, emulation.SetEmulatedVisionDeficiencyParams{Type: vision})
}
