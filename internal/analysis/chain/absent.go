package chain

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// missing explains why the node has no pod of a link. It returns nil if the node needs none.
func (w walk) missing(link nvidia.Link) *Break {
	byOperator := w.operatorRuns(link)
	if !w.site.HasAll(site.KindPod) || !byOperator && !w.advertisesWith(link) {
		return nil
	}
	label := link.DeployLabel()
	if byOperator && label != "" && w.node.Labels[label] == "" {
		return w.blameOperator("it has not set the node's deploy labels", diag.Notef(w.node.Pos, "the node lacks the label %s", label))
	}
	noPod := diag.Notef(w.node.Pos, "the input has no pod of the %s on %s", link, w.node.Name)
	b := &Break{Link: link, What: "it has no pod", Evidence: noPod}
	switch ds := w.daemonSet(link); {
	case ds != nil:
		b.Fix = "if it lasts, read the events in kubectl describe daemonset" + inNamespace(ds.Namespace) + " " + word(ds.Name, "NAME")
	case !byOperator:
		return nil // Its containers have other names than NVIDIA's, so its pod would not be recognised.
	case w.site.HasAll(site.KindDaemonSet):
		return w.blameOperator(fmt.Sprintf("no DaemonSet of the %s selects the node", link), noPod)
	default:
		b.Fix = "if it lasts, read the events in kubectl describe daemonsets" + inNamespace(w.operatorNamespace())
	}
	return b
}

// operatorRuns reports whether the operator should have a pod of the link on the node.
func (w walk) operatorRuns(link nvidia.Link) bool {
	op := w.site.Operator
	if op == nil {
		return false
	}
	n := w.group
	placed := n.RunsDaemonSet(op.Operands.Selecting(link.DeployLabel(), "true")) == site.Yes
	ownPlugin := n.Plugin() != nil && n.Plugin().Runner == site.ByOperator
	switch link {
	case nvidia.DriverLink:
		return n.Driver.ByOperator == site.Yes
	case nvidia.ToolkitLink:
		return placed && site.On(op.Toolkit.Enabled) == site.Yes
	case nvidia.ValidatorLink, nvidia.PluginLink:
		return placed && ownPlugin
	case nvidia.MIGManagerLink:
		return n.MIGConfig != "" && n.Labels[site.LabelDeployMIGManager] == "true"
	case nvidia.DRALink:
		return w.advertisesWith(link) && w.site.DRA.ByOperator
	default:
		return false
	}
}

func (w walk) advertisesWith(link nvidia.Link) bool {
	if link == nvidia.DRALink {
		return w.group.Advertiser == site.DRA && w.site.DRA != nil
	}
	return link == nvidia.PluginLink && w.group.Plugin() != nil
}

// daemonSet returns the link's DaemonSet whose nodeSelector matches the node, or nil.
func (w walk) daemonSet(link nvidia.Link) *appsv1.DaemonSet {
	for _, ds := range w.site.Cluster.DaemonSets {
		template := &ds.Spec.Template
		selector := labels.SelectorFromValidatedSet(template.Spec.NodeSelector)
		if nvidia.LinkOf(template.Labels, &template.Spec) == link && selector.Matches(labels.Set(w.node.Labels)) {
			return ds
		}
	}
	return nil
}

// blameOperator returns the Break for work that the operator has left undone.
func (w walk) blameOperator(what string, why diag.Note) *Break {
	if b := w.Failure(w.node.Name, nvidia.OperatorLink); b != nil {
		return b
	}
	command := w.Log(w.node.Name, nvidia.OperatorLink)
	if command == "" {
		command = "kubectl logs" + inNamespace(w.operatorNamespace()) + " deployment/gpu-operator"
	}
	return &Break{Link: nvidia.OperatorLink, What: what, Evidence: why, Fix: "if it lasts, run " + command}
}

func (w walk) operatorNamespace() string {
	for _, link := range []nvidia.Link{nvidia.OperatorLink, nvidia.ValidatorLink, nvidia.ToolkitLink, nvidia.DriverLink} {
		if p, found := w.pod(link); found {
			return p.Namespace
		}
	}
	if namespace := w.site.Operator.Namespace; namespace != "" {
		return namespace
	}
	return "NAMESPACE"
}

// awaited returns the Break for a link that shows nothing wrong itself, while the pod p of a later one waits for it.
// Only the log of the waiting container then says what is lacking.
func (w walk) awaited(waiter nvidia.Link, p site.StackPod, s state) *Break {
	link := waiter.Awaits(s.container)
	b := &Break{Link: link, Evidence: evidence(p, s), Fix: "if it lasts, run " + s.command}
	label := link.DeployLabel()
	_, hasPod := w.pod(link)
	switch value := w.node.Labels[label]; {
	case hasPod:
		b.What = fmt.Sprintf("the %s still waits for it, though its pod shows no failure", waiter)
		b.Fix += " and " + w.Log(w.node.Name, link)
	case link != nvidia.ValidatorLink:
		b.What = fmt.Sprintf("no pod installs it, and the %s still waits for one on the host", waiter)
		b.Fix = "if it lasts, try nvidia-smi on the node, and run " + s.command
	case value != "" && value != "true":
		b.What = "its deploy label turns it off, and the operator's other pods wait for it"
		b.Evidence = diag.Notef(w.node.Pos, "label %s=%s", label, value)
		b.Fix = fmt.Sprintf("run kubectl label node %s %s=true --overwrite", word(w.node.Name, "NODE"), label)
	default:
		b.What = fmt.Sprintf("the input has no pod of it, and the %s waits for it", waiter)
		b.Fix = "if it lasts, run kubectl describe daemonset" + inNamespace(p.Namespace) + " nvidia-operator-validator"
	}
	return b
}
