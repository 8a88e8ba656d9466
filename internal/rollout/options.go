package rollout

import "fmt"

// Options are the user's choices about what may be done to a node and its pods. The zero value
// evicts every pod that needs neither --force nor --delete-emptydir-data.
type Options struct {
	Evict EvictMode
	// Force allows evicting pods that no controller would replace, as on the last try of a Job.
	Force bool
	// DeleteEmptyDirData allows evicting pods whose volumes are deleted with them.
	DeleteEmptyDirData bool
	// IncludeCordoned moves nodes that someone else cordoned, and leaves them cordoned.
	IncludeCordoned bool
	// Named is set if the user named each node. That allows draining a busy node whose only problem is missing
	// devices, or an outdated pod of the same driver.
	Named bool
	// HoldOnly limits a plan to the label that holds each pooled node's driver.
	HoldOnly bool
}

// EvictMode says which pods a drain evicts. It can serve as a flag's value.
type EvictMode uint8

const (
	// EvictAll empties the node.
	EvictAll EvictMode = iota
	// EvictGPU evicts the pods that use a GPU, and leaves the others running.
	EvictGPU
	// EvictNone waits for the pods that use a GPU to finish.
	EvictNone
)

var evictModes = [...]string{EvictAll: "all", EvictGPU: "gpu", EvictNone: "none"}

func (m EvictMode) String() string { return evictModes[m] }

// Set reads a mode by its name.
func (m *EvictMode) Set(name string) error {
	for mode, known := range evictModes {
		if name == known {
			*m = EvictMode(mode)
			return nil
		}
	}
	return fmt.Errorf("%q is not one of all, gpu and none", name)
}

// Type names the flag's values in its help.
func (EvictMode) Type() string { return "all|gpu|none" }
