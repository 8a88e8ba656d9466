package chain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

type phase uint8

const (
	ready phase = iota
	// unstarted is a pod in which the container that is next has never run.
	unstarted
	starting
	// waiting is a pod whose init container waits for another link.
	waiting
	failing
)

// A state is what a pod's status says about its link.
type state struct {
	phase phase
	// container is the one that holds the pod up, if any does.
	container string
	// what is the same for every pod with this cause, and detail is about this pod.
	what, detail string
	// message is the kubelet's or the runtime's own text.
	message string
	// unpulled is the image that cannot be pulled.
	unpulled string
	// exited is set if the container's own program ran and ended.
	exited  bool
	proven  bool
	command string
}

// The kubelet's reasons for a container that it cannot run. Each maps to whether it has already failed more than once, or always will.
var (
	pullReasons   = map[string]bool{"ImagePullBackOff": true, "InvalidImageName": true, "ErrImageNeverPull": true, "ErrImagePull": false}
	createReasons = map[string]bool{"CreateContainerConfigError": true, "CreateContainerError": false, "RunContainerError": false}
)

func stateOf(p *corev1.Pod, link nvidia.Link) state {
	s := podState(p, link)
	if s.phase == ready {
		return s
	}
	if since := unreadySince(p); s.phase != failing && !since.IsZero() {
		s.detail += ", not Ready since " + since.UTC().Format(time.RFC3339)
	}
	if s.message != "" {
		s.detail += ": " + Excerpt(s.message)
	}
	return s
}

func podState(p *corev1.Pod, link nvidia.Link) state {
	scheduled := condition(p, corev1.PodScheduled)
	switch {
	case p.DeletionTimestamp != nil:
		return state{phase: starting, what: "its pod is terminating", detail: "Terminating", command: describe(p)}
	case site.PodReady(p), p.Status.Phase == corev1.PodSucceeded:
		return state{}
	case p.Status.Phase == corev1.PodFailed && p.Status.Reason != "":
		// The DaemonSet will replace the pod, perhaps with success.
		what := "the kubelet has evicted or rejected its pod (" + p.Status.Reason + ")"
		return state{phase: failing, what: what, detail: p.Status.Reason, message: p.Status.Message, command: describe(p)}
	case scheduled.Status == corev1.ConditionFalse:
		return state{phase: failing, what: "its pod cannot be scheduled", detail: cmp.Or(scheduled.Reason, "Pending"), message: scheduled.Message, command: describe(p)}
	}
	for _, s := range containerStates(p, p.Spec.InitContainers, p.Status.InitContainerStatuses, link) {
		if s.phase != ready {
			return s
		}
	}
	var worst state
	for _, s := range containerStates(p, p.Spec.Containers, p.Status.ContainerStatuses, "") {
		if s.phase > worst.phase {
			worst = s
		}
	}
	if worst.phase == ready && p.Status.Phase == corev1.PodPending {
		return state{phase: unstarted, what: "its pod has not started", detail: "Pending", command: describe(p)}
	}
	return worst
}

// containerStates returns the states in the order of the spec. link is "" unless these are its init containers.
func containerStates(p *corev1.Pod, containers []corev1.Container, statuses []corev1.ContainerStatus, link nvidia.Link) []state {
	var states []state
	for _, c := range containers {
		i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name })
		if i < 0 || statuses[i].Ready {
			continue
		}
		status := statuses[i]
		if ended := status.State.Terminated; link != "" && ended != nil && ended.ExitCode == 0 {
			continue
		}
		s := containerState(p, c, status)
		if status.State.Running != nil && link != "" && link.Awaits(c.Name) != "" && !retries(link, c.Name, s) {
			s = state{phase: waiting, detail: "init container " + c.Name + " is running", command: logs(p, c.Name)}
		}
		s.container = c.Name
		states = append(states, s)
	}
	return states
}

