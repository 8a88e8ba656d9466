package kube

import (
	"hash/maphash"
	"maps"
	"sync"
)

// SharedLabels are a node's labels, kept as their difference from another node's. Labels are half of a
// trimmed node, and the nodes of a node group differ in a few values only.
type SharedLabels struct {
	// common has the node's keys. own has the values that are not those of common.
	common map[string]string
	own    []label
}

type label struct{ key, value string }

// Map returns the labels in a new map.
func (s SharedLabels) Map() map[string]string {
	labels := maps.Clone(s.common)
	for _, l := range s.own {
		labels[l.key] = l.value
	}
	return labels
}

// Equal reports whether these are the labels.
func (s SharedLabels) Equal(labels map[string]string) bool {
	own, sameKeys := differences(s.common, labels)
	if !sameKeys || len(own) != len(s.own) {
		return false
	}
	for _, l := range s.own {
		if labels[l.key] != l.value {
			return false
		}
	}
	return true
}

// differences returns the labels whose values are not those of common, if both have the same keys.
func differences(common, labels map[string]string) (own []label, sameKeys bool) {
	for key, value := range labels {
		usual, has := common[key]
		if !has {
			return nil, false
		}
		if value != usual {
			own = append(own, label{key, value})
		}
	}
	return own, len(common) == len(labels)
}

// A LabelTable remembers the labels of one recent node for each set of keys. The zero value is ready for use.
type LabelTable struct {
	mu     sync.Mutex
	byKeys map[uint64]map[string]string
}

var keySeed = maphash.MakeSeed()

// Share returns labels as SharedLabels. The caller must not change the map afterwards.
func (t *LabelTable) Share(labels map[string]string) SharedLabels {
	const size = 256
	var keys uint64
	for key := range labels {
		keys += maphash.String(keySeed, key)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	common := t.byKeys[keys]
	if own, sameKeys := differences(common, labels); sameKeys {
		return SharedLabels{common, own}
	}
	if t.byKeys == nil || len(t.byKeys) == size {
		t.byKeys = map[uint64]map[string]string{}
	}
	t.byKeys[keys] = labels
	return SharedLabels{common: labels}
}
