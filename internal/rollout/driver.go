package rollout

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A DriverChange is how the operator's driver pod on a node differs from its template. Each includes those before it.
type DriverChange uint8

const (
	// DriverKept means that the pod is up to date.
	DriverKept DriverChange = iota
	// DriverRestart means that a new pod would keep the kernel modules loaded.
	DriverRestart
	// DriverReinstall means that a new pod would unload the modules, and load the same ones.
	DriverReinstall
	// DriverReload means that a new pod would load another driver, or may.
	DriverReload
)

// Watched reports whether a rollout needs to see the pod, if it is on a node that may change.
func Watched(p *corev1.Pod) bool {
	return !Ignorable(p) || nvidia.IsOperatorDriver(&p.Spec) || isValidator(p)
}

func isValidator(p *corev1.Pod) bool { return nvidia.LinkOf(p.Labels, &p.Spec) == nvidia.ValidatorLink }

// DriverPod returns the operator's driver pod on the node, or nil. It prefers one that is not terminating.
func (o Observed) DriverPod() *corev1.Pod {
	var found *corev1.Pod
	for _, p := range o.Pods {
		if nvidia.IsOperatorDriver(&p.Spec) && !site.Finished(p) && (found == nil || found.DeletionTimestamp != nil) {
			found = p
		}
	}
	return found
}

// DriverSet returns the DaemonSet of the node's driver pod. It returns nil if the input lacks either, or the pod is an orphan.
func (o Observed) DriverSet() *appsv1.DaemonSet {
	p := o.DriverPod()
	if p == nil || !ofDaemonSet(p) {
		return nil
	}
	name := metav1.GetControllerOfNoCopy(p).Name
	for _, ds := range o.DaemonSets {
		if ds.Namespace == p.Namespace && ds.Name == name {
			return ds
		}
	}
	return nil
}

// DriverSetToRead names the DaemonSet of the node's driver pod, if the next step may be to open a turn.
func (o Observed) DriverSetToRead() (types.NamespacedName, bool) {
	p := o.DriverPod()
	state := o.upgradeLabel()
	if p == nil || !ofDaemonSet(p) || state != site.UpgradeRequired && state != site.UpgradeFailed {
		return types.NamespacedName{}, false
	}
	return InNamespace(p, metav1.GetControllerOfNoCopy(p).Name), true
}

// DriverTemplate identifies the present template of the node's driver pod. It is "" if that is unknown.
func (o Observed) DriverTemplate() string {
	ds := o.DriverSet()
	if ds == nil {
		return ""
	}
	return fmt.Sprintf("%s/%d", ds.Name, ds.Generation)
}

// DriverLoads identifies the driver that a new pod would load. It is "" if that is unknown.
func (o Observed) DriverLoads() string {
	ds := o.DriverSet()
	if ds == nil {
		return ""
	}
	return nvidia.DriverConfigOf(ds.Spec.Template.Annotations, &ds.Spec.Template.Spec).Loads
}

// templateGeneration is the label in which the DaemonSet controller records the generation of a pod's template.
const templateGeneration = "pod-template-generation"

// MayBeOutdated reports whether a pod of ds may differ from its template. The generation alone does not show that, since
// a template that is reverted gets a new one.
func MayBeOutdated(p *corev1.Pod, ds *appsv1.DaemonSet) bool {
	return !AllUpdated(ds) && p.Labels[templateGeneration] != ds.Annotations[appsv1.DeprecatedTemplateGeneration]
}

// AllUpdated reports whether the DaemonSet controller has found every pod of ds to be of its present template.
func AllUpdated(ds *appsv1.DaemonSet) bool {
	return ds.Status.ObservedGeneration >= ds.Generation && ds.Status.UpdatedNumberScheduled >= ds.Status.DesiredNumberScheduled
}

// replacement returns what a new driver pod would do to the node. If the input does not show that, it assumes a reload.
func (o Observed) replacement() DriverChange {
	ds := o.DriverSet()
	if ds == nil {
		return DriverReload
	}
	p := o.DriverPod()
	running := nvidia.DriverConfigOf(p.Annotations, &p.Spec)
	wanted := nvidia.DriverConfigOf(ds.Spec.Template.Annotations, &ds.Spec.Template.Spec)
	switch {
	case running.Digest != "" && running.Digest == wanted.Digest:
		return DriverRestart
	case running.Loads == wanted.Loads:
		return DriverReinstall
	}
	return DriverReload
}

// driverDiffers reports whether the driver pod is certainly not that of its template. The upgrade controller may
// take two minutes to say so, and says nothing if it is off.
func (o Observed) driverDiffers() bool {
	ds := o.DriverSet()
	if ds == nil || !MayBeOutdated(o.DriverPod(), ds) {
		return false
	}
	p := o.DriverPod()
	running := nvidia.DriverConfigOf(p.Annotations, &p.Spec)
	wanted := nvidia.DriverConfigOf(ds.Spec.Template.Annotations, &ds.Spec.Template.Spec)
	return running.Digest != wanted.Digest || running.Digest == "" && running.Loads != wanted.Loads
}

