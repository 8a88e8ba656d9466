package change

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// An Effect is what an install does to a node's driver pod. Up to DriverLoaded, each includes those before it.
type Effect uint8

const (
	// DriverSame means that no change is known.
	DriverSame = Effect(nvidia.NotInDriver)
	// DriverPod outdates the pod, and keeps its DRIVER_CONFIG_DIGEST.
	DriverPod = Effect(nvidia.InTemplate)
	// DriverDigest changes the digest, so the same driver is loaded again.
	DriverDigest = Effect(nvidia.InDigest)
	// DriverLoaded changes what is loaded.
	DriverLoaded = Effect(nvidia.InModules)
	// DriverAdded creates the pod.
	DriverAdded = DriverLoaded + 1
	// DriverRemoved deletes the pod at once, whether or not the node is held.
	DriverRemoved = DriverLoaded + 2
)

func (e Effect) String() string {
	return [...]string{"same", "pod", "digest", "loaded", "added", "removed"}[e]
}

// MarshalText writes the Effect by its name.
func (e Effect) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// Outdates reports whether the pod keeps running, and is no longer as its DaemonSet says.
func (e Effect) Outdates() bool { return DriverPod <= e && e <= DriverLoaded }

// A DriverRestart is one change to the driver's pod, with the nodes that get it.
type DriverRestart struct {
	Effect Effect `json:"effect"`
	// Settings are the causes, the weightiest first. Undecided are the settings that the input cannot compare.
	Settings  []string `json:"settings"`
	Undecided []string `json:"undecided"`
	// Before and After are the driver's versions. Each is empty if there is none, or if it is not known.
	Before string `json:"before"`
	After  string `json:"after"`
	// Unpinned is set if After is the chart's default.
	Unpinned bool `json:"unpinned"`
	// Automatic is set if the operator's upgrade controller replaces outdated pods. Otherwise they stay until somebody deletes them.
	Automatic bool `json:"automatic"`
	// InPlace is set if the controller is known to replace the pod without evicting anything.
	InPlace bool `json:"inPlace"`
	// Parallel and MaxUnavailable are the controller's limits, as its policy has them. A Parallel of 0 is no limit.
	Parallel       int    `json:"-"`
	MaxUnavailable string `json:"-"`

	Pools []string     `json:"pools"`
	Nodes []DriverNode `json:"nodes"`
	// Notes say where the Settings are.
	Notes []diag.Note `json:"-"`
}

// Started reports whether the operator cordons the node and replaces its driver pod, as soon as the values are installed.
func (d *DriverRestart) Started(n DriverNode) bool {
	return d.Effect.Outdates() && d.Automatic && !n.Held
}

// EvictsUnheld reports whether the operator evicts the GPU pods of any node that is not held.
func (d *DriverRestart) EvictsUnheld() bool { return d.Effect.Outdates() && d.Automatic && !d.InPlace }

func (r *Restarts) restartDrivers(u upgrade, before, after *allocation.Allocation) {
	type pair struct{ was, will *allocation.Node }
	compared := map[pair]*DriverRestart{}
	distinct := map[string]*DriverRestart{}
	restartOf := func(was, will *allocation.Node) *DriverRestart {
		d, done := compared[pair{was, will}]
		if done || was == nil {
			return d
		}
		d = r.compareDriver(u, was, will)
		if d != nil {
			key := fmt.Sprint(*d)
			if distinct[key] == nil {
				distinct[key] = d
				r.Drivers = append(r.Drivers, d)
			}
			d = distinct[key]
			if will.Pool != nil {
				d.Pools = appendOnce(d.Pools, will.Pool.Name)
			}
		}
		compared[pair{was, will}] = d
		return d
	}
	for _, will := range after.Nodes {
		if len(will.Names) == 0 && len(before.Site.Nodes) == 0 {
			restartOf(counterpart(before, will), will)
		}
		for _, name := range will.Names {
			if d := restartOf(before.Node(name), will); d != nil {
				r.byNode[name] = d
				d.Nodes = append(d.Nodes, DriverNode{Name: name, Evicts: []string{}, PassedOver: []string{}})
			}
		}
	}
	r.findPods(before.Site, u.after.release)
}

// counterpart returns the earlier prediction for a group that names no node, or nil.
func counterpart(before *allocation.Allocation, will *allocation.Node) *allocation.Node {
	for _, was := range before.Nodes {
		if was.Pool == nil || will.Pool == nil || was.Pool.Name == will.Pool.Name {
			return was
		}
	}
	return nil
}

