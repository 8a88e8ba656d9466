package kube

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// ConditionProblem is the Node condition that is true while the controller knows the node not to be as its fleet says.
const ConditionProblem corev1.NodeConditionType = "GPUFleetProblem"

// ProblemOf returns the node's ConditionProblem, which is zero if the node has never had one.
func ProblemOf(n *corev1.Node) corev1.NodeCondition {
	i := slices.IndexFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == ConditionProblem })
	if i < 0 {
		return corev1.NodeCondition{}
	}
	return n.Status.Conditions[i]
}

// trimWithProblem is trim, but keeps a node's ConditionProblem.
func trimWithProblem(object runtime.Object) runtime.Object {
	n, isNode := object.(*corev1.Node)
	if !isNode {
		return trim(object)
	}
	problem := ProblemOf(n)
	trim(n)
	if problem.Type != "" {
		n.Status.Conditions = append(n.Status.Conditions, problem)
	}
	return n
}

// WriteCondition sets one condition of a node, under the same preconditions as WriteNode. It returns the new resourceVersion.
func (c *Cluster) WriteCondition(ctx context.Context, n *corev1.Node, condition corev1.NodeCondition) (string, error) {
	var patch struct {
		nodePatch
		Status struct {
			Conditions []corev1.NodeCondition `json:"conditions"`
		} `json:"status"`
	}
	patch.Metadata.UID = n.UID
	patch.Metadata.ResourceVersion = n.ResourceVersion
	patch.Status.Conditions = []corev1.NodeCondition{condition}
	body, err := json.Marshal(patch)
	if err != nil {
		return "", err
	}
	var written corev1.Node
	err = c.Core().Patch(types.StrategicMergePatchType).Resource(nodes.Resource).Name(n.Name).SubResource("status").Param("fieldManager", "gpufleet").
		Body(body).MaxRetries(0).Timeout(RequestTimeout).Do(ctx).Into(&written)
	return written.ResourceVersion, err
}
