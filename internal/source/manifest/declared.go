package manifest

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// poolRecord is one pool of a rendered Pools document.
type poolRecord struct {
	values.Source
	Name         string            `json:"name"`
	Nodes        []string          `json:"nodes"`
	Selector     map[string]string `json:"selector"`
	Model        string            `json:"model"`
	Product      string            `json:"product"`
	OwnModel     *modelRecord      `json:"ownModel"`
	GPUs         site.GPUCounts    `json:"gpus"`
	Advertiser   site.Advertiser   `json:"advertiser"`
	Platform     site.PlatformGPUs `json:"platform"`
	Rollout      site.Rollout      `json:"rollout"`
	Labels       map[string]string `json:"labels"`
	Taints       *values.Value     `json:"taints"`
	StartupTaint bool              `json:"startupTaint"`
}

// modelRecord describes a model that is the fleet's own.
type modelRecord struct {
	Product           string `json:"product"`
	MemoryGB          int    `json:"memoryGB"`
	ComputeCapability string `json:"computeCapability"`
}

// classRecord is one class of a rendered Offering document. The class's other keys are only for people to read.
type classRecord struct {
	values.Source
	Name     string               `json:"name"`
	Resource string               `json:"resource"`
	MIG      string               `json:"mig"`
	Sharing  site.SharingStrategy `json:"sharing"`
	Pools    []string             `json:"pools"`
}

func (in *Input) declared() *site.Fleet {
	if in.fleet == nil {
		in.fleet = &site.Fleet{}
	}
	return in.fleet
}

// addDeclaration reads back a document that gpufleet rendered.
func (in *Input) addDeclaration(doc *values.Value) error {
	kind := doc.Get("kind").Text()
	version := doc.Get("apiVersion").Text()
	if kind != site.KindPools && kind != site.KindOffering {
		return nil
	}
	if version != site.APIVersion {
		return diag.Errorf(doc.Locate("apiVersion"), "%s of %s was written by a newer gpufleet; this one reads %s", kind, version, site.APIVersion)
	}
	var records struct {
		Pools   []poolRecord  `json:"pools"`
		Classes []classRecord `json:"classes"`
	}
	for _, problem := range values.Decode(doc, "", &records) {
		// A later release may add keys without changing the version.
		if problem.Key == "" {
			return diag.Errorf(problem.Pos, "%s", problem.Message)
		}
	}
	fleet := in.declared()
	fleet.Cluster = doc.Get("cluster").Text()
	if scope := doc.Get("fence"); scope.IsSet() {
		if err := scope.Into(&fleet.Fence); err != nil {
			return err
		}
	}
	for _, f := range doc.Get("charts").Fields() {
		if fleet.Versions == nil {
			fleet.Versions = map[site.Chart]site.Fact[string]{}
		}
		fleet.Versions[site.Chart(f.Key)] = site.Given(f.Value.Text(), "charts."+f.Key, f.Value.Pos())
	}
	var pools []*site.Pool
	var classes []site.Class
	for _, record := range records.Pools {
		pool, err := record.pool()
		if err != nil {
			return &diag.InputError{Pos: record.Pos(), Err: fmt.Errorf("pool %s: %w", record.Name, err)}
		}
		pools = append(pools, pool)
	}
	for _, c := range records.Classes {
		class := site.Class{Name: c.Name, Pos: c.Pos(), Resource: c.Resource, Profile: c.MIG, Sharing: c.Sharing, Pools: c.Pools}
		classes = append(classes, class)
	}
	declare(fleet, pools, classes)
	return nil
}

// declare adds the pools and classes of one render. They replace those of another, which describes the same cluster.
func declare(fleet *site.Fleet, pools []*site.Pool, classes []site.Class) {
	if len(pools) > 0 {
		fleet.Pools = slices.Clone(pools)
	}
	if len(classes) > 0 {
		fleet.Classes = slices.Clone(classes)
	}
}

func (r poolRecord) pool() (*site.Pool, error) {
	p := &site.Pool{
		Name: r.Name, Pos: r.Pos(), Nodes: r.Nodes, Selector: r.Selector, Model: gpu.ByID(r.Model), GPUs: r.GPUs,
		Advertiser: r.Advertiser, Platform: r.Platform, Rollout: r.Rollout, Labels: r.Labels, StartupTaint: r.StartupTaint,
	}
	if own := r.OwnModel; own != nil {
		p.Model = gpu.Whole(r.Model, own.MemoryGB, own.ComputeCapability, gpu.Product{Name: own.Product})
	}
	if err := r.Taints.Into(&p.Taints); err != nil {
		return nil, err
	}
	switch {
	case p.Model == nil:
		return nil, fmt.Errorf("unknown model %q", r.Model)
	case !p.GPUs.Valid():
		return nil, fmt.Errorf("gpus must be from 1 to %d", site.MaxGPUs)
	case p.Platform.Replicas < 0 || p.Platform.Replicas > site.MaxReplicas:
		return nil, fmt.Errorf("platform.replicas must be from 2 to %d", site.MaxReplicas)
	case !slices.Contains([]site.Advertiser{site.DevicePlugin, site.DRA, site.External}, p.Advertiser):
		return nil, fmt.Errorf("unknown advertiser %q", p.Advertiser)
	}
	p.Product = p.Model.Products[0]
	if model, known := gpu.ByProduct(r.Product); model != nil {
		p.Product = known
	} else if r.Product != "" {
		p.Product = gpu.Product{Name: r.Product}
	}
	return p, nil
}
