package site

import (
	"cmp"
	"encoding/json"
)

// labelsBeforeFirstMove returns the labels that the journal saved before the node was cordoned to move into its first
// pool, or nil for any other node. Package rollout owns the journal, and refuses a node whose journal it cannot read.
func (n *Node) labelsBeforeFirstMove() map[string]string {
	var journal struct {
		Cordon string `json:"cordon"`
		Before struct {
			Labels map[string]string `json:"labels"`
		} `json:"before"`
	}
	text, has := n.Annotations[AnnotationJournal]
	if !has || n.Labels[LabelPool] != "" {
		return nil
	}
	err := json.Unmarshal([]byte(text), &journal)
	if err != nil || journal.Cordon == "none" || journal.Before.Labels[LabelDRA] != "" {
		return nil
	}
	return journal.Before.Labels
}

// restored returns a copy of n outside any pool, with the device plugin and MIG labels that it had before.
func (n *Node) restored(before map[string]string) *Node {
	moved := n.withoutPoolLabels()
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
