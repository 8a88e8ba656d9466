package report_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/ui/report"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func (b tab) shows(selector string, want ...string) {
	b.Helper()
	if got := b.texts(selector); !slices.Equal(got, want) {
		b.Errorf("%s shows %q, want %q", selector, got, want)
	}
}

const nodeNames = ".members code"

func TestEveryProfileIsDrawnAtEachOfItsPlaces(t *testing.T) {
	var c view.ClusterLayout
	var want [][2]float64
	for _, model := range gpu.Models() {
		n := view.NodeLayout{Name: model.ID, Model: model.ID, Hardware: model}
		for _, profile := range model.Profiles {
			for _, start := range profile.Starts {
				n.GPUs = append(n.GPUs, view.GPULayout{Mode: "mig", MIGDevices: []view.MIGDeviceLayout{{Profile: profile.Name, Start: start, Size: profile.MemorySlices}}})
				want = append(want, [2]float64{float64(start) / float64(model.MemorySlices), float64(profile.MemorySlices) / float64(model.MemorySlices)})
			}
		}
		c.Nodes = append(c.Nodes, n)
	}
	b := open(t, report.OfLayout(view.Layout{Clusters: []view.ClusterLayout{c}}, nil))
	got := each[[2]float64](b, ".place:has(.part)", `{
		const own = e.getBoundingClientRect(), left = e.parentNode.firstChild.getBoundingClientRect().left;
		const width = e.parentNode.lastChild.getBoundingClientRect().right - left;
		return [(own.left - left) / width, own.width / width];
	}`)
	if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b float64) bool { return max(a-b, b-a) < 0.002 })); diff != "" || len(want) == 0 {
		t.Errorf("start and width, as fractions of the GPU:\n%s", diff)
	}
}

func TestReplicasAndComputeInstancesAreDrawn(t *testing.T) {
	b := open(t, show(t, "testdata/lab"))
	for node, want := range map[string][]int{"t1": {20}, "a1": {2, 2, 2, 2, 2, 2}, "e1": {1, 1}} {
		b.find(node)
		if got := each[int](b, ".shares", "e.children.length"); !slices.Equal(got, want) {
			t.Errorf("the parts of %s have %v replicas, want %v", node, got, want)
		}
		b.press(kb.Escape)
	}
	b.find("s1")
	b.shows(".place:first-child .idle", "1c.3g.40gb", "1c.3g.40gb", "1c.3g.40gb")
}

func TestClassesDifferWithoutColourAndReadInBothSchemes(t *testing.T) {
	b := open(t, show(t, "testdata/lab"))
	letters := b.texts("#capacity .mark")
	if len(letters) < 9 || len(slices.Compact(slices.Sorted(slices.Values(letters)))) != len(letters) {
		t.Errorf("the classes have the letters %q", letters)
	}
	if bare := each[string](b, ".part:not(.idle, :has(b))", "e.title"); len(bare) > 0 {
		t.Errorf("these have no letter: %q", bare)
	}
	var backgrounds []string
	for _, scheme := range []string{"light", "dark"} {
		b.emulate(scheme, "none")
		backgrounds = append(backgrounds, evaluate[string](b, "getComputedStyle(document.documentElement).backgroundColor"))
		// A canvas turns any CSS colour into bytes. The ratio is that of WCAG.
		ratios := each[float64](b, ".part p, .mark, .quiet, figcaption, code, nav a, footer", `{
			const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
			const light = colour => {
				pen.fillStyle = colour, pen.fillRect(0, 0, 1, 1);
				const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => ((v / 255 + 0.055) / 1.055) ** 2.4);
				return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
			};
			let under = e;
			while (getComputedStyle(under).backgroundColor === "rgba(0, 0, 0, 0)") under = under.parentNode;
			const ratio = light(getComputedStyle(e).color) / light(getComputedStyle(under).backgroundColor);
			return Math.max(ratio, 1 / ratio);
		}`)
		if least := slices.Min(ratios); least < 4.5 {
			t.Errorf("in %s, some text has a contrast of %.1f", scheme, least)
		}
	}
	if backgrounds[0] == backgrounds[1] {
		t.Errorf("both schemes have the background %s", backgrounds[0])
	}
}

