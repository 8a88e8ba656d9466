package report_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/ui/report"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func TestTheFilterFindsByEachKindOfName(t *testing.T) {
	b := open(t, campusPlan(t, plan.Options{}, nil))
	for words, want := range map[string][]string{
		"GH-23":           {"gh-23"},
		"notebooks":       {"gh-22", "gh-23"},
		"gh200-half":      {"gh-24"},
		"gh200-144gb":     {"gh-21", "gh-22", "gh-23", "gh-24"},
		"viz/render":      {"l40-06"},
		"stranded":        {"gh-22"},
		"l40 drain":       {"l40-06"},
		"notebooks gh-24": nil,
		".*":              nil,
	} {
		b.find(words)
		b.press(kb.Enter)
		b.shows(nodeNames, want...)
		if said := len(b.texts("#nothing")) > 0; said != (want == nil) {
			t.Errorf("%q: whether it says that nothing matches is %t", words, said)
		}
		b.press(kb.Escape)
		b.shows("output", "6")
	}
	b.find("viz")
	b.find("render") // Within a word, the slash is typed.
	b.shows(nodeNames, "l40-06")
}

func TestTheListsWorkFromTheKeyboard(t *testing.T) {
	b := open(t, show(t, campus))
	b.shows(".cluster > .name", "burst", "campus")
	b.find("")
	b.press(kb.Tab, kb.ArrowDown) // cluster
	b.shows(".cluster > .name", "burst")
	b.shows(".row h3", "training no nodes yet")
	b.press(kb.Escape, kb.Tab, kb.ArrowDown, kb.ArrowDown) // pool
	b.shows(nodeNames, "gh-22", "gh-23")
	b.shows("output", "2 of 6")
	b.press(kb.Escape, kb.Tab, kb.ArrowDown) // class gh200, and not gh200-small
	b.shows(nodeNames, "gh-22", "gh-23", "gh-21", "gh-24")
	b.press(kb.Escape, kb.Tab, kb.End) // model
	b.shows(nodeNames, "l40-05", "l40-06")
	b.find("06")
	b.shows(nodeNames, "l40-06")
}

func TestFiveThousandNodes(t *testing.T) {
	for name, pools := range map[string]int{"identical": 2, "all different": 5000} {
		t.Run(name, func(t *testing.T) {
			b := open(t, report.OfLayout(view.Layout{Clusters: []view.ClusterLayout{layoutOf("east", 5000, pools)}}, nil))
			b.shows("output", "5000")
			first := len(b.texts(nodeNames))
			if drawn := len(each[bool](b, ".card", "true")); first > 30 || drawn > 240 {
				t.Errorf("it opens with %d nodes and %d GPUs", first, drawn)
			}
			b.do(chromedp.Focus(chromedp.CSS("button:not([hidden])")))
			b.press(kb.Enter)
			if now := len(b.texts(nodeNames)); now <= first {
				t.Errorf("asking for more shows %d nodes after %d", now, first)
			}
			b.find("node-4999")
			b.shows(nodeNames, "east-node-4999")
			b.shows("output", "1 of 5000")
			if parts := b.texts(".part"); len(parts) != 29 {
				t.Errorf("the last node is drawn with %d MIG devices, want 29", len(parts))
			}
		})
	}
}
