package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/input"
)

const savedKind = "Plan"

// A plan has the lowest format that can express it, so that an older gpufleet refuses only what it could not carry out.
const (
	plainFormat = 1
	// driverFormat is the format that has holds and turns.
	driverFormat = 2
)

// A Saved is a plan read from a file. It contains the targets, the state that they were
// planned from, and what the preflights need instead of the fleet.
type Saved struct{ file savedFile }

type savedFile struct {
	Kind    string `json:"kind"`
	Format  int    `json:"format"`
	Cluster string `json:"cluster"`
	// ClusterUID is the UID of the namespace kube-system.
	ClusterUID string `json:"clusterUID"`
	// RenamedFrom is the name that the cluster had recorded at planning time, if that differed from Cluster.
	RenamedFrom string `json:"renamedFrom,omitempty"`
	// UntiedFile is the path of the cluster's file in the fleet, as the user gave it, if that file lacked the UID.
	UntiedFile string        `json:"untiedFile,omitempty"`
	Evict      string        `json:"evict"`
	Nodes      []savedNode   `json:"nodes"`
	Outcomes   []*outcome    `json:"outcomes"`
	Classes    []wantedClass `json:"classes"`
}

type savedNode struct {
	rollout.Target
	// Outcome is an index into Outcomes.
	Outcome int `json:"outcome"`
	// FromPool, FromTaints and UnderWay, with Target.From, are the node's state at planning time.
	FromPool   string         `json:"fromPool"`
	FromTaints []corev1.Taint `json:"fromTaints"`
	UnderWay   bool           `json:"underWay"`
	savedDriver
}

// Save returns the plan as a file that ReadSaved reads. untiedFile, if not empty, is the fleet
// file into which apply should write the cluster's UID.
func (p *Plan) Save(untiedFile string) ([]byte, error) {
	switch {
	case p.Findings.HasErrors():
		return nil, errors.New("a plan whose proposal has errors cannot be saved")
	case p.clusterUID == "":
		return nil, errors.New("a saved plan names its cluster by the UID of the Namespace kube-system, and the input lacks that: use a snapshot, or add it to the dump")
	}
	f := savedFile{
		Kind: savedKind, Format: plainFormat, Cluster: p.Cluster, ClusterUID: p.clusterUID, Evict: p.evict.String(),
		Nodes: []savedNode{}, Outcomes: []*outcome{}, Classes: append([]wantedClass{}, p.classes...),
		UntiedFile: filepath.ToSlash(untiedFile),
	}
	if p.adoptedAs != p.Cluster {
		f.RenamedFrom = p.adoptedAs
	}
	index := map[*outcome]int{}
	for _, n := range p.Nodes {
		if n.Target.UID == "" {
			return nil, fmt.Errorf("a saved plan names each node by its UID, and node %s has none in the input", n.Name)
		}
		if _, has := index[n.outcome]; !has {
			index[n.outcome] = len(f.Outcomes)
			f.Outcomes = append(f.Outcomes, n.outcome)
		}
		f.Nodes = append(f.Nodes, savedNode{n.Target, index[n.outcome], n.Before.Labels[site.LabelPool], n.Before.Taints, n.UnderWay, savedDriverOf(n)})
		if n.Target.Hold != rollout.HoldAsIs {
			f.Format = driverFormat
		}
	}
	data, err := json.MarshalIndent(f, "", "  ")
	return append(data, '\n'), err
}

// ReadSaved reads what Save wrote.
func ReadSaved(data []byte) (*Saved, error) {
	var head struct {
		Kind   string `json:"kind"`
		Format int    `json:"format"`
	}
	err := json.Unmarshal(data, &head)
	switch {
	case err != nil:
		return nil, fmt.Errorf("not a saved plan: %w", input.ExplainJSON(data, err))
	case head.Kind != savedKind || head.Format < 1:
		return nil, errors.New("not a saved plan: plan --out writes one, and plan -o json does not")
	case head.Format > driverFormat:
		return nil, fmt.Errorf("the plan has format %d, and this gpufleet reads format %d: apply it with the newer gpufleet that wrote it", head.Format, driverFormat)
	}
	var s Saved
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&s.file)
	if err == nil {
		err = s.file.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("the saved plan is damaged: %w", err)
	}
	return &s, nil
}

func (f savedFile) validate() error {
	if f.ClusterUID == "" {
		return errors.New("it names no cluster")
	}
	if f.UntiedFile != "" && !f.namesClusterFile() {
		return fmt.Errorf("untiedFile %q is not the file of cluster %s in a fleet", f.UntiedFile, f.Cluster)
	}
	if err := new(rollout.EvictMode).Set(f.Evict); err != nil {
		return fmt.Errorf("evict: %w", err)
	}
	if slices.ContainsFunc(f.Outcomes, func(o *outcome) bool { return o == nil || o.GPUs < 0 || o.GPUs > site.MaxGPUs }) {
		return errors.New("an outcome has no valid number of GPUs")
	}
	listed := map[string]bool{}
	for _, n := range f.Nodes {
		if err := n.validate(len(f.Outcomes)); err != nil {
			return fmt.Errorf("node %q %w", n.Node, err)
		}
		if listed[n.Node] {
			return fmt.Errorf("node %q is listed twice", n.Node)
		}
		listed[n.Node] = true
	}
	return nil
}

// namesClusterFile reports whether UntiedFile is the cluster's file in a fleet. A plan must not make apply write to any other file.
func (f savedFile) namesClusterFile() bool {
	dir, name := path.Split("/" + f.UntiedFile)
	inFleet := strings.HasSuffix(dir, "/fleet/") || strings.HasSuffix(dir, "/fleet/hubs/")
	return inFleet && (name == f.Cluster+".yaml" || name == f.Cluster+".yml")
}

func (n savedNode) validate(outcomes int) error {
	switch {
	case n.Node == "" || n.UID == "":
		return errors.New("lacks its name or UID")
	case n.Labels == nil || n.From == nil || n.Taints == nil:
		return errors.New("lacks its labels or taints")
	case n.Outcome < 0 || n.Outcome >= outcomes:
		return errors.New("has no outcome")
	case !slices.Contains([]site.Advertiser{site.DevicePlugin, site.DRA, site.External, site.NoAdvertiser}, n.Advertiser):
		return fmt.Errorf("has the unknown advertiser %q", n.Advertiser)
	}
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		if !slices.Contains(site.OwnedLabels(), key) {
			return fmt.Errorf("has the label %q, which is not gpufleet's to write", key)
		}
	}
	return n.validateDriver()
}

// UntiedFile returns the path that was passed to Save.
func (s *Saved) UntiedFile() string { return filepath.FromSlash(s.file.UntiedFile) }

// Evict returns the eviction mode that the plan was made with. Plan rejects a mode that evicts more.
func (s *Saved) Evict() rollout.EvictMode {
	var mode rollout.EvictMode
	_ = mode.Set(s.file.Evict) // ReadSaved has checked it.
	return mode
}
