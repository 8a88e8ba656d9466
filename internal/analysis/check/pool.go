package check

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

var poolRules = []Rule{{
	ID: "pool-hardware-differs", Severity: diag.Error,
	Why:   "MIG configs, DeviceClasses and counts are made for the pool's model and number of GPUs. On other hardware they partition, select or count the wrong thing.",
	Fix:   "fix the pool's model and gpus, which may be a list such as [1, 4], or move the nodes to another pool",
	check: allOf(eachNode(hardwareDiffers), eachPool(productDiffers), unconfirmedLosses, unfitNodes, launchesOtherHardware),
}, {
	ID: "pool-platform-differs", Severity: diag.Error,
	Why:   "Where GKE advertises the GPUs, a pool's mig and sharing only state what GKE does. Classes and quotas are made from them, and no rollout changes the nodes to match.",
	Fix:   "make the pool say what the nodes' labels show, or create a GKE node pool with the settings that you want",
	check: eachNode(platformDiffers),
}, {
	ID: "gpu-lost", Severity: diag.Warning,
	Why: "A node that lacks a GPU cannot come back from a drain with its pool's devices. plan and apply skip it, even under a waiver, and move the others. " +
		"A node has lost a GPU if its advertiser leaves one out, or if it counts one fewer than its pool's other nodes, or several and still more than half.",
	Fix:   "run nvidia-smi on the node, and apply again after the repair; to go on without the GPU, give the node a pool of its own",
	check: gpuLost,
}, {
	ID: "pool-not-served", Severity: diag.Error,
	Why:   "Chart values of your own, or a node's labels, can keep a pool from advertising what it declares without contradicting any derived value.",
	Fix:   "remove what stands in the way from the component's values or from the nodes",
	check: inFleet(poolNotServed),
}, {
	ID: "mig-device-not-allowed", Severity: diag.Error,
	Why:   "On some machines MIG fails on certain GPUs. gpu.hosts.<name>.migDevices lists the others, for the pools with host: <name>. The host needs no other key.",
	Fix:   "partition only the GPUs in the host's migDevices",
	check: eachPool(migDeviceNotAllowed),
}, {
	ID: "mps-not-on-host", Severity: diag.Error,
	Why: "The MPS control daemon runs the host's nvidia-cuda-mps-control, which many driver packages leave out. The daemon then looks ready, and the plugin never registers.",
	Fix: "install the MPS binaries (on Debian, nvidia-cuda-mps) and set mps: true on the host",
	check: eachPool(func(c *fleet.Cluster, p *fleet.Pool, report Reporter) {
		if host := c.Spec.Hosts[p.Host]; host.DeclaresSoftware() && c.Decoded("gpu.hosts") && !host.MPS && p.Sharing != nil && p.Sharing.Strategy == site.MPS {
			report.Citing(diag.Notef(p.Sharing.Pos(), "pool %s shares by MPS", p.Name), diag.Notef(host.Pos("mps"), "host %s lacks mps: true", p.Host)).
				Errorf("pool %s uses MPS on a host without the MPS binaries", p.Name)
		}
	}),
}, {
	ID: "full-geometry", Severity: diag.Error,
	Why:   "The fleet's rule fullGeometry asks that a partitioned GPU has no room left for another MIG device, since what is left over serves nobody.",
	Fix:   "add MIG devices until the GPU is full",
	check: eachPool(fullGeometry),
}, timeSlicingRule, noGPUsRule}

// eachPool returns a check that runs on each pool, and reports on the pool's nodes.
func eachPool(check func(c *fleet.Cluster, p *fleet.Pool, report Reporter)) func(*Subject, Reporter) {
	return inFleet(func(s *Subject, c *fleet.Cluster, report Reporter) {
		members := map[string][]string{}
		for _, n := range s.Nodes {
			if n.Pool != nil {
				members[n.Pool.Name] = append(members[n.Pool.Name], n.Names...)
			}
		}
		for _, p := range c.Pools {
			check(c, p, report.OnNodes(members[p.Name]...))
		}
	})
}

// pool returns the declaration of a node's pool, or nil.
func (s *Subject) pool(n *allocation.Node) *fleet.Pool {
	if s.Fleet == nil || n.Pool == nil {
		return nil
	}
	if i := slices.IndexFunc(s.Fleet.Pools, func(p *fleet.Pool) bool { return p.Name == n.Pool.Name }); i >= 0 {
		return s.Fleet.Pools[i]
	}
	return nil
}