// compareDriver returns nil if the nodes' driver pod stays as it is, or if they have none.
func (r *Restarts) compareDriver(whole upgrade, was, will *allocation.Node) *DriverRestart {
	u := whole
	var wasOwner, willOwner string
	var had, has site.Truth
	u.before, wasOwner, had = whole.before.ofDriver(was)
	u.after, willOwner, has = whole.after.ofDriver(will)
	d := &DriverRestart{Settings: []string{}, Undecided: []string{}, Pools: []string{}, Nodes: []DriverNode{}}
	if had != site.No {
		d.Before = cmp.Or(u.before.driverVersion(), was.DriverVersion())
	}
	if has != site.No {
		d.After = u.after.driverVersion()
		given, _ := u.after.stated("driver.version")
		d.Unpinned = given == nil
		d.readPolicy(u.after)
	}
	switch {
	case had == site.Yes && has == site.No:
		d.note(DriverRemoved, u.after.whyDriver(u.before), u.after.operator.Driver.Enabled.Pos)
		return d
	case had == site.No && has == site.Yes:
		d.note(DriverAdded, u.after.whyDriver(u.before), u.after.operator.Driver.Enabled.Pos)
		return d
	case had == site.No || has == site.No:
		return nil
	case had == site.Unknown || has == site.Unknown:
		r.unknownf("The input does not show which driver the operator runs on every node, so the install may restart more.")
		return nil
	}
	d.compareSettings(u, was.DriverVersion())
	if wasOwner != willOwner {
		d.note(DriverDigest, "the NVIDIADriver that selects the node", u.after.operator.Driver.ByResource.Pos)
	}
	// Only a ClusterPolicy gives the pod the chart's label. The manifests behind an NVIDIADriver change with some releases.
	if u.newChart && willOwner == "" {
		d.note(DriverPod, ChartVersion, u.after.version.Pos)
	} else if u.newChart && d.Effect == DriverSame {
		d.Undecided = append(d.Undecided, ChartVersion)
	}
	if d.Effect == DriverSame && len(d.Undecided) == 0 {
		return nil
	}
	// The running pod needs a digest too, and another release may compute it otherwise.
	d.InPlace = d.InPlace && d.Effect <= DriverPod && u.before.release.RestartsInPlace && u.after.release.RestartsInPlace
	return d
}

// compareSettings leaves InPlace set if the digest is known to stay. running is the version that the nodes report, or "".
func (d *DriverRestart) compareSettings(u upgrade, running string) {
	d.InPlace = true
	for _, s := range nvidia.PodSettings() {
		if s.Driver == nvidia.NotInDriver {
			continue
		}
		effect := Effect(s.Driver)
		differs := u.differs(s)
		if differs == site.Unknown && s.Path == "driver.version" && running != "" && d.After != "" && !strings.HasPrefix(running, d.After) {
			differs = site.Yes
		}
		if differs == site.Yes && strings.HasSuffix(s.Path, ".env") && values.Equal(byName(u.before.value(s.Path)), byName(u.after.value(s.Path))) {
			effect = DriverPod // The digest sorts the variables.
		}
		switch differs {
		case site.Yes:
			d.record(effect, s.Path, u.after.cause(s.Path))
		case site.Unknown:
			d.Undecided = appendOnce(d.Undecided, u.undecided(s.Path))
			d.InPlace = d.InPlace && effect == DriverPod
		}
	}
}

// undecided names a setting that cannot be compared. The defaults of a release that is not known get one name.
func (u upgrade) undecided(path string) string {
	if u.newChart && (u.before.read(path).guessed || u.after.read(path).guessed) {
		return "the chart's defaults"
	}
	return path
}

func byName(env *values.Value) *values.Value {
	var fields []values.Field
	for _, variable := range env.Items() {
		fields = append(fields, values.F(variable.Get("name").Text(), variable))
	}
	return values.NewMap(env.Pos(), fields...)
}

func (d *DriverRestart) note(effect Effect, setting string, pos diag.Pos) {
	d.record(effect, setting, diag.Notef(pos, "%s changes", setting))
}

func (d *DriverRestart) record(effect Effect, setting string, cause diag.Note) {
	if slices.Contains(d.Settings, setting) {
		return
	}
	at := len(d.Settings)
	if effect > d.Effect {
		d.Effect = effect
		at = 0
	}
	d.Settings = slices.Insert(d.Settings, at, setting)
	d.Notes = slices.Insert(d.Notes, at, cause)
}