func TestAPlanShowsBeforeAndAfterAndWhomItDisturbs(t *testing.T) {
	b := open(t, campusPlan(t, plan.Options{}, nil))
	b.shows(".members .pods", "gh-22 stranded ml/finetune-0", "gh-24 evicts web/docs-0", "l40-06 evicts viz/render-0")
	b.find("gh-24")
	b.shows(".row h3", "drain tuning 1 node · another advertiser, another geometry")
	b.shows("figure:first-of-type .part", "F whole, 144 GB", "F whole, 144 GB")
	b.shows("figure:last-of-type .part", "B 3g.72gb", "B 3g.72gb", "A whole, 144 GB")
	// A device that the plan does not change keeps its class.
	b.press(kb.Escape)
	b.find("l40-05")
	b.shows(".offers li", "D 2 × nvidia.com/gpu l40", "D 2 × nvidia.com/gpu l40")
}

func TestNodesThatAPlanLeavesOutAreDrawnAsTheyAre(t *testing.T) {
	b := open(t, campusPlan(t, plan.Options{Pools: []string{"tuning"}}, nil))
	b.find("gh-22")
	b.shows(".action", "untouched")
	b.shows(".part span", "whole, 144 GB", "whole, 144 GB")
}

func TestOddNamesStayTextInThePage(t *testing.T) {
	for kind, reportOf := range map[string]func(string) *report.Report{
		"show": func(name string) *report.Report { return showOf(name, 31) },
		"plan": func(name string) *report.Report { return planOf(t, name, 21) },
	} {
		// shape lists each element with the names of its attributes, once the hidden rows are drawn too.
		shape := func(b tab) []string {
			b.do(chromedp.Focus(chromedp.CSS(".more-rows:not([hidden])")))
			b.press(kb.Enter)
			return evaluate[[]string](b, `[...document.querySelectorAll("*")].map(e => e.tagName + e.getAttributeNames())`)
		}
		name := strings.Join(oddNames, " ")
		r := reportOf(name)
		plain, odd := open(t, reportOf("\x01")), open(t, r) // Both names sort before the example's.
		if diff := cmp.Diff(shape(plain), shape(odd)); diff != "" {
			t.Errorf("%s: the name changes the page's structure:\n%s", kind, diff)
		}
		if !slices.ContainsFunc(odd.texts(nodeNames), func(node string) bool { return strings.HasPrefix(node, view.Safe(name)) }) {
			t.Errorf("%s: no node has the name as it was given", kind)
		}
		if i := strings.IndexFunc(written(t, r.HTML), func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }); i >= 0 {
			t.Errorf("%s: the page has a control character at %d", kind, i)
		}
	}
}

func TestTheSameInputGivesTheSameBytes(t *testing.T) {
	both := func() (text string) {
		for _, r := range []*report.Report{show(t, campus), showOf("n", 100), planOf(t, "n", 100)} {
			text += written(t, r.HTML) + written(t, r.Markdown)
		}
		return text
	}
	if first, second := both(), both(); first != second {
		t.Error(cmp.Diff(first, second))
	}
}

func BenchmarkPage(b *testing.B) {
	for _, pools := range []int{10, 5000} {
		layout := view.Layout{Clusters: []view.ClusterLayout{layoutOf("east", 5000, pools)}}
		b.Run(fmt.Sprint("nodes=5000/kinds=", pools), func(b *testing.B) {
			for b.Loop() {
				if err := report.OfLayout(layout, nil).HTML(io.Discard); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(len(written(b, report.OfLayout(layout, nil).HTML)))/1e6, "MB/page")
		})
	}
}