// retries reports whether a running init container is one of the validator's checks that fail and start again. The others wait for ever.
func retries(link nvidia.Link, container string, s state) bool {
	return s.phase == failing && link == nvidia.ValidatorLink && link.Awaits(container) != nvidia.DriverLink
}

func containerState(p *corev1.Pod, c corev1.Container, status corev1.ContainerStatus) state {
	held := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
	if proven, found := pullReasons[held.Reason]; found {
		what := "the image " + c.Image + " cannot be pulled"
		return state{phase: failing, what: what, detail: held.Reason, message: held.Message, unpulled: c.Image, proven: proven, command: describe(p)}
	}
	exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	looping := status.RestartCount >= nvidia.CrashLoop
	if proven, found := createReasons[held.Reason]; found {
		what := "its container " + c.Name + " cannot be started"
		return state{phase: failing, what: what, detail: held.Reason, message: held.Message, proven: proven || looping, command: describe(p)}
	}
	backingOff := held.Reason == "CrashLoopBackOff"
	// A crash loop passes through three states, and only the back-off tells it from a restart of the node.
	if backingOff || crashed(exit) && (status.State.Terminated != nil || status.State.Running != nil && looping) {
		s := crashState(p, status, exit)
		s.proven = looping && status.State.Running == nil && !lost(exit)
		return s
	}
	if status.State.Running != nil {
		return state{phase: starting, what: "its container " + c.Name + " runs, and has not finished starting", detail: "Running" + history(status, exit), command: logs(p, c.Name)}
	}
	return state{phase: unstarted, what: "its container " + c.Name + " has not started", detail: cmp.Or(held.Reason, "Pending"), message: held.Message, command: describe(p)}
}

func crashed(exit *corev1.ContainerStateTerminated) bool {
	return exit != nil && exit.ExitCode != 0 && !lost(exit)
}

// lost reports whether a container ended with its node or its sandbox.
func lost(exit *corev1.ContainerStateTerminated) bool {
	return exit != nil && (exit.Reason == "Unknown" || exit.Reason == "ContainerStatusUnknown")
}

func crashState(p *corev1.Pod, status corev1.ContainerStatus, exit *corev1.ContainerStateTerminated) state {
	s := state{phase: failing, what: "its container " + status.Name, detail: "Running", command: logs(p, status.Name) + " --previous"}
	if status.State.Waiting != nil {
		s.detail = status.State.Waiting.Reason
	}
	if status.State.Terminated != nil {
		s.detail = "Terminated"
		s.command = logs(p, status.Name)
	}
	s.detail += history(status, exit)
	if exit == nil {
		s.what += " keeps exiting"
		return s
	}
	s.message = exit.Message
	switch exit.Reason {
	case "StartError", "ContainerCannotRun":
		s.what += " cannot be started"
		s.command = describe(p) // It has no log.
	case "OOMKilled":
		s.what += " runs out of memory"
	default:
		s.exited = true
		s.what += fmt.Sprintf(" exits with code %d", exit.ExitCode)
	}
	return s
}

func history(status corev1.ContainerStatus, exit *corev1.ContainerStateTerminated) string {
	text := ""
	if status.RestartCount > 0 {
		text = ", " + diag.Count(int(status.RestartCount), "restart")
	}
	if exit != nil {
		text += fmt.Sprintf(", last exit code %d (%s)", exit.ExitCode, cmp.Or(exit.Reason, "Error"))
	}
	return text
}

func condition(p *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func unreadySince(p *corev1.Pod) time.Time {
	return condition(p, corev1.PodReady).LastTransitionTime.Time
}

// Excerpt returns the end of a message on one line. Each layer of the runtime puts its own words in front of the cause.
func Excerpt(message string) string {
	const most = 160
	text := []rune(strings.Join(strings.Fields(secret.Mask(message)), " "))
	if len(text) <= most {
		return string(text)
	}
	_, tail, cut := strings.Cut(string(text[len(text)-most:]), " ")
	if !cut {
		tail = string(text[len(text)-most:])
	}
	return "…" + tail
}
