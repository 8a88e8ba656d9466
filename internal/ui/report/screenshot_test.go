package report_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/ui/report"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

var (
	update      = flag.Bool("update", false, "take docs/report.png again")
	screenshots = flag.String("screenshots", "", "write whole pages to this `folder`, in each scheme and kind of vision")
)

func (b tab) save(path string, shot chromedp.Action[[]byte]) {
	b.Helper()
	png, err := chromedp.Run(b.ctx, shot)
	if err == nil {
		err = os.WriteFile(path, png, 0o644)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func TestScreenshotOfTheManual(t *testing.T) {
	const path, limit = "../../../docs/report.png", 200_000
	if *update {
		b := open(t, campusPlan(t, plan.Options{}, nil))
		b.emulate("light", "none")
		bottom := each[float64](b, ".row", "e.getBoundingClientRect().bottom")[3]
		b.do(chromedp.EmulateViewport(1200, int64(bottom)+9))
		b.save(path, chromedp.CaptureScreenshot())
	}
	if png, err := os.ReadFile(path); err != nil || len(png) > limit {
		t.Errorf("%s has %d bytes, and may have %d (%v)", path, len(png), limit, err)
	}
}

func TestScreenshotsToLookAt(t *testing.T) {
	if *screenshots == "" {
		t.Skip("-screenshots names no folder")
	}
	for name, r := range map[string]*report.Report{
		"plan": campusPlan(t, plan.Options{}, nil), "show": show(t, campus), "lab": show(t, "testdata/lab"),
		"large": report.OfLayout(view.Layout{Clusters: []view.ClusterLayout{layoutOf("east", 5000, 4)}}, nil),
	} {
		b := open(t, r)
		for _, scheme := range []string{"light", "dark"} {
			for _, vision := range []emulation.SetEmulatedVisionDeficiencyType{"none", "deuteranopia", "achromatopsia"} {
				b.emulate(scheme, vision)
				b.save(filepath.Join(*screenshots, name+"-"+scheme+"-"+vision.String()+".png"), chromedp.FullScreenshot(100))
			}
		}
		b.emulate("light", "none")
		b.do(chromedp.EmulateViewport(400, 900))
		b.save(filepath.Join(*screenshots, name+"-narrow.png"), chromedp.FullScreenshot(100))
	}
}
