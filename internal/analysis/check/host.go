package check

import (
	"maps"
	"path"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var hostRules = append([]Rule{{
	ID: "host-driver-contested", Severity: diag.Error,
	Why:   "A driver that the host installs and one that the operator installs cannot both be loaded. Whichever comes first wins, and may change at the next boot.",
	Fix:   "choose the profile self-managed=host-driver, or take the driver off the host",
	check: hostDriverContested,
}}, hostStateRules...)

var hostStateRules = []Rule{{
	ID: "host-differs", Severity: diag.Error,
	Why:   "A pool's host says what its machines run, and other rules and the playbook rely on it. A node that runs something else has not been checked.",
	Fix:   "bring the machines to what the host declares, or change the host",
	check: allOf(eachMachine(hostDiffers), hostOfNoNode),
}, {
	ID: "host-driver-missing", Severity: diag.Error,
	Why:   "Where the operator installs no driver, every other component waits for the host's.",
	Fix:   "install the driver for the running kernel, and load it",
	check: eachMachine(hostDriverMissing),
}, {
	ID: "host-package", Severity: diag.Error,
	Why:   "The driver's module and its libraries must be of one version. An upgrade of the packages under a loaded module breaks every new GPU container until the next boot.",
	Fix:   "run the playbook from gpufleet render --target ansible",
	check: eachMachine(hostPackage),
}, {
	ID: "host-runtime", Severity: diag.Error,
	Why:   "A container gets its GPU through a CDI spec or containerd's NVIDIA runtime. A spec names the driver's libraries by version, so it goes stale when the driver changes.",
	Fix:   "write the spec with nvidia-ctk cdi generate",
	check: eachMachine(hostRuntime),
}}

// HostStateRules returns the ids of the rules whose findings must be fixed on the machines.
func HostStateRules() []string {
	var ids []string
	for _, r := range hostStateRules {
		ids = append(ids, r.ID)
	}
	return ids
}

// A machine is one node's host. Identical nodes can run different kernels, so these rules go node by node.
type machine struct {
	group *allocation.Node
	// node is nil if no Node object was given.
	node *site.Node
	// measured is empty if there are no measurements, and declared is empty if the pool names no host.
	measured snapshot.Host
	declared fleet.Host
	hostName string
}

func eachMachine(check func(s *Subject, m machine, report Reporter)) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		byNode := map[string]snapshot.Host{}
		nodes := map[string]*site.Node{}
		for _, h := range s.Hosts {
			byNode[h.Node] = h
		}
		for _, n := range s.Site.Nodes {
			nodes[n.Name] = n
		}
		for _, group := range s.Nodes {
			m := machine{group: group}
			if p := s.pool(group); p != nil {
				m.hostName = p.Host
				m.declared = s.Fleet.Spec.Hosts[p.Host]
			}
			for _, name := range group.Names {
				m.node = nodes[name]
				m.measured = byNode[name]
				check(s, m, report.On(group).OnNodes(name))
			}
		}
	}
}

// cite quotes a value of the declared host, if it has one.
func (m machine) cite(keys ...string) diag.Note {
	if v := m.declared.Tree().Get(keys...); v.IsSet() {
		return diag.Notef(m.declared.Pos(keys...), "%s: %s", strings.Join(keys, "."), v.Text())
	}
	return diag.Note{}
}

// has returns a measurement, and whether it is known and is not None.
func (m machine) has(key string) (string, bool) {
	value := m.measured.Get(key)
	return value, value != "" && value != snapshot.None
}