func (d *DriverRestart) readPolicy(e effective) {
	const policy = "driver.upgradePolicy."
	own := site.On(e.operator.Driver.ByResource) == site.Yes && e.release.UpgradesByResource
	stated, removed := e.stated(policy + "autoUpgrade")
	switch {
	case own && stated == nil:
		d.Automatic = true
	case e.origin == fromResource || removed:
		d.Automatic = canonical(stated) != nil
	default:
		d.Automatic = e.isOn(policy + "autoUpgrade")
	}
	if !own && site.On(e.operator.Sandbox) == site.Yes {
		d.Automatic = false // The controller does not run beside sandboxed workloads.
	}
	parallel, _ := e.stated(policy + "maxParallelUpgrades")
	d.Parallel, _ = cmp.Or(parallel, e.chartDefault(policy+"maxParallelUpgrades")).Int()
	d.MaxUnavailable = cmp.Or(e.value(policy+"maxUnavailable"), e.chartDefault(policy+"maxUnavailable")).Text()
}

// ofDriver returns the settings of the nodes' driver pod, the name of the NVIDIADriver that
// has them or "" for the ClusterPolicy, and whether the operator runs such a pod.
func (e effective) ofDriver(n *allocation.Node) (settings effective, owner string, runs site.Truth) {
	driver := e.operator.Driver
	runs = n.Driver.ByOperator
	if runs == site.Unknown && n.Seen == nil {
		runs = site.On(driver.Enabled)
	}
	if runs == site.No || site.On(driver.ByResource) != site.Yes {
		return e, "", runs
	}
	resources := driver.Selecting(n.Label)
	switch {
	case len(driver.Resources) == 0 || len(resources) > 1:
		return e, "", site.Unknown
	case len(resources) == 0:
		return e, "", site.No
	case resources[0].Spec == nil:
		for _, path := range e.release.NotInDriverResource {
			e.given = e.given.Without(pathKeys(path)...)
		}
		return e, resources[0].Name, runs
	}
	own := nvidia.DriverResourceValues(resources[0].Spec).With([]string{"hostPaths"}, e.given.Get("hostPaths"))
	if path := pathKeys("driver.upgradePolicy"); !e.release.UpgradesByResource {
		own = own.With(path, e.given.Get(path...))
		if e.origin == fromValues {
			own = own.With(path, values.Merge(e.release.Defaults().Get(path...), own.Get(path...)))
		}
	}
	// An NVIDIADriver that names no driver manager gets that of the operator's release.
	if path := pathKeys("driver.manager.version"); own.Get(path...) == nil && e.exact {
		own = own.With(path, e.release.Defaults().Get(path...))
	}
	e.given = own
	e.origin = fromResource
	return e, resources[0].Name, runs
}

// whyDriver names the setting that adds or removes the driver's pod.
func (e effective) whyDriver(before effective) string {
	switch {
	case factsDiffer(before.operator.Driver.Enabled, e.operator.Driver.Enabled):
		return "driver.enabled"
	case site.On(e.operator.Driver.ByResource) == site.Yes:
		return "the NVIDIADriver that selects the node"
	}
	return "the nodes that the driver's DaemonSet selects"
}

// driverVersion returns "" if the version is not known.
func (e effective) driverVersion() string {
	version := e.read("driver.version")
	if version.guessed || version.open || version.options[0].IsPlaceholder() || e.origin == fromPartOfValues {
		return ""
	}
	return version.options[0].Text()
}

// position returns where a setting is given or, for a default, where the chart's version is.
func (e effective) position(path string) diag.Pos {
	v, removed := e.stated(path)
	if v == nil && !removed {
		return e.version.Pos
	}
	// A list that a fleet derives is in no file, but the item that a pool added is.
	pos := e.given.Locate(pathKeys(path)...)
	for _, item := range slices.Backward(v.Items()) {
		pos = pos.Or(item.Pos())
	}
	return pos
}

// cause says where a setting gets its new value.
func (e effective) cause(path string) diag.Note {
	if v, removed := e.stated(path); v == nil && !removed {
		return diag.Notef(e.position(path), "%s is not set, and follows the chart", path)
	}
	return diag.Notef(e.position(path), "%s changes", path)
}

// EvictingSettings returns the paths of the values whose change makes the operator
// of s evict pods for its driver. It returns nil if that operator would evict none.
func EvictingSettings(s *site.Site) []string {
	if s.Operator == nil || site.On(s.Operator.Driver.Enabled) == site.No {
		return nil
	}
	e := effectiveOf(s)
	e.assumed = e.release.Assumed()
	var d DriverRestart
	d.readPolicy(e)
	var paths []string
	for _, setting := range nvidia.PodSettings() {
		evicts := setting.Driver > nvidia.InTemplate || setting.Driver == nvidia.InTemplate && !e.release.RestartsInPlace
		if d.Automatic && evicts && (setting.When == "" || e.isOn(setting.When)) {
			paths = appendOnce(paths, setting.Path)
		}
	}
	return paths
}
