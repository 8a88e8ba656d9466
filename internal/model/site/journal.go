package site

import (
	"cmp"
	"encoding/json"
)

// labelsBeforeFirstMove returns the steering labels that a node had before it
// was cordoned on the way to its first pool, or nil for any other node. Package
// rollout owns the journal, and refuses a node whose journal it cannot read.
func (n *Node) labelsBeforeFirstMove() map[string]string {
	var journal struct {
		Cordon string `json:"cordon"`
		Before struct {
			Labels map[string]string `json:"labels"`
		} `json:"before"`
	}
	text, has := n.Annotations[AnnotationJournal]
	if !has || n.Labels[LabelPool] != "" || json.Unmarshal([]byte(text), &journal) != nil ||
		journal.Cordon == "none" || journal.Before.Labels[LabelDRA] != "" {
		return nil
	}
	return journal.Before.Labels
}

// restored returns a copy of n that has the steering labels before.
func (n *Node) restored(before map[string]string) *Node {
	moved := n.released()
	SetPoolTaints(moved.Node, nil)
	moved.Labels[LabelDeployPlugin] = cmp.Or(before[LabelDeployPlugin], "true")
	if key := before[LabelPluginConfig]; key != "" {
		moved.Labels[LabelPluginConfig] = key
	}
	if moved.Labels[LabelMIGConfig] != "" {
		moved.Labels[LabelMIGConfig] = cmp.Or(before[LabelMIGConfig], AllDisabled)
	}
	return moved
}
