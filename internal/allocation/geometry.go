package allocation

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// cut predicts the MIG manager's work on the node.
func (n *Node) cut(s *site.Site) {
	hw := n.Hardware
	// Where their number is unknown, one card stands for them all.
	n.Cards = make([]Card, max(hw.Cards, 1))
	for i := range n.Cards {
		if hw.CutKnown {
			n.Cards[i], _ = n.place(hw.Cut)
		}
	}
	key := n.Labels[site.LabelMIGConfig]
	if !n.migCapable() {
		if key != "" && key != site.WholeCards && hw.Model != nil {
			n.obstruct(LayoutNotApplied, notes(n.LabelNote(site.LabelMIGConfig)), "no MIG manager applies layout %s to cards without MIG", key)
		}
		return
	}
	runs := n.migManagerRuns(s)
	switch {
	case runs == site.No && key != "" && key != site.WholeCards && n.Labels[site.LabelMIGState] != "success":
		n.obstruct(LayoutNotApplied, notes(n.LabelNote(site.LabelMIGConfig)), "no MIG manager applies layout %s", key)
	case runs == site.Yes && key == "" && site.Is(s.Operator.MIG.Default, site.WholeCards) == site.Yes:
		n.apply(s.Operator.MIG, site.WholeCards, s.Operator.MIG.Default.Note())
	case runs == site.Yes && key != "":
		n.apply(s.Operator.MIG, key, n.LabelNote(site.LabelMIGConfig))
	case runs == site.Unknown && key != "":
		n.applyUnseen(s, key)
	}
}

func (n *Node) migCapable() bool {
	if capable, has := n.Labels[site.LabelMIGCapable]; has {
		return capable == "true"
	}
	return n.Hardware.Model != nil && n.Hardware.Model.SupportsMIG()
}

func (n *Node) migManagerRuns(s *site.Site) site.Truth {
	if s.Operator == nil {
		return unmentioned(s)
	}
	return n.operand(s.Operator, s.Operator.MIG.Enabled, site.LabelDeployMIGManager)
}

// applyUnseen judges a layout where the input has a config and nodes, and not
// the operator that joins them.
func (n *Node) applyUnseen(s *site.Site, key string) {
	if len(s.MIGConfigs) == 1 && len(s.MIGConfigs[0].Faults) == 0 {
		if layout := s.MIGConfigs[0].Layout(key); layout != nil {
			n.Layout = key
			n.applyLayout(layout)
			return
		}
	}
	n.forgetCutUnlessApplied()
}

func (n *Node) apply(manager site.MIGManager, key string, asked diag.Note) {
	n.Layout = key
	config := manager.Config
	switch {
	case site.Is(manager.ConfigMap.Name, "") == site.Yes:
		n.applyStock(key, asked)
	case config == nil || config.Opaque:
		n.forgetCutUnlessApplied()
	case len(config.Faults) > 0:
		// The manager rejects the whole file, and the cards stay as they are.
	case config.Layout(key) == nil:
		n.obstruct(LayoutMissing, notes(asked, diag.Notef(config.Pos, "the custom config has only %s", diag.List(config.Keys()))),
			"layout %s is not in ConfigMap %s, which replaces the stock layouts", key, manager.ConfigMap.Name.Value)
	default:
		n.applyLayout(config.Layout(key))
	}
}

// forgetCutUnlessApplied is for a layout that cannot be read. Where the node
// already reports it as done, the cards as they are show what it says.
func (n *Node) forgetCutUnlessApplied() {
	if n.Labels[site.LabelMIGState] != "success" {
		clear(n.Cards)
	}
}

func (n *Node) applyStock(key string, asked diag.Note) {
	model := n.Hardware.Model
	if key == site.WholeCards {
		n.setCards(site.MIGEntry{All: true}, asked)
		return
	}
	if model == nil || n.showsStockLayout(key) && !hasProfiles(model, n.Hardware.Cut) {
		n.forgetCutUnlessApplied()
		return
	}
	switch g, ok := model.StockLayout(key); {
	case ok:
		n.setCards(site.MIGEntry{All: true, Geometry: g}, asked)
	case gpu.IsStockLayout(key):
		n.obstruct(GeometryDoesNotFit, notes(asked), "stock layout %s is not one for model %s, whose profiles are %s",
			key, model.ID, diag.List(model.ProfileNames()))
	default:
		n.obstruct(LayoutMissing, notes(asked), "layout %s is not a stock layout, and no custom config is named", key)
	}
}

