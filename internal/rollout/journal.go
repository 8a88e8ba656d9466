package rollout

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A journal has the lowest version that can express it, so that an older gpufleet refuses only what it could not finish.
const (
	plainJournal = 1
	// driverJournal is the version that has Undrained, Turn and Template.
	driverJournal = 2
	// joinJournal is the version whose Cordon can be StartupTaint.
	joinJournal = 3
)

// A Journal records what the Node object cannot show during a change: its earlier state, and the work
// that remains. It names no target, so a rollout to any fleet can continue from it.
type Journal struct {
	Version int         `json:"version"`
	Cordon  CordonOwner `json:"cordon"`
	Before  Before      `json:"before"`
	// Reshaped is set once the config labels were written or the driver's turn began. From then on, enabling the earlier
	// advertiser no longer restores the node.
	Reshaped bool `json:"reshaped,omitempty"`
	// Rediscover is set until an advertiser is started on the new geometry.
	Rediscover bool `json:"rediscover,omitempty"`
	// Repartitioned is set once the MIG state label was deleted, so any state that the node shows is new.
	Repartitioned bool `json:"recut,omitempty"`
	// Manager is the MIG manager's pod that must be evicted for a new MIG run to start.
	Manager types.UID `json:"manager,omitempty"`
	// Restarted is set once RestartAdvertiser has restarted the advertiser.
	Restarted bool     `json:"restarted,omitempty"`
	Failure   *Failure `json:"failure,omitempty"`

	// Undrained is set if the node was cordoned only for a turn that evicts nothing.
	Undrained bool      `json:"undrained,omitempty"`
	Turn      turnState `json:"turn,omitempty"`
	// Template is Observed.DriverTemplate when the turn was last opened.
	Template string `json:"template,omitempty"`
}

// A turnState says how far the node's turn with the upgrade controller has come. It is "" before the turn.
type turnState string

const (
	turnOpen turnState = "open"
	turnOver turnState = "over"
)

// A CordonOwner says who cordoned a node that is being changed.
type CordonOwner string

const (
	// Ours means that gpufleet cordoned the node, and uncordons it at the end.
	Ours CordonOwner = "ours"
	// Theirs means that the node was already cordoned, and stays so.
	Theirs CordonOwner = "theirs"
	// Nobody means that the node needs no cordon: it keeps serving while its MIG config is renamed.
	Nobody CordonOwner = "none"
	// StartupTaint means that the node is joining, and the controller's. The taint keeps pods off it.
	StartupTaint CordonOwner = "startup-taint"
)

// Before is a node as it was when its change began.
type Before struct {
	Advertiser site.Advertiser   `json:"advertiser"`
	Labels     map[string]string `json:"labels"`
	// AutoscalerAnnotations are the values to restore when the node is released.
	AutoscalerAnnotations map[string]string `json:"guards"`
	Devices               site.Advertised   `json:"devices"`
}

// A Failure is why a run gave up on a node. It stays until the node is released.
type Failure struct {
	Step   Step   `json:"step"`
	Reason string `json:"reason"`
	// Retrying is set once a later run has resumed the node.
	Retrying bool `json:"retrying,omitempty"`
}

// ReadJournal returns the node's journal, or nil where it has none. A node
// whose journal cannot be read must not be written to.
func ReadJournal(n *corev1.Node) (*Journal, error) {
	text, has := n.Annotations[site.AnnotationJournal]
	if !has {
		return nil, nil
	}
	var j Journal
	err := j.decode(text)
	if err == nil && j.Version <= joinJournal {
		return &j, nil
	}
	// A newer journal may have any other fields.
	var head struct {
		Version int `json:"version"`
	}
	if json.Unmarshal([]byte(text), &head) == nil && head.Version > joinJournal {
		return nil, fmt.Errorf("annotation %s has version %d, and this gpufleet reads version %d: carry on with the newer gpufleet that wrote it",
			site.AnnotationJournal, head.Version, joinJournal)
	}
	return nil, fmt.Errorf("annotation %s is corrupt (%w): check the node, remove the annotation, and apply with --include-cordoned",
		site.AnnotationJournal, err)
}

func (j *Journal) decode(text string) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(j); err != nil {
		return err
	}
	switch _, err := decoder.Token(); {
	case !errors.Is(err, io.EOF):
		return errors.New("text follows its end")
	case j.Version < plainJournal:
		return errors.New("it has no version")
	case !slices.Contains([]turnState{"", turnOpen, turnOver}, j.Turn):
		return errors.New("it does not say how far the driver's turn has come")
	case !slices.Contains([]CordonOwner{Ours, Theirs, Nobody, StartupTaint}, j.Cordon):
		return errors.New("it does not say whose cordon this is")
	case j.Before.Labels == nil || j.Before.AutoscalerAnnotations == nil:
		return errors.New("it does not say how the node was")
	}
	return nil
}

// HasCordon reports whether the node must stay cordoned during its change. It is false for a nil Journal.
func (j *Journal) HasCordon() bool { return j != nil && (j.Cordon == Ours || j.Cordon == Theirs) }

// Joining reports whether the controller has taken the node. It is false for a nil Journal.
func (j *Journal) Joining() bool { return j != nil && j.Cordon == StartupTaint }

// NeedsDrain reports whether the node cannot be finished without a drain.
func (j *Journal) NeedsDrain() bool {
	if j.HasCordon() {
		return !j.Undrained
	}
	return j.Joining() || j != nil && j.Rediscover
}

// InTurn reports whether the node's driver upgrade is one that gpufleet has let begin. It is false for a nil Journal.
func (j *Journal) InTurn() bool { return j != nil && j.Turn == turnOpen }

func (j *Journal) writeTo(n *corev1.Node) {
	j.Version = plainJournal
	if j.Undrained || j.Turn != "" {
		j.Version = driverJournal
	}
	if j.Joining() {
		j.Version = joinJournal
	}
	text, _ := json.Marshal(j) // Strings, numbers and maps of them always encode.
	metav1.SetMetaDataAnnotation(&n.ObjectMeta, site.AnnotationJournal, string(text))
}