func hostDriverContested(s *Subject, report Reporter) {
	op := s.Site.Operator
	if op == nil {
		return
	}
	contested := func(n *allocation.Node) bool {
		byHost, _ := hostDriver(s, n)
		return n.Driver.ByOperator == site.Yes && byHost != site.Yes // driver-two-owners reports a host driver that the cluster shows.
	}
	for _, n := range s.Nodes {
		host, _ := s.host(n)
		if host.Driver.From != "" && contested(n) {
			report.On(n).Citing(machine{declared: host}.cite("driver", "source"), op.Driver.Enabled.Note()).
				Errorf("would get a driver from the operator and one from host %s", s.pool(n).Host)
		} else if host.Driver.From == fleet.FromAPT && n.Driver.ByOperator == site.No && s.Fleet.Profile.OfCloud() {
			// A cloud's cluster may also have machines that are the user's own.
			report.On(n).Citing(machine{declared: host}.cite("driver", "source")).
				Fixf("unless these machines are your own, remove driver.source, or the playbook installs over the platform's driver").
				Warnf("may get a driver from the platform under %s, and one from host %s", s.Fleet.Profile.Selection, s.pool(n).Host)
		}
	}
	eachMachine(func(_ *Subject, m machine, report Reporter) {
		// The module may be blacklisted, which no measurement shows.
		if _, installed := m.has(snapshot.KeyModulePath); installed && m.declared.Driver.From == "" && contested(m.group) {
			report.Citing(op.Driver.Enabled.Note()).Warnf("may get a driver from the operator beside the module that the host has installed")
		}
	})(s, report)
}

func hostDriverMissing(s *Subject, m machine, report Reporter) {
	before := s.before(m.group)
	if m.group.Driver.ByOperator != site.No || before != nil && before.Driver.ByOperator == site.Yes {
		return
	}
	report = report.Citing(m.cite("driver", "source"))
	module := m.measured.Get(snapshot.KeyModulePath)
	switch {
	case m.measured.Get(snapshot.KeyDriverVersion) == snapshot.None:
		// A driver installer that is only proposed has not run yet.
		report.Reportf(errorIf(m.group.Driver.ByHost != site.Yes), "no driver is loaded, and the operator installs none")
	case module == snapshot.None && m.declared.Driver.From != "":
		report.Warnf("the kernel %s has no NVIDIA module to load at the next boot", m.measured.Get(snapshot.KeyKernel))
	case strings.Contains(module, "/updates/dkms/") && m.declared.Driver.From == fleet.FromImage:
		report.Fixf("remove that module with dkms").Warnf("the module would be loaded from %s, which DKMS built and no package contains", module)
	}
}

func hostPackage(_ *Subject, m machine, report Reporter) {
	if m.measured.Get(snapshot.KeyPackageManager) == "" {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(m.declared.Driver.Packages)) {
		pinned := m.declared.Driver.Packages[name]
		installed := m.measured.Get(snapshot.PackagePrefix + name)
		cited := report.Citing(m.cite("driver", "packages", name))
		switch {
		case installed == "" && snapshot.RecordsPackage(name):
			cited.Errorf("host %s pins %s at %s, and it is not installed", m.hostName, name, pinned)
		case installed != "" && installed != pinned:
			cited.Errorf("host %s pins %s at %s, and %s is installed", m.hostName, name, pinned, installed)
		case m.measured.Get(snapshot.HoldPrefix+name) != "true":
			cited.Warnf("host %s pins %s, and it is not held", m.hostName, name)
		}
	}
}

func hostRuntime(s *Subject, m machine, report Reporter) {
	// /var/run is a link to /run.
	spec := m.declared.CDISpec
	specs := m.measured.Get(snapshot.KeyCDISpecs)
	if strings.HasPrefix(spec, "/run/") {
		spec = "/var" + spec
	}
	if specs != "" && slices.Contains(snapshot.CDIDirs(), path.Dir(spec)) && !slices.Contains(strings.Split(specs, ","), spec) {
		report.Citing(m.cite("cdiSpec")).Errorf("there is no CDI spec of nvidia.com/gpu at %s (found: %s)", m.declared.CDISpec, specs)
	}
	loaded, isLoaded := m.has(snapshot.KeyDriverVersion)
	if described, has := m.has(snapshot.KeyCDIDriver); has && isLoaded && !slices.Contains(strings.Split(described, ","), loaded) {
		// A spec that the fleet does not declare may be a leftover that nothing uses.
		report.Citing(m.cite("cdiSpec")).Reportf(errorIf(spec != ""), "the CDI spec is of driver %s, and %s is loaded", described, loaded)
	}
	if op := s.Site.Operator; op != nil && site.On(op.Toolkit.Enabled) == site.No && m.measured.Get(snapshot.KeyRuntimes) == snapshot.None {
		report.Citing(op.Toolkit.Enabled.Note()).Fixf("run nvidia-ctk runtime configure --runtime=containerd, and restart containerd").
			Warnf("containerd's config has no NVIDIA runtime, and the operator's toolkit is off")
	}
}
