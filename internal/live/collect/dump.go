package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/accept"
)

// A recorder collects the objects of dumps. The same documents also go to a manifest.Input, as in every other command,
// which works out which kinds the dumps list completely.
type recorder struct {
	inventory  kube.Inventory
	identities accept.Identities
	// kindless are the items of the current list that state no kind, so that it must be taken from the list's.
	kindless []*values.Value
}

func collectDumps(ctx context.Context, req Request) (*snapshot.Snapshot, []string, error) {
	rec := recorder{identities: accept.Identities{}}
	var warnings []string
	var files []*manifest.File
	all := &manifest.Input{}
	for _, path := range req.From {
		in, err := rec.readPath(ctx, path, req)
		switch {
		case err != nil:
			return nil, nil, err
		case !in.HasDump() && len(in.Measurements) == 0 && (in.Proposes() || !in.Contributes()):
			return nil, nil, diag.Errorf(diag.Pos{File: path}, "nothing in it is recognised as a dump of a cluster or a snapshot")
		case in.Proposes():
			warnings = append(warnings, path+" also has values or manifests that are not in a cluster, and they are left out")
		}
		all.Append(in)
		files = append(files, &manifest.File{Path: path, Input: in})
	}
	if err := cmp.Or(all.CheckPages(), loader.CheckOneCluster(files)); err != nil {
		return nil, nil, err
	}
	if !all.HasDump() && len(all.Measurements) == 0 {
		return nil, nil, fmt.Errorf("nothing in %s is recognised as a dump of a cluster or a snapshot", diag.List(req.From))
	}
	rec.inventory.Kinds = all.KindsOfAllNamespaces()
	rec.inventory.DropUnrelatedConfigMaps(manifest.IsConfig)
	rec.inventory.DropUnselectedNamespaces()
	s, err := rec.inventory.Snapshot()
	if err != nil {
		return nil, nil, err
	}
	s.Measurements = all.Measurements
	s.Measurements.RemoveCredentials()
	s.Objects = append(s.Objects, identityObjects(rec.identities, chartNamespaces(all))...)
	return s, warnings, nil
}

func (rec *recorder) readPath(ctx context.Context, path string, req Request) (*manifest.Input, error) {
	if path == "-" {
		return rec.read(ctx, loader.StdinName, req.Stdin)
	}
	r, err := engine.OpenDump(ctx, path, req.Kube)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	return rec.read(ctx, path, r)
}

func (rec *recorder) read(ctx context.Context, name string, r io.Reader) (*manifest.Input, error) {
	task := loader.BeginReading(ctx, name, r)
	defer task.End()
	in := &manifest.Input{}
	err := loader.EachTree(name, task.Counting(r), func(tree *values.Value, item bool) error {
		addToInput := in.Add
		keep := rec.add
		if item {
			addToInput = in.AddItem
			keep = rec.addItem
		}
		if err := addToInput(tree); err != nil {
			return err
		}
		return keep(tree)
	})
	if err != nil {
		return nil, err
	}
	rec.kindless = nil
	return in, cmp.Or(in.Flush(), loader.Reconcile(ctx, in))
}

func (rec *recorder) add(doc *values.Value) error {
	kind := doc.Get("kind").Text()
	items := doc.Get("items")
	switch {
	case doc.Kind() == values.List:
		items = doc
	case kind == snapshot.Kind && !errors.Is(snapshot.CheckVersion(doc.Get("apiVersion").Text()), snapshot.ErrForeign):
		items = doc.Get("objects")
	case manifest.CameFromServer(doc) && items == nil:
		return rec.keep(doc, kind)
	}
	for _, item := range items.Items() {
		if err := rec.addItem(item); err != nil {
			return err
		}
	}
	for _, item := range rec.kindless {
		if err := rec.keep(item, strings.TrimSuffix(kind, "List")); err != nil {
			return err
		}
	}
	rec.kindless = nil
	return nil
}

func (rec *recorder) addItem(item *values.Value) error {
	if item.Get("kind") == nil && item.Get("metadata", "name") != nil {
		rec.kindless = append(rec.kindless, item)
		return nil
	}
	return rec.keep(item, item.Get("kind").Text())
}

func (rec *recorder) keep(doc *values.Value, kind string) error {
	Identify(rec.identities, doc)
	object, err := kube.FromDump(doc, kind)
	if err != nil {
		return fmt.Errorf("%s %s: %w", kind, doc.At("metadata.name").Text(), err)
	}
	if object != nil {
		rec.inventory.Objects = append(rec.inventory.Objects, object)
	}
	return nil
}
