package autoscaler

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// The kubelet's flags that set a Node up.
const (
	flagLabels = "node-labels"
	flagTaints = "register-with-taints"
)

// kubeadmScripts are the keys of a KubeadmConfig that can do anything to a machine.
var kubeadmScripts = []string{"bootCommands", "preKubeadmCommands", "postKubeadmCommands", "files", "ignition"}

// leaveUnread records that something which is not read may label or taint a template's nodes.
func leaveUnread(t *site.NodeTemplate, what string) {
	t.Complete = false
	t.Unread = what
}

// addBootstrap adds the labels and taints with which a Machine's kubelet registers. The cluster autoscaler knows none of them.
func (r *reader) addBootstrap(t *site.NodeTemplate, ref *values.Value) {
	config := r.find(kubeadmConfigTemplate, t.Namespace, ref.Get("name").Text())
	if config == nil || ref.Get("kind").Text() != kubeadmConfigTemplate.Kind {
		leaveUnread(t, "its bootstrap config")
		return
	}
	spec := config.At("spec.template.spec")
	registration := spec.At("joinConfiguration.nodeRegistration")
	flags := kubeletFlags(registration.Get("kubeletExtraArgs"))
	for _, pair := range commaSeparated(flags.Get(flagLabels)) {
		key, value, _ := strings.Cut(pair, "=")
		setLabel(t, key, values.NewString(flags.Pos(), value))
	}
	// kubeadm passes its own taints in that flag, which an extra argument replaces.
	if given := flags.Get(flagTaints); given.IsSet() {
		t.Taints = append(t.Taints, knownTaints(t, cloud.ParseTaints(commaSeparated(given)))...)
	} else {
		t.Taints = append(t.Taints, readTaints(t, registration.Get("taints"))...)
	}
	if kubeadmSetsUp(spec) || t.AnyLabel {
		leaveUnread(t, "a part of its bootstrap config")
	}
}

// kubeadmSetsUp reports whether more than the flags and taints of a KubeadmConfig may set a node up.
func kubeadmSetsUp(spec *values.Value) bool {
	isFromSecret := func(file *values.Value) bool { return file.Get("contentFrom").IsSet() }
	isHidden := func(path string) bool { return spec.At(path).IsSet() && spec.At(path).IsScalar() }
	return isOther(spec, values.Map) || slices.ContainsFunc(spec.Get("files").Items(), isFromSecret) ||
		slices.ContainsFunc(kubeadmScripts, func(key string) bool { return setsUp(spec.Get(key)) }) ||
		slices.ContainsFunc([]string{"joinConfiguration", "joinConfiguration.nodeRegistration", "joinConfiguration.nodeRegistration.kubeletExtraArgs"}, isHidden)
}

// kubeletFlags returns flagLabels and flagTaints as a map. v1beta1 has one, and v1beta2 a list in which a flag may repeat.
func kubeletFlags(args *values.Value) *values.Value {
	var fields []values.Field
	for _, flag := range []string{flagLabels, flagTaints} {
		parts := commaSeparated(args.Get(flag))
		for _, arg := range args.Items() {
			if arg.Get("name").Text() == flag {
				parts = append(parts, commaSeparated(arg.Get("value"))...)
			}
		}
		if len(parts) > 0 {
			fields = append(fields, values.F(flag, values.NewString(args.Pos(), strings.Join(parts, ","))))
		}
	}
	return values.NewMap(args.Pos(), fields...)
}

func commaSeparated(v *values.Value) []string {
	var parts []string
	for part := range strings.SplitSeq(v.Text(), ",") {
		part = strings.TrimSpace(part)
		if part != "" {
			parts = append(parts, part)
		}
	}
	return parts
}

func recordKubeadmConfig(config *values.Value) *values.Value {
	spec := config.At("spec.template.spec")
	registration := spec.At("joinConfiguration.nodeRegistration")
	kept := values.NewMap(config.Pos()).
		With([]string{"joinConfiguration", "nodeRegistration", "kubeletExtraArgs"}, kubeletFlags(registration.Get("kubeletExtraArgs"))).
		With([]string{"joinConfiguration", "nodeRegistration", "taints"}, registration.Get("taints"))
	if kubeadmSetsUp(spec) {
		kept = kept.With([]string{"preKubeadmCommands"}, values.NewString(spec.Pos(), secret.Removed))
	}
	return values.NewMap(config.Pos()).With([]string{"spec", "template", "spec"}, kept)
}