// driverCurrent reports whether the driver pod is Ready, and certainly that of its template.
func (o Observed) driverCurrent() bool {
	ds := o.DriverSet()
	return ds != nil && !MayBeOutdated(o.DriverPod(), ds) && o.driverReady()
}

func (o Observed) driverReady() bool {
	p := o.DriverPod()
	return p != nil && p.DeletionTimestamp == nil && site.PodReady(p)
}

func (o Observed) upgradeLabel() string { return o.Node.Labels[site.LabelDriverUpgrade] }

// DriverChange returns what bringing the node's driver pod up to date would do, after any install that is yet to come.
func (o Observed) DriverChange() DriverChange {
	// The upgrade controller never takes back upgrade-required, not even if the template is reverted.
	required := o.upgradeLabel() == site.UpgradeRequired && !o.driverCurrent()
	switch {
	case o.Installing != DriverKept && o.DriverSet() == nil && !required:
		return o.Installing
	case required || o.driverDiffers():
		return max(o.Installing, o.replacement())
	}
	return o.Installing
}

// UpgradesDriver reports whether the upgrade controller looks after the node. It removes its label where autoUpgrade is off.
func (o Observed) UpgradesDriver() bool { return o.upgradeLabel() != "" }

// OwnsHold reports whether the label that holds the node's driver is gpufleet's.
func (o Observed) OwnsHold() bool { return o.Node.Annotations[site.AnnotationHold] != "" }

// HeldByOther reports whether someone else has set that label, to any value. gpufleet then never writes it.
func (o Observed) HeldByOther() bool {
	_, labelled := o.Node.Labels[site.LabelUpgradeSkip]
	return labelled && !o.OwnsHold()
}

// GPUPods returns the pods that the upgrade controller would evict or fail on, or that would keep the modules from being unloaded.
func (o Observed) GPUPods() []*corev1.Pod {
	pods := slices.DeleteFunc(slices.Clone(o.Pods), func(p *corev1.Pod) bool { return site.Finished(p) || !o.usesDriver(p) })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(PodName(a), PodName(b)) })
	return pods
}

// LastingGPUPods returns the DaemonSet and mirror pods that ask for a GPU resource. No drain removes them, and the
// upgrade controller fails on them. Those with only a claim are left out, since a ComputeDomain's goes with its workload.
func (o Observed) LastingGPUPods() []*corev1.Pod {
	return slices.DeleteFunc(o.GPUPods(), func(p *corev1.Pod) bool {
		named := slices.ContainsFunc(p.Spec.Containers, func(c corev1.Container) bool { return namesGPU(c.Resources.Limits) })
		return !ignoredByDrain(p) || !named && !nvidia.UpgradeEvicts(&p.Spec)
	})
}

func (o Observed) usesDriver(p *corev1.Pod) bool {
	return UsesGPU(p, o.Claims) || nvidia.UpgradeEvicts(&p.Spec)
}

// restartsInPlace reports whether the node's turn would leave its GPU pods running and unharmed.
func (o Observed) restartsInPlace(want Target) bool {
	evictsAnyway := o.Node.Annotations[site.AnnotationUpgradeRequested] != "" || o.Node.Annotations[site.AnnotationUpgradeSafeLoad] != ""
	// A pod that is not Ready may have been deleted by hand, and be waiting to unload the modules of the one before it.
	stuck := o.DriverPod() != nil && !o.driverReady()
	// The driver manager restarts the MPS control daemon, which ends its clients, and the MIG manager, which tries a failed config again.
	restartHarms := o.running(nvidia.MPSComponent) != nil || o.MIGState() != "" && o.MIGState() != migSuccess
	return want.InPlace && o.DriverChange() == DriverRestart && !evictsAnyway && !stuck && !restartHarms
}

// TurnEvicts reports whether the node's turn would cost a GPU pod.
func (o Observed) TurnEvicts(want Target) bool {
	return len(o.GPUPods()) > 0 && !o.restartsInPlace(want)
}

// owesTurn reports whether want gives the node a turn that it has yet to begin.
func (o Observed) owesTurn(want Target) bool {
	return want.Turn != NoTurn && !o.HeldByOther() && o.DriverChange() != DriverKept && (o.UpgradesDriver() || o.Installing != DriverKept)
}

// unreadyValidator returns the operator's validator pod if it is not Ready, or nil.
func (o Observed) unreadyValidator() *corev1.Pod {
	for _, p := range o.Pods {
		if isValidator(p) && !site.Finished(p) && !site.PodReady(p) {
			return p
		}
	}
	return nil
}
