package allocation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/allocation"
)

// outcome describes each GPU's geometry, and lists the causes of the node's obstacles.
func outcome(n *allocation.Node) (geometry string, causes []allocation.Cause) {
	var gpus []string
	for _, g := range n.GPUs {
		switch {
		case !g.Known:
			gpus = append(gpus, "unknown")
		case g.Geometry == nil:
			gpus = append(gpus, "whole")
		default:
			gpus = append(gpus, g.Geometry.String())
		}
	}
	for _, o := range n.Obstacles {
		causes = append(causes, o.Cause)
	}
	return strings.Join(gpus, " | "), causes
}

func allOn(counts string) string {
	return "{devices: all, mig-enabled: true, mig-devices: {" + counts + "}}"
}

func filtered(filter, counts string) string {
	return fmt.Sprintf("{device-filter: %s, devices: all, mig-enabled: true, mig-devices: {%s}}", filter, counts)
}

// The results are those of mig-parted v0.15.0 on its mock of two A100s, but that "unknown" stands for a failure or no MIG device.
func TestMIGConfigsAreReadAsMIGPartedReadsThem(t *testing.T) {
	const (
		node    = `nvidia.com/gpu.product: NVIDIA-A100-SXM4-40GB, nvidia.com/gpu.count: "2", nvidia.com/mig.config: ours`
		two     = "3g.20gb: 2"
		first   = "{devices: [0], mig-enabled: true, mig-devices: {3g.20gb: 2}}"
		halved  = "2×3g.20gb | 2×3g.20gb"
		whole   = "whole | whole"
		unknown = "unknown | unknown"
	)
	type causes = []allocation.Cause
	for name, c := range map[string]struct {
		entries, want string
		obstacles     causes
	}{
		"off, and then on":                  {"{devices: all, mig-enabled: false}, " + first, unknown, causes{allocation.ModesConflict}},
		"on, and then off":                  {allOn(two) + ", {devices: [1], mig-enabled: false}", unknown, causes{allocation.ModesConflict}},
		"the last entry of one mode stands": {allOn("1g.5gb: 7") + ", " + first, "2×3g.20gb | 7×1g.5gb", nil},
		"another mode for another board":    {`{device-filter: "0x233010DE", devices: all, mig-enabled: false}, ` + allOn(two), halved, nil},

		"a profile that the GPU lacks":     {allOn("3g.40gb: 2"), unknown, causes{allocation.GeometryDoesNotFit}},
		"the same with a count of 0":       {allOn(two + ", 1g.12gb: 0"), unknown, causes{allocation.GeometryDoesNotFit}},
		"the same in an overridden entry":  {allOn("3g.40gb: 2") + ", " + allOn(two), halved, nil},
		"a count of 0":                     {allOn(two + ", 1g.5gb: 0"), halved, causes{allocation.NeverMatches}},
		"a null count":                     {allOn(two + ", 1g.5gb: null"), halved, causes{allocation.NeverMatches}},
		"a count of 0 that is overridden":  {allOn(two+", 1g.5gb: 0") + ", " + allOn(two), halved, nil},
		"a compute prefix that fills":      {allOn("3c.3g.20gb: 2"), halved, causes{allocation.NeverMatches}},
		"a null mode":                      {first + ", {devices: [1], mig-enabled: null}", "2×3g.20gb | whole", nil},
		"a filter in decimal":              {filtered(`"548409566"`, two), halved, nil},
		"a filter in lower case":           {filtered(`"0x20b010de"`, two), halved, nil},
		"an empty filter":                  {filtered(`""`, two), halved, nil},
		"a null filter":                    {filtered("null", two), halved, nil},
		"an empty filter in a list":        {filtered(`[""]`, two), whole, causes{allocation.GPUUnlisted}},
		"a filter without 0x":              {filtered(`"20B010DE"`, two), whole, causes{allocation.GPUUnlisted}},
		"a subsystem":                      {filtered(`"0x20B010DE:0x134F10DE"`, two), halved, nil},
		"a subsystem that is not a number": {filtered(`"0x20B010DE:x"`, two), whole, causes{allocation.GPUUnlisted}},
	} {
		t.Run(name, func(t *testing.T) {
			got, obstacles := outcome(predict(t, node, mixed+migConfig(c.entries), ""))
			if got != c.want || !slices.Equal(obstacles, c.obstacles) {
				t.Errorf("got %s with the obstacles %v, want %s with %v", got, obstacles, c.want, c.obstacles)
			}
		})
	}
}

func TestMIGDevicesAreNeverInvented(t *testing.T) {
	const (
		ours  = `nvidia.com/gpu.count: "1", nvidia.com/mig.capable: "true", nvidia.com/mig.config: ours, nvidia.com/gpu.product: `
		novel = ours + "NVIDIA-RTX-6000D"
		shown = `, nvidia.com/gpu.replicas: "0", nvidia.com/mig-1g.21gb.count: "4"`
	)
	unchecked := []allocation.Cause{allocation.GeometryUnchecked}
	for name, c := range map[string]struct {
		labels, entries, want string
		obstacles             []allocation.Cause
	}{
		"an H20 has no 1g.10gb":          {ours + "NVIDIA-H20", allOn("1g.10gb: 7"), "unknown", []allocation.Cause{allocation.GeometryDoesNotFit}},
		"an unknown GPU":                 {novel, allOn("1g.10gb: 7"), "unknown", unchecked},
		"one that shows the devices":     {novel + shown, allOn("1g.21gb: 4"), "4×1g.21gb", nil},
		"one that shows fewer":           {novel + shown, allOn("1g.21gb: 7"), "unknown", unchecked},
		"one that is made whole":         {novel + shown, "{devices: all, mig-enabled: false}", "whole", nil},
		"one whose PCI id is needed":     {novel, filtered(`"0x2BB910DE"`, "1g.21gb: 4"), "unknown", unchecked},
		"a known GPU with its own names": {ours + "NVIDIA-H200" + shown, allOn("1g.21gb: 4"), "4×1g.21gb", nil},
		"a board of one of two subsystems": {
			ours + "NVIDIA-RTX-PRO-5000-Blackwell",
			filtered(`"0x2BB310DE:0x110DE"`, "1g.24gb: 2") + ", " + filtered(`"0x2BB310DE:0x210DE"`, "2g.48gb: 1"), "unknown", unchecked,
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := predict(t, c.labels, mixed+migConfig(c.entries), "")
			got, obstacles := outcome(n)
			if got != c.want || !slices.Equal(obstacles, c.obstacles) || n.Predicted != (c.want != "unknown") {
				t.Errorf("got %s with the obstacles %v (predicted: %t), want %s with %v", got, obstacles, n.Predicted, c.want, c.obstacles)
			}
		})
	}
}
