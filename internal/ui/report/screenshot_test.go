package report_test

import (
	"bytes"
	"errors"
	"flag"
	"image/png"
	"os"
	"testing"

	"github.com/chromedp/chromedp"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
)

var update = flag.Bool("update", false, "take docs/report.png again")

// The manual's picture is the top of this page. Fonts differ between machines, so only its size is compared.
func TestTheManualsPictureShowsTodaysPage(t *testing.T) {
	const path, width = "../../../docs/report.png", 1200
	b := open(t, campusPlan(t, plan.Options{}, nil))
	b.emulate("light", "none")
	b.do(chromedp.EmulateViewport(width, 900))
	height := int(each[float64](b, ".row", "e.getBoundingClientRect().bottom")[3]) + 9
	if *update {
		b.do(chromedp.EmulateViewport(width, int64(height)))
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		if err = errors.Join(err, os.WriteFile(path, picture, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	stored, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	size, err := png.DecodeConfig(bytes.NewReader(stored))
	if slack := height / 10; err != nil || size.Width != width || size.Height < height-slack || size.Height > height+slack {
		t.Errorf("%s is %d × %d (%v), and the page %d × %d; run this test with -update", path, size.Width, size.Height, err, width, height)
	}
}
