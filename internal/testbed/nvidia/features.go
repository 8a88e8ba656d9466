package nvidia

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var featureLabel = regexp.MustCompile(`^nvidia\.com/(gpu\.(product|count|memory|replicas|sharing-strategy|family|mode|(compute|slices)\..*)|mig\.(capable|strategy)|mig-.*|mps\.capable|vgpu\.present|cuda\.driver-version\..*)$`)

// IsFeatureLabel reports whether key is a node label that Features manages.
func IsFeatureLabel(key string) bool { return featureLabel.MatchString(key) }

type features map[string]string

// Features returns the node labels that GPU feature discovery derives from h, or why it exits.
func (c PluginConfig) Features(h Host) (map[string]string, error) {
	if h.Model == nil {
		return nil, errors.New("no GPU")
	}
	if c.strategy == "mps" && h.migGPUs() > 0 {
		return nil, errors.New("MPS cannot share a GPU in MIG mode")
	}
	f := hostFeatures(h)
	f[prefix+"mps.capable"] = strconv.FormatBool(c.strategy == "mps")
	if h.migGPUs() < len(h.GPUs) {
		f.describe(c, wholeGPU, h.Model.label(), len(h.GPUs), h.Model.memoryMiB)
	} else {
		f.describe(PluginConfig{}, wholeGPU, h.Model.label(), len(h.GPUs), h.Model.memoryMiB)
		f[wholeGPU+".replicas"] = "0"
	}
	if c.migStrategy != "none" {
		f[prefix+"mig.strategy"] = c.migStrategy
		f.describeMIGDevices(c, h)
	}
	return f, nil
}

func hostFeatures(h Host) features {
	f := features{
		prefix + "gpu.family":               strings.ToLower(strings.ReplaceAll(h.Model.architecture, " ", "-")),
		prefix + "gpu.compute.major":        strconv.Itoa(h.Model.major),
		prefix + "gpu.compute.minor":        strconv.Itoa(h.Model.minor),
		prefix + "gpu.mode":                 "compute",
		prefix + "mig.capable":              strconv.FormatBool(h.Model.profiles != nil),
		prefix + "vgpu.present":             "false",
		prefix + "cuda.driver-version.full": h.Driver,
	}
	parts := append(strings.Split(h.Driver, "."), "", "")
	for i, name := range []string{"major", "minor", "revision"} {
		f[prefix+"cuda.driver-version."+name] = parts[i]
	}
	return f
}

func (f features) describeMIGDevices(c PluginConfig, h Host) {
	if c.migStrategy == "single" && h.migGPUs() > 0 && !h.uniform() {
		f.describe(PluginConfig{}, wholeGPU, h.Model.label()+"-MIG-INVALID", 0, 0)
		f[wholeGPU+".replicas"], f[wholeGPU+".sharing-strategy"] = "0", ""
		return
	}
	for name, count := range h.migDevices() {
		resource := wholeGPU
		if c.migStrategy == "mixed" {
			resource = migResource(name)
		}
		p, _ := h.Model.profile(name)
		f.describe(c, resource, h.Model.label()+"-MIG-"+strings.ReplaceAll(name, "+", "."), count, h.Model.instanceMiB(p))
		f[resource+".slices.gi"], f[resource+".slices.ci"] = strconv.Itoa(p.compute), strconv.Itoa(p.compute)
	}
}

func (f features) describe(c PluginConfig, resource, product string, count, memoryMiB int) {
	replicas, strategy := c.replicas(resource), "none"
	if replicas > 1 {
		strategy = c.strategy
		if !c.sharing.Rename {
			product += "-SHARED"
		}
	}
	f[resource+".product"] = product
	f[resource+".count"] = strconv.Itoa(count)
	f[resource+".memory"] = strconv.Itoa(memoryMiB)
	f[resource+".replicas"] = strconv.Itoa(replicas)
	f[resource+".sharing-strategy"] = strategy
}

// HostFromLabels returns the host, with whole GPUs, that a node's feature labels describe.
func HostFromLabels(labels map[string]string) (Host, error) {
	if labels[wholeGPU+".product"] == "" {
		return Host{}, nil
	}
	product, migProfile, single := strings.Cut(strings.TrimSuffix(labels[wholeGPU+".product"], "-SHARED"), "-MIG-")
	count, err := strconv.Atoi(labels[wholeGPU+".count"])
	if err != nil {
		return Host{}, fmt.Errorf("label %s.count: %w", wholeGPU, err)
	}
	h, err := NewHost(product, count)
	if err != nil {
		return Host{}, err
	}
	if single {
		// The label counts MIG devices, so assume that each GPU has as many as fit.
		p, ok := h.Model.profile(strings.Replace(migProfile, ".me", "+me", 1))
		if !ok {
			return Host{}, fmt.Errorf("%s has no profile %s", h.Model.Product, migProfile)
		}
		h.GPUs = h.GPUs[:(count+p.limit-1)/p.limit]
	}
	if driver := labels[prefix+"cuda.driver-version.full"]; driver != "" {
		h.Driver = driver
	}
	return h, nil
}
