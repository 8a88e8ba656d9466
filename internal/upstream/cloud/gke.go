package cloud

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// GKEDriverRoot is where GKE installs the driver.
const GKEDriverRoot = "/home/kubernetes/bin/nvidia"

const (
	keyDriverInstallation = "gpu-driver-installation"
	// keyDefaultSince lists the pools that choose no driver, as name=version: GKE installs one under a control plane
	// of that version or later.
	keyDefaultSince = "default-driver-since"
	labelGKEDriver  = "cloud.google.com/gke-gpu-driver-version"
	// labelGKEOptOut turns off GKE's device plugin, and with it GKE's driver install.
	labelGKEOptOut = "gke-no-default-nvidia-gpu-device-plugin"
	// These say how GKE partitions and shares a node's GPUs.
	labelGKEPartition = "cloud.google.com/gke-gpu-partition-size"
	labelGKESharing   = "cloud.google.com/gke-gpu-sharing-strategy"
	labelGKEClients   = "cloud.google.com/gke-max-shared-clients-per-gpu"
)

var gke = Provider{
	Name:    "GKE",
	Flag:    "gke-gpu-pools",
	Help:    "a `FILE` with the JSON output of gcloud container node-pools list",
	Command: "gcloud container node-pools list --cluster CLUSTER --location LOCATION --format json",
	Keys:    []string{KeyPoolCount, KeyPools, KeyPoolSizes, keyDefaultSince, keyDriverInstallation},
	parse:   parseGKE,
	groups:  gkeGroups,
	Scales:  site.GCE,
	resolve: resolveGKE,

	PoolLabels:      []string{"cloud.google.com/gke-nodepool"},
	GPULabel:        site.LabelGKEAccelerator,
	KubeletMark:     "-gke.",
	AddsTolerations: true,

	Profiles:     []string{"gke=gke-default", "gke=bundle-installer"},
	DriverRoot:   GKEDriverRoot,
	detect:       detectGKE,
	detectLabels: []string{labelGKEDriver, labelGKEOptOut, labelGKEPartition, labelGKESharing, labelGKEClients},
}

func detectGKE(s *site.Site, labels map[string]string) Platform {
	var p Platform
	if labels[site.LabelGKEAccelerator] == "" {
		return p
	}
	hasDaemonSets := s.HasAll(site.KindDaemonSet)
	if labels[labelGKEOptOut] == "true" {
		if hasDaemonSets { // Otherwise the user may have a driver installer that is not in the input.
			p.Driver = site.No
			p.DriverLabel = labelGKEOptOut
		}
		return p
	}
	if !hasDaemonSets {
		p.Plugin = "GKE runs its own device plugin on a node without " + labelGKEOptOut + "=true"
	}
	if version := labels[labelGKEDriver]; version == "default" || version == "latest" {
		p.Driver = site.Yes
		p.DriverLabel = labelGKEDriver
	}
	return p
}

// The first versions of the control plane under which GKE installs a driver by default.
var (
	gkeInstallsByDefault                = semver.MustParse("1.30.1-gke.1156000")
	gkeInstallsByDefaultAutoprovisioned = semver.MustParse("1.32.2-gke.1297000")
)

type gkePool struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Config  struct {
		Accelerators []gkeAccelerator  `json:"accelerators"`
		Labels       map[string]string `json:"labels"`
		MachineType  string            `json:"machineType"`
		Taints       apiTaints         `json:"taints"`
	} `json:"config"`
	Zones []string `json:"locations"`
	// The API leaves out false and 0. Min and Max are for each zone.
	Autoscaling struct {
		Autoprovisioned bool `json:"autoprovisioned"`
		Enabled         bool `json:"enabled"`
		Min             int  `json:"minNodeCount"`
		Max             int  `json:"maxNodeCount"`
		TotalMin        int  `json:"totalMinNodeCount"`
		TotalMax        int  `json:"totalMaxNodeCount"`
	} `json:"autoscaling"`
}

type gkeAccelerator struct {
	Type   string     `json:"acceleratorType"`
	Driver *gkeDriver `json:"gpuDriverInstallationConfig"`
	// The API writes its 64-bit numbers as strings.
	Count     json.Number `json:"acceleratorCount"`
	Partition string      `json:"gpuPartitionSize"`
	Sharing   struct {
		Clients  json.Number `json:"maxSharedClientsPerGpu"`
		Strategy string      `json:"gpuSharingStrategy"`
	} `json:"gpuSharingConfig"`
}

type gkeDriver struct {
	Version string `json:"gpuDriverVersion"`
}