// showsStockLayout reports whether the cards are already cut as the key says.
// A driver can name profiles otherwise than the catalogue, and the node knows best.
func (n *Node) showsStockLayout(key string) bool {
	for profile := range n.Hardware.Cut {
		if key == "all-balanced" || gpu.MIGResource(profile) == gpu.MIGResource(strings.TrimPrefix(key, "all-")) {
			return true
		}
	}
	return false
}

func hasProfiles(model *gpu.Model, g gpu.Geometry) bool {
	_, err := model.Place(g)
	return !errors.Is(err, gpu.ErrUnknownProfile)
}

func (n *Node) applyLayout(layout *site.MIGLayout) {
	filtered := slices.ContainsFunc(layout.Entries, func(e site.MIGEntry) bool { return len(e.Filters) > 0 })
	if layout.Opaque || filtered && n.Hardware.Product.DeviceFilter == "" {
		n.forgetCutUnlessApplied()
		return
	}
	listed := make([]bool, len(n.Cards))
	for _, e := range layout.Entries {
		if !e.Admits(n.Hardware.Product) {
			continue
		}
		asked := diag.Notef(e.Pos, "layout %s asks for %s", layout.Key, e.Geometry)
		n.setCards(e, asked)
		for i := range listed {
			listed[i] = listed[i] || e.Lists(i)
		}
		beyond := slices.DeleteFunc(slices.Clone(e.Devices), func(i int) bool { return i < len(n.Cards) })
		if len(beyond) > 0 && n.Hardware.Cards > 0 && e.Geometry != nil {
			n.obstruct(EntryUnmatched, notes(asked), "layout %s cuts cards %v of a node that has %s",
				layout.Key, beyond, diag.Count(len(n.Cards), "card"))
		}
	}
	var unlisted []int
	for i, ok := range listed {
		if !ok {
			unlisted = append(unlisted, i)
		}
	}
	if len(unlisted) > 0 && n.Hardware.Cards > 0 {
		n.obstruct(CardUnlisted, notes(diag.Notef(layout.Pos, "layout %s", layout.Key)),
			"layout %s has no entry for cards %v of %s", layout.Key, unlisted, n.hardwareName())
	}
}

func (n *Node) setCards(e site.MIGEntry, asked diag.Note) {
	card, err := n.place(e.Geometry)
	used := e.All
	for i := range n.Cards {
		if e.Lists(i) {
			n.Cards[i], used = card, true
		}
	}
	if err != nil && used {
		n.obstruct(GeometryDoesNotFit, notes(asked), "layout %s cannot be made: %v", n.Layout, err)
	}
}

func (n *Node) place(g gpu.Geometry) (Card, error) {
	if g == nil || n.Hardware.Model == nil {
		return Card{Known: true, Geometry: g}, nil
	}
	placed, err := n.Hardware.Model.Place(g)
	if err != nil {
		return Card{}, err
	}
	return Card{Known: true, Geometry: g, Slices: placed}, nil
}

func (n *Node) hardwareName() string {
	if n.Hardware.Model == nil {
		return diag.Count(len(n.Cards), "card")
	}
	return fmt.Sprintf("%d × %s", len(n.Cards), n.Hardware.Model.ID)
}

// cutKnown reports whether the number of cards and the geometry of each are known.
func (n *Node) cutKnown() bool {
	return n.Hardware.Cards > 0 && !slices.ContainsFunc(n.Cards, func(c Card) bool { return !c.Known })
}

// inventory counts the node's devices by profile, with "" for whole cards, and
// the cards that are in MIG mode without any instance.
func (n *Node) inventory() (devices map[string]int, empty int) {
	devices = map[string]int{}
	for _, c := range n.Cards {
		switch {
		case !c.Known:
		case c.Geometry == nil:
			devices[""]++
		case len(c.Geometry) == 0:
			empty++
		}
		for profile, count := range c.Geometry {
			devices[profile] += count
		}
	}
	return devices, empty
}
