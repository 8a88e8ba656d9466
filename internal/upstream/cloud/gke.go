package cloud

import (
	"encoding/json"
	"strings"

	"github.com/Masterminds/semver/v3"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// GKEDriverRoot is where GKE installs the driver.
const GKEDriverRoot = "/home/kubernetes/bin/nvidia"

const (
	keyDriverInstallation = "gpu-driver-installation"
	labelGKEDriver        = "cloud.google.com/gke-gpu-driver-version"
	// labelGKEOptOut turns off GKE's device plugin, and with it GKE's driver install.
	labelGKEOptOut = "gke-no-default-nvidia-gpu-device-plugin"
)

var gke = Provider{
	Name:    "GKE",
	Flag:    "gke-gpu-pools",
	Help:    "a `FILE` with the JSON output of gcloud container node-pools list",
	Command: "gcloud container node-pools list --cluster CLUSTER --location LOCATION --format json",
	Keys:    []string{KeyPoolCount, KeyPools, KeyPoolSizes, keyDriverInstallation},
	parse:   parseGKE,

	PoolLabels:      []string{"cloud.google.com/gke-nodepool"},
	GPULabel:        site.LabelGKEAccelerator,
	KubeletMark:     "-gke.",
	AddsTolerations: true,

	Profiles:     []string{"gke=gke-default", "gke=bundle-installer"},
	DriverRoot:   GKEDriverRoot,
	detect:       detectGKE,
	detectLabels: []string{labelGKEDriver, labelGKEOptOut},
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

// The first versions in which GKE installs a driver by default.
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
	} `json:"config"`
	Autoscaling struct {
		Autoprovisioned bool `json:"autoprovisioned"`
	} `json:"autoscaling"`
}

type gkeAccelerator struct {
	Driver *gkeDriver `json:"gpuDriverInstallationConfig"`
	// The API writes its 64-bit numbers as strings.
	Count     json.Number `json:"acceleratorCount"`
	Partition string      `json:"gpuPartitionSize"`
	Sharing   struct {
		Clients json.Number `json:"maxSharedClientsPerGpu"`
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
	var list poolList
	for _, p := range pools {
		var modes []string
		for _, a := range p.Config.Accelerators {
			modes = append(modes, p.driverMode(a.Driver))
		}
		if len(modes) > 0 {
			list.add(p.Name, commonMode(modes), p.size())
		}
	}
	return list.data(keyDriverInstallation), nil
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

func (p gkePool) driverMode(d *gkeDriver) string {
	if d == nil {
		return p.defaultMode("NotConfigured")
	}
	switch d.Version {
	case "DEFAULT", "LATEST":
		return "Installed"
	case "INSTALLATION_DISABLED":
		return "Disabled"
	case "", "GPU_DRIVER_VERSION_UNSPECIFIED":
		return p.defaultMode("NotInstalled")
	}
	return d.Version
}

// defaultMode returns the driver mode of a pool that does not set one, or undecided if the pool's version does not determine it.
func (p gkePool) defaultMode(undecided string) string {
	since := gkeInstallsByDefault
	if p.Autoscaling.Autoprovisioned {
		since = gkeInstallsByDefaultAutoprovisioned
	}
	switch v, err := semver.StrictNewVersion(p.Version); {
	case err != nil || !strings.HasPrefix(v.Prerelease(), "gke."):
		return undecided
	case v.LessThan(since):
		return "Disabled"
	}
	return "Installed"
}