func parseGKE(content []byte) (snapshot.Data, error) {
	pools, err := decodePools[gkePool](content, "config")
	if err != nil {
		return nil, err
	}
	// The output lacks the control plane's version, but no pool is newer than that.
	var newest *semver.Version
	for _, p := range pools {
		if v := gkeVersion(p.Version); v != nil && (newest == nil || v.GreaterThan(newest)) {
			newest = v
		}
	}
	modes := byPool{}
	sizes := byPool{}
	defaulted := byPool{}
	for _, p := range pools {
		if len(p.Config.Accelerators) == 0 {
			continue
		}
		var ofAccelerators []string
		for _, a := range p.Config.Accelerators {
			ofAccelerators = append(ofAccelerators, p.driverMode(a.Driver, newest))
		}
		modes[p.Name] = commonMode(ofAccelerators)
		sizes.setSize(p.Name, p.size())
		if !slices.ContainsFunc(p.Config.Accelerators, func(a gkeAccelerator) bool { return a.Driver.chosen() }) {
			defaulted[p.Name] = p.installsSince().String()
		}
	}
	d := poolData(keyDriverInstallation, modes, sizes)
	defaulted.writeTo(d, keyDefaultSince)
	return d, nil
}

func gkeGroups(content []byte) []NodeGroup {
	pools, _ := decodePools[gkePool](content, "config")
	var groups []NodeGroup
	for _, p := range pools {
		scaling := p.Autoscaling
		g := NodeGroup{
			Name: p.Name, InstanceTypes: []string{p.Config.MachineType}, Labels: p.Config.Labels, Taints: p.Config.Taints.taints(),
			Autoscaled: site.TruthOf(scaling.Enabled), Provisioned: scaling.Autoprovisioned,
			HostPlugin: site.TruthOf(p.Config.Labels[labelGKEOptOut] != "true"),
		}
		switch {
		case scaling.Enabled && scaling.TotalMax > 0:
			g.Min = &scaling.TotalMin
			g.Max = &scaling.TotalMax
		case scaling.Enabled && scaling.Max > 0 && len(p.Zones) > 0:
			g.Min = new(scaling.Min * len(p.Zones))
			g.Max = new(scaling.Max * len(p.Zones))
		}
		if len(p.Config.Accelerators) == 1 {
			a := p.Config.Accelerators[0]
			count, _ := a.Count.Int64()
			g.GPUs = int(count)
			g.Labels = labels.Merge(g.Labels, a.labels())
		}
		groups = append(groups, g)
	}
	return groups
}

// labels returns those that GKE gives a node with the accelerator.
func (a gkeAccelerator) labels() labels.Set {
	set := labels.Set{
		site.LabelGKEAccelerator: a.Type, labelGKEPartition: a.Partition, labelGKEClients: a.Sharing.Clients.String(),
		labelGKESharing: strings.ReplaceAll(strings.ToLower(a.Sharing.Strategy), "_", "-"),
	}
	maps.DeleteFunc(set, func(_, value string) bool { return value == "" })
	return set
}

// resolveGKE decides the pools that choose no driver by the control plane's version.
func resolveGKE(d snapshot.Data, c cluster) {
	controlPlane := gkeVersion(c.version)
	defaulted := readByPool(d, keyDefaultSince)
	if controlPlane == nil || len(defaulted) == 0 {
		return
	}
	modes := readByPool(d, KeyPools)
	for pool, text := range defaulted {
		since := gkeVersion(text)
		if since == nil {
			continue
		}
		modes[pool] = "Installed"
		if controlPlane.LessThan(since) {
			modes[pool] = "Disabled"
		}
	}
	writeModes(d, keyDriverInstallation, modes)
}

// gkeVersion parses a version such as v1.33.4-gke.1100000. It returns nil for any other text.
func gkeVersion(text string) *semver.Version {
	v, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	if err != nil || !strings.HasPrefix(v.Prerelease(), "gke.") {
		return nil
	}
	return v
}

// size returns the number of devices on one node, or 0 if an accelerator has no count.
func (p gkePool) size() int {
	size := 0
	for _, a := range p.Config.Accelerators {
		count, _ := a.Count.Int64()
		clients, _ := a.Sharing.Clients.Int64()
		if count <= 0 {
			return 0
		}
		size += int(count*max(clients, 1)) * devicesPerGPU(a.Partition, p.Config.Labels)
	}
	return size
}

// chosen reports whether the pool sets a driver version, or turns the install off. d may be nil.
func (d *gkeDriver) chosen() bool {
	return d != nil && d.Version != "" && d.Version != "GPU_DRIVER_VERSION_UNSPECIFIED"
}

// driverMode says who installs the driver, under a control plane that is no older than atLeast, which may be nil.
func (p gkePool) driverMode(d *gkeDriver, atLeast *semver.Version) string {
	if !d.chosen() {
		return p.defaultMode(d, atLeast)
	}
	switch d.Version {
	case "DEFAULT", "LATEST":
		return "Installed"
	case "INSTALLATION_DISABLED":
		return "Disabled"
	}
	return d.Version
}

func (p gkePool) defaultMode(d *gkeDriver, atLeast *semver.Version) string {
	switch {
	case atLeast != nil && !atLeast.LessThan(p.installsSince()):
		return "Installed"
	case atLeast != nil && p.Config.Labels[labelGKEOptOut] == "true":
		return "Disabled" // Under a newer control plane the label would turn the install off.
	case atLeast == nil && d != nil:
		return "NotInstalled"
	}
	return "NotConfigured"
}

func (p gkePool) installsSince() *semver.Version {
	if p.Autoscaling.Autoprovisioned {
		return gkeInstallsByDefaultAutoprovisioned
	}
	return gkeInstallsByDefault
}
