package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// An outcome is what the proposal predicts for identical nodes, beyond their Target.
// Saved plans contain it, so that the preflights can run without the fleet.
type outcome struct {
	Model   string `json:"model"`
	Product string `json:"product"`
	GPUs    int    `json:"cards"`
	// Geometry has an entry for each GPU, or is nil if any is unknown.
	Geometry  []gpu.Geometry  `json:"geometry"`
	Devices   []outcomeDevice `json:"devices"`
	Predicted bool            `json:"predicted"`
	// Config is a digest of the device plugin's config file, if it has one.
	Config string `json:"config"`
}

// An outcomeDevice is the stored form of an allocation.Device.
type outcomeDevice struct {
	Profile       string               `json:"profile"`
	Count         int                  `json:"count"`
	Replicas      int                  `json:"replicas"`
	Sharing       site.SharingStrategy `json:"sharing"`
	Resources     []string             `json:"resources"`
	DeviceClasses []string             `json:"deviceClasses"`
	Class         string               `json:"class"`
}

// outcomeOf returns the outcome of a prediction. n is nil for a node that shows no GPU.
func outcomeOf(n *allocation.Node) *outcome {
	if n == nil {
		return &outcome{Predicted: true}
	}
	o := &outcome{
		Product: n.Hardware.Product.Name, GPUs: n.Hardware.GPUs, Geometry: geometryOf(n),
		Devices: devicesOf(n), Predicted: n.Predicted, Config: digestOf(n.Config),
	}
	if n.Hardware.Model != nil {
		o.Model = n.Hardware.Model.ID
	}
	return o
}

func devicesOf(n *allocation.Node) []outcomeDevice {
	devices := make([]outcomeDevice, len(n.Devices))
	for i, d := range n.Devices {
		devices[i] = outcomeDevice{
			Profile: d.Profile, Count: d.Count, Replicas: d.Replicas, Sharing: d.Sharing,
			Resources: d.Resources, DeviceClasses: d.DeviceClasses, Class: d.Class,
		}
	}
	return devices
}

// geometryOf returns each GPU's geometry, or nil unless all are known.
func geometryOf(n *allocation.Node) []gpu.Geometry {
	var geometries []gpu.Geometry
	for _, g := range n.GPUs {
		if !g.Known {
			return nil
		}
		geometries = append(geometries, g.Geometry)
	}
	return geometries
}

func sameGeometry(a, b []gpu.Geometry) bool {
	return slices.EqualFunc(a, b, func(a, b gpu.Geometry) bool { return (a == nil) == (b == nil) && a.String() == b.String() })
}

// describeSharing describes how each shared device is shared, for comparison.
func describeSharing(devices []outcomeDevice) []string {
	var shared []string
	for _, d := range devices {
		if d.Sharing != "" {
			shared = append(shared, fmt.Sprint(d.Profile, " ", d.Sharing, " ", d.Replicas))
		}
	}
	return shared
}

// digestOf hashes a plugin config, ignoring key order and formatting.
func digestOf(config *site.PluginConfig) string {
	if config == nil {
		return ""
	}
	// The config has no fixed schema, and a tree always encodes as valid JSON.
	var tree any
	_ = config.Source.Into(&tree)
	sorted, _ := json.Marshal(tree)
	return fmt.Sprintf("%x", sha256.Sum256(sorted))
}

// names returns the resource names by which pods request the device. For a device that
// only claims can reach, these are the implicit resource names of its DeviceClasses.
func (d outcomeDevice) names() []string {
	if len(d.Resources) > 0 {
		return d.Resources
	}
	names := make([]string, len(d.DeviceClasses))
	for i, class := range d.DeviceClasses {
		names[i] = resourcev1.ResourceDeviceClassPrefix + class
	}
	return names
}

func (o *outcome) resources() map[string]int { return resourcesOf(o.Devices) }

func resourcesOf(devices []outcomeDevice) map[string]int {
	resources := map[string]int{}
	for _, d := range devices {
		for _, name := range d.names() {
			resources[name] += d.Count * d.Replicas
		}
	}
	return resources
}

// offeredToday returns what the node really advertises, by resource name.
func offeredToday(n *allocation.Node) map[string]int {
	resources := map[string]int{}
	maps.Copy(resources, n.Advertised.Plugin)
	if n.Advertiser != site.DRA {
		return resources
	}
	for _, d := range devicesOf(n) {
		for _, name := range d.names() {
			if count := n.Advertised.DRA[d.Profile]; count > 0 {
				resources[name] += count
			}
		}
	}
	return resources
}