// host returns the fleet's declaration of the node's host.
func (s *Subject) host(n *allocation.Node) (host fleet.Host, found bool) {
	if p := s.pool(n); p != nil {
		host, found = s.Fleet.Spec.Hosts[p.Host]
	}
	return host, found
}

func hardwareDiffers(_ *Subject, n *allocation.Node, report Reporter) {
	p := n.Pool
	hw := n.Hardware
	if p == nil || n.Seen == nil {
		return
	}
	declared := diag.Notef(p.Pos, "pool %s has %s × %s", p.Name, p.GPUs, p.Model.ID)
	reported := diag.Notef(n.Seen.LabelPos(site.LabelGPUProduct), "the node reports %s", hw.Reported)
	known, _ := gpu.ByProduct(hw.Reported)
	switch {
	case !n.Seen.HasGPU():
		// The OS label shows that Node Feature Discovery has run on the node.
		report.Citing(declared, diag.Notef(n.Seen.Pos, "nothing on the node shows a GPU")).
			Reportf(errorIf(n.Labels[site.LabelOSID] != ""), "pool %s has nodes without a GPU", p.Name)
	case hw.Contradicts(p):
		report.Citing(declared, reported).Errorf("pool %s is of the model %s, and its nodes are of %s", p.Name, p.Model.ID, hw.Model.ID)
	case known == nil && hw.Reported != "" && !p.Product.Is(hw.Reported) && gpu.ByID(p.Model.ID) != p.Model:
		report.Citing(declared, reported).Fixf("fix the product of gpu.models.%s, or move the nodes to another pool", p.Model.ID).
			Errorf("pool %s is of the product %s, and its nodes are of %s", p.Name, p.Product.Name, gpu.BoardLabel(hw.Reported))
	case known == nil && hw.Reported != "" && !p.Product.Is(hw.Reported):
		report.Citing(declared, reported).Fixf("if that is of the model %s, set the pool's product to its name, as nvidia-smi -L prints it", p.Model.ID).
			Reportf(errorIf(p.Advertiser == site.DRA), "pool %s is of the model %s, and its nodes have a GPU that the catalogue lacks", p.Name, p.Model.ID)
	case hw.GPUs > 0 && !p.GPUs.Has(hw.GPUs):
		report.Citing(declared, diag.Notef(n.Seen.LabelPos(site.LabelGPUCount), "the node has %s", diag.Count(hw.GPUs, "GPU"))).
			Errorf("pool %s has gpus: %s, and its nodes have %d", p.Name, p.GPUs, hw.GPUs)
	}
}

// productDiffers only warns, since a catalogue that grows can learn a product for which another model stood in.
func productDiffers(_ *fleet.Cluster, p *fleet.Pool, report Reporter) {
	if actual, _ := gpu.ByProduct(p.Product); actual != nil && !actual.Resembles(p.Hardware) {
		report.Citing(diag.Notef(p.Pos("product"), "product: %s", p.Product)).Fixf("write model: %s, or fix the product", actual.ID).
			Warnf("pool %s has the model %s, and its product is of the model %s", p.Name, p.Model, actual.ID)
	}
}

func platformDiffers(_ *Subject, n *allocation.Node, report Reporter) {
	p := n.Pool
	if p == nil || p.Advertiser != site.External {
		return
	}
	declared := diag.Notef(p.Pos, "pool %s has %s", p.Name, p.Platform)
	sizes := cloud.GKEPartitionSizes(p.Model)
	switch {
	case n.Seen != nil && n.Hardware.Platform != p.Platform:
		// A pool that says nothing has stated nothing false.
		report.Citing(declared, diag.Notef(n.Seen.LabelPos(site.LabelGKEAccelerator), "the node's labels show %s", n.Hardware.Platform)).
			Reportf(errorIf(p.Platform != site.PlatformGPUs{}), "pool %s has %s, and the platform gives its nodes %s", p.Name, p.Platform, n.Hardware.Platform)
	case n.Seen == nil && p.Platform.Profile != "" && sizes != nil && !slices.Contains(sizes, p.Platform.Profile):
		report.Citing(declared).Fixf("use one of %s", strings.Join(sizes, ", ")).
			Warnf("GKE is not known to partition the model %s into %s", p.Model.ID, p.Platform.Profile)
	}
}

