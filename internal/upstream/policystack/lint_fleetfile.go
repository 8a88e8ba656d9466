package policystack

import (
	"path"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// fleetKeys are the keys of a fleet file that only elements use.
var fleetKeys = []string{"revision", "version", "channel", "hub", "state", "install", "clusterID", "managedCluster"}

func (s *Stack) lintFleetFile(c *Cluster, report *report) {
	listed := map[string]bool{}
	for _, item := range c.Entry.Get("valueFiles").Items() {
		if listed[path.Clean(item.Text())] {
			report.errorf(FleetFileMalformed, item.Pos(), "valueFiles lists %s twice", item.Text()).
				fixf("keep the one in the place where the layer should count")
		}
		listed[path.Clean(item.Text())] = true
	}
	if s.IsEmpty() { // The other keys may belong to another tool.
		return
	}
	for _, f := range c.Entry.Fields() {
		if slices.Contains(fleetKeys, f.Key) {
			s.lintFleetKey(c, f, report)
		} else if nearest, typo := diag.Nearest(f.Key, fleetKeys); typo {
			report.errorf(FleetFileMalformed, f.Pos, "nothing reads the key %s", f.Key).fixf("the nearest valid key is %s", nearest)
		} else if f.Key == "config" || f.Key == "stack" {
			report.errorf(FleetFileMalformed, f.Pos, "nothing reads the key %s of a fleet file", f.Key).
				fixf("put values in a layer, and list the layers under valueFiles")
		}
	}
}

func (s *Stack) lintFleetKey(c *Cluster, f values.Field, report *report) {
	v := f.Value
	if !v.IsSet() {
		return
	}
	forLifecycle := f.Key == "hub" || f.Key == "state" || f.Key == "install"
	switch {
	case f.Key == "install" && v.Kind() != values.Map:
		report.errorf(FleetFileMalformed, v.Pos(), "install must be a map, and is %s", v)
	case f.Key != "install" && v.Kind() != values.String:
		report.errorf(FleetFileMalformed, v.Pos(), "%s must be a string, and is %s", f.Key, v.Kind()).fixf("write it in quotes: YAML reads 4.10 as 4.1")
	case f.Key == "state" && v.Text() != "present" && v.Text() != "absent":
		report.errorf(FleetFileMalformed, v.Pos(), "state must be present or absent, and is %s", v)
	case forLifecycle && c.IsHub:
		report.errorf(FleetFileMalformed, f.Pos, "%s is not read in the file of a hub", f.Key).fixf("remove it")
	case forLifecycle && c.hub() == "":
		report.errorf(FleetFileMalformed, f.Pos, "%s is not read without hub", f.Key).fixf("name the hub that builds the cluster")
	case f.Key == "managedCluster" && !c.IsHub:
		report.errorf(FleetFileMalformed, f.Pos, "managedCluster is read only in the file of a hub").fixf("name the file after the ManagedCluster")
	case f.Key == "hub":
		if _, found := slices.BinarySearch(s.clusters, v.Text()); !found {
			report.warnf(FleetFileMalformed, v.Pos(), "the hub %s has no file in fleet/hubs, so it is taken to be %s", v, localCluster).
				fixf("add one, or fix the name")
		}
		// The hub's own file may not be among those that are checked.
		hub := &Cluster{Name: v.Text(), Entry: c.Hubs[v.Text()], IsHub: true}
		s.lintFleetKey(hub, hub.Entry.Field("managedCluster"), report)
	}
}
