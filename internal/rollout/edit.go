package rollout

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

func (m move) hasAutoscalerAnnotations() bool {
	return !slices.ContainsFunc(autoscaler.KeepNodeAnnotations, func(key string) bool { return m.Node.Annotations[key] != "true" })
}

// An edit builds one update of a Node. The journal is part of the same update, so that a
// crash cannot separate a change from its record.
type edit struct {
	seen    Observed
	node    *corev1.Node
	journal *Journal
}

func (m move) edit() *edit {
	node := *m.Node
	// These are all that an edit changes.
	node.Labels = maps.Clone(node.Labels)
	node.Annotations = maps.Clone(node.Annotations)
	node.Spec.Taints = slices.Clone(node.Spec.Taints)
	e := &edit{seen: m.Observed, node: &node}
	if m.journal != nil {
		e.journal = new(*m.journal)
		e.journal.Undrained = m.journal.Undrained && !m.want.Drain
	}
	return e
}

func (e *edit) write(step Step, format string, args ...any) Action {
	if e.journal == nil {
		delete(e.node.Annotations, site.AnnotationJournal)
	} else {
		e.journal.writeTo(e.node)
	}
	a := act(step, Write, format, args...)
	a.Node = e.node
	return a
}

// label sets each of keys to its value in labels, and removes the keys that labels lacks. A paused deploy
// label counts as "true", and is left for the NVIDIA tool that paused it to restore.
func (e *edit) label(labels map[string]string, keys ...string) {
	for _, key := range keys {
		value, has := labels[key]
		if !has {
			delete(e.node.Labels, key)
		} else if unpaused(e.node.Labels[key]) != unpaused(value) {
			metav1.SetMetaDataLabel(&e.node.ObjectMeta, key, unpaused(value))
		}
	}
}

func (e *edit) openJournal(cordon CordonOwner) {
	e.journal = &Journal{Cordon: cordon, Before: Before{
		Advertiser: e.seen.advertiser(), Labels: SteeringLabels(e.seen.Node.Labels), AutoscalerAnnotations: map[string]string{}, Devices: e.seen.Advertised(),
	}}
}

// closeJournal removes the journal. It uncordons the node if gpufleet cordoned it, and
// restores the autoscaler annotations that gpufleet set.
func (e *edit) closeJournal() {
	if e.journal.Cordon == Ours {
		e.node.Spec.Unschedulable = false
	}
	if e.journal.Cordon == Ours && e.seen.UpgradesDriver() {
		// The upgrade controller may have taken this cordon for an administrator's, and would leave its own next cordon in place.
		delete(e.node.Annotations, site.AnnotationUpgradeCordoned)
	}
	e.restoreAutoscalerAnnotations()
	e.journal = nil
}

func (e *edit) restoreAutoscalerAnnotations() {
	for _, key := range autoscaler.KeepNodeAnnotations {
		if !e.journal.HasCordon() || e.node.Annotations[key] != "true" {
			continue
		}
		if earlier, had := e.journal.Before.AutoscalerAnnotations[key]; had {
			e.node.Annotations[key] = earlier
		} else {
			delete(e.node.Annotations, key)
		}
	}
}

// clearMIGState deletes the MIG state label, so that any state that appears later is known to be new.
func (e *edit) clearMIGState() {
	delete(e.node.Labels, site.LabelMIGState)
	e.journal.Repartitioned = true
}

// rerunManager asks for another MIG run with the same MIG config, for which the MIG manager must restart.
func (e *edit) rerunManager() {
	e.clearMIGState()
	if p := e.seen.running(nvidia.MIGComponent); p != nil {
		e.journal.Manager = p.UID
	}
}

// cordon cordons the node and sets the autoscaler annotations. It also puts them back if someone removed one midway.
func (m move) cordon() Action {
	e := m.edit()
	again := m.journal.HasCordon()
	if !again {
		e.openJournal(Theirs)
		e.journal.Reshaped = m.journal.NeedsDrain()
		e.journal.Rediscover = m.journal.NeedsDrain()
		e.journal.Undrained = !m.want.Drain
	}
	if m.journal.Joining() {
		e.takeOver(m.journal)
	}
	if !m.Node.Spec.Unschedulable {
		e.node.Spec.Unschedulable = true
		e.journal.Cordon = Ours
	}
	earlier := maps.Clone(e.journal.Before.AutoscalerAnnotations)
	for _, key := range autoscaler.KeepNodeAnnotations {
		if value, has := m.Node.Annotations[key]; !has {
			delete(earlier, key)
		} else if !again || value != "true" {
			earlier[key] = value
		}
		metav1.SetMetaDataAnnotation(&e.node.ObjectMeta, key, "true")
	}
	e.journal.Before.AutoscalerAnnotations = earlier
	if again {
		return e.write(Cordon, "the cordon or an autoscaler annotation was removed midway; putting it back")
	}
	return e.write(Cordon, "cordoning")
}

// advertisersOff are the values of advertiserLabels under which no advertiser runs.
var advertisersOff = map[string]string{site.LabelDeployPlugin: "false"}

func (m move) disableAdvertisers() Action {
	e := m.edit()
	e.label(advertisersOff, advertiserLabels...)
	return e.write(Withdraw, "stopping the advertiser")
}

func (m move) reshape() Action {
	e := m.edit()
	e.label(m.want.Labels, ConfigLabels...)
	e.journal.Reshaped = true
	e.journal.Rediscover = true
	e.journal.Restarted = false
	switch {
	case m.migConfig() == "":
		e.journal.Repartitioned = false
	case m.needsManager() || m.migConfigChanges() && m.hasMIGManager():
		e.clearMIGState()
	case m.hasMIGManager() && m.geometryUncertain():
		e.rerunManager()
	}
	return e.write(Reshape, "writing the config labels")
}

// noteRepartition records that the MIG manager is repartitioning the GPUs, so an advertiser must restart afterwards.
func (m move) noteRepartition(step Step) Action {
	e := m.edit()
	e.journal.Rediscover = true
	return e.write(step, "the MIG manager is partitioning the GPUs")
}

// advertise enables the target's advertiser. It also sets the taints, since the advertiser
// may not tolerate those of the earlier pool.
func (m move) advertise() Action {
	e := m.edit()
	e.label(m.want.Labels, advertiserLabels...)
	site.SetPoolTaints(e.node, m.want.Taints)
	e.journal.Rediscover = false
	return e.write(Advertise, "starting the advertiser")
}

func (m move) release(step Step) Action {
	e := m.edit()
	e.label(m.want.Labels, site.LabelPool)
	site.SetPoolTaints(e.node, m.want.Taints)
	e.closeJournal()
	return e.write(step, "releasing")
}

// relabel updates a node whose devices stay the same. A renamed MIG config changes no GPU, but its MIG
// run can fail, so the node keeps a journal until the MIG manager reports a result.
func (m move) relabel() Action {
	e := m.edit()
	e.label(m.want.Labels, site.OwnedLabels()...)
	site.SetPoolTaints(e.node, m.want.Taints)
	if m.migConfigChanges() && m.hasMIGManager() {
		e.openJournal(Nobody)
		e.journal.Reshaped = true
		e.clearMIGState()
	}
	return e.write(Relabel, "writing labels and taints")
}