func gpuLost(s *Subject, report Reporter) {
	for _, name := range slices.Sorted(maps.Keys(s.losses)) {
		loss := s.losses[name]
		if loss.Unconfirmed || loss.Unfit {
			continue
		}
		report := report.OnNodes(name).At(loss.Evidence.Pos)
		if !loss.Uncounted {
			report = report.Fixf("read the advertiser's log and run nvidia-smi on the node; after the repair, delete the advertiser's pod and apply again")
		}
		report.Warnf("a node has lost a GPU, and apply skips it: %s", loss.Evidence.Message)
	}
}

// unconfirmedLosses reports a pool whose nodes all have slightly fewer GPUs than it declares.
func unconfirmedLosses(s *Subject, report Reporter) {
	for _, n := range s.Nodes {
		if n.Pool != nil && n.Seen != nil && s.losses[n.Seen.Name].Unconfirmed {
			hardwareDiffers(s, n, report.On(n).Fixf("fix the pool's gpus; if a GPU has failed, waive this rule until the repair, and apply skips the node"))
		}
	}
}

// unfitNodes only warns, since the startup taint keeps pods off those nodes and no rollout changes them.
func unfitNodes(s *Subject, report Reporter) {
	report = report.Fixf("if that lasts, delete the node and fix what launched it, or fix the pool's model and gpus")
	for _, name := range slices.Sorted(maps.Keys(s.losses)) {
		if loss := s.losses[name]; loss.Unfit {
			report.OnNodes(name).At(loss.Evidence.Pos).Warnf("a node keeps the startup taint, and apply skips it: %s", loss.Evidence.Message)
		}
	}
}

// poolNotServed is a catch-all: it reports only if the rules before it found no error.
func poolNotServed(s *Subject, c *fleet.Cluster, report Reporter) {
	if slices.ContainsFunc(report.results.list, func(r *result) bool { return r.severity == diag.Error }) {
		return
	}
	for _, n := range s.completeNodes() {
		p := s.pool(n)
		if p == nil || p.Advertiser == site.External {
			continue
		}
		want := site.Advertised{Plugin: map[string]int{}, DRA: map[string]int{}}
		for _, d := range p.DevicesOf(n.Hardware.GPUs, c.MIGStrategy()) {
			if p.Advertiser == site.DRA {
				want.DRA[d.Profile] += d.Units
			} else {
				want.Plugin[d.PluginName] += d.Units
			}
		}
		switch {
		case n.Predicted && !sameAdvertised(want, n.Expected()):
			report.On(n).Errorf("pool %s declares %s, and would advertise %s", p.Name, describe(want), describe(n.Expected()))
		case !n.Predicted:
			report.On(n).Fixf("give a dump of the nodes, or --live, to show how their GPUs are partitioned").
				Warnf("what pool %s would advertise cannot be predicted from this input", p.Name)
		}
	}
}

func migDeviceNotAllowed(c *fleet.Cluster, p *fleet.Pool, report Reporter) {
	host := c.Spec.Hosts[p.Host]
	report = report.Fixf("partition only the GPUs in gpu.hosts.%s.migDevices", p.Host)
	for index, partition := range p.Partitions {
		if partition != nil && host.MIGDevices != nil && !slices.Contains(host.MIGDevices, index) {
			report.Citing(diag.Notef(partition.Pos("devices"), "GPU %d is partitioned", index), diag.Notef(host.Pos("migDevices"), "migDevices: %v", host.MIGDevices)).
				Errorf("pool %s partitions GPU %d, which is not in the migDevices of host %s", p.Name, index, p.Host)
		}
	}
}

func fullGeometry(c *fleet.Cluster, p *fleet.Pool, report Reporter) {
	for _, partition := range p.MIG {
		if room := p.Hardware.Room(partition.Slices); c.Spec.Rules.FullGeometry && len(room) > 0 {
			report.Citing(diag.Notef(partition.Pos("slices"), "%s", partition.Slices), diag.Notef(c.Spec.Rules.Pos("fullGeometry"), "fullGeometry: true")).
				Fixf("add one of %s", diag.List(room)).Errorf("pool %s leaves room on a GPU beside %s", p.Name, partition.Slices)
		}
	}
}
