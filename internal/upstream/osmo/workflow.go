package osmo

import (
	"cmp"
	"fmt"
	"strconv"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Workflow is the part of an OSMO workflow that the rules read.
type Workflow struct {
	Name string
	// Pool is the pool that the workflow names, or "".
	Pool string
	Pos  diag.Pos
	// LowPriority is chosen at submission, and lets a group exceed the pool's GPU guarantee.
	LowPriority bool
	Tasks       []Task
}

// A Task is one container of a workflow.
type Task struct {
	// Group is the task's own name where the workflow has no groups.
	Name, Group string
	Resources
	CacheSize               string
	Privileged, HostNetwork bool
	Mounts                  []string
}

// Resources are what a task asks for. What it leaves out is zero.
type Resources struct {
	CPU, GPU int
	// Memory and Storage have a unit.
	Memory, Storage string
	Platform        string
	NodesExcluded   []string
	TopologyKeys    []string
}

// key is the same for tasks that get the same verdict.
func (t Task) key() string {
	t.Name = ""
	t.Group = ""
	return fmt.Sprintf("%#v", t)
}

type workflowSpec struct {
	values.Source
	Name      string                   `json:"name"`
	Pool      string                   `json:"pool"`
	Resources map[string]*values.Value `json:"resources"`
	Tasks     []taskSpec               `json:"tasks"`
	Groups    []groupSpec              `json:"groups"`
}

type groupSpec struct {
	Name  string     `json:"name"`
	Tasks []taskSpec `json:"tasks"`
}

type taskSpec struct {
	values.Source
	Name        string   `json:"name"`
	Resource    string   `json:"resource"`
	CacheSize   string   `json:"cacheSize"`
	Privileged  bool     `json:"privileged"`
	HostNetwork bool     `json:"hostNetwork"`
	Mounts      []string `json:"volumeMounts"`
}

func decodeWorkflow(doc *values.Value) (*Workflow, error) {
	if v := doc.Get("version"); v != nil && v.Text() != "2" && v.Text() != "2.0" {
		return nil, diag.Errorf(v.Pos(), "the workflow is of version %s, and gpufleet reads version 2", v)
	}
	var spec workflowSpec
	for _, p := range values.Decode(doc.Get("workflow"), "workflow", &spec) {
		// A workflow has many keys that do not matter here, so unknown keys are not reported.
		if p.Key == "" {
			return nil, diag.Errorf(p.Pos, "%s", p.Message)
		}
	}
	w := &Workflow{Name: spec.Name, Pool: spec.Pool, Pos: doc.Field("workflow").Pos}
	if spec.Name == "" || (len(spec.Tasks) == 0) == (len(spec.Groups) == 0) {
		return nil, diag.Errorf(w.Pos, "a workflow needs a name, and either tasks or groups")
	}
	named := map[string]Resources{}
	if spec.Resources == nil {
		named[defaultName] = Resources{}
	}
	for _, f := range spec.Tree().Get("resources").Fields() {
		var err error
		named[f.Key], err = decodeResources(f)
		if err != nil {
			return nil, err
		}
	}
	for _, group := range append(spec.Groups, groupSpec{Tasks: spec.Tasks}) {
		for _, t := range group.Tasks {
			task, err := t.resolve(cmp.Or(group.Name, t.Name), named)
			if err != nil {
				return nil, err
			}
			w.Tasks = append(w.Tasks, task)
		}
	}
	return w, nil
}

func (t taskSpec) resolve(group string, named map[string]Resources) (Task, error) {
	name := cmp.Or(t.Resource, defaultName)
	resources, defined := named[name]
	if !defined {
		return Task{}, diag.Errorf(t.Pos("resource"), "task %s uses the resources %q, which the workflow does not define", t.Name, name)
	}
	task := Task{
		Name: t.Name, Group: group, Resources: resources,
		CacheSize: t.CacheSize, Privileged: t.Privileged, HostNetwork: t.HostNetwork, Mounts: t.Mounts,
	}
	var err error
	if _, relative := percentage(t.CacheSize); !relative {
		task.CacheSize, err = sizeOf(t.Tree().Field("cacheSize"))
	}
	return task, err
}

func decodeResources(f values.Field) (Resources, error) {
	var spec struct {
		CPU      *values.Value   `json:"cpu"`
		GPU      *values.Value   `json:"gpu"`
		Memory   string          `json:"memory"`
		Storage  string          `json:"storage"`
		Platform string          `json:"platform"`
		Excluded []string        `json:"nodesExcluded"`
		Topology []*values.Value `json:"topology"`
	}
	if problems := values.Decode(f.Value, "resources."+f.Key, &spec); len(problems) > 0 {
		p := problems[0]
		return Resources{}, Problem{Pos: p.Pos, Message: p.Message, Fix: suggest(p.Key, p.Valid)}.err()
	}
	r := Resources{Platform: spec.Platform, NodesExcluded: spec.Excluded}
	for _, t := range spec.Topology {
		r.TopologyKeys = append(r.TopologyKeys, t.Get("key").Text())
	}
	var errs [4]error
	r.CPU, errs[0] = countOf(f.Value.Field("cpu"))
	r.GPU, errs[1] = countOf(f.Value.Field("gpu"))
	r.Memory, errs[2] = sizeOf(f.Value.Field("memory"))
	r.Storage, errs[3] = sizeOf(f.Value.Field("storage"))
	return r, cmp.Or(errs[:]...)
}

// countOf reads a whole number, which can be in quotes.
func countOf(f values.Field) (int, error) {
	n, err := strconv.ParseFloat(f.Value.Text(), 64)
	if f.Value.IsSet() && (err != nil || n < 0 || n != float64(int32(n))) {
		return 0, diag.Errorf(f.Pos, "%s must be a whole number that is not negative, and is %s", f.Key, f.Value)
	}
	return int(n), nil
}

// sizeOf reads a size. One without a unit is in bytes, and is rewritten in KiB.
func sizeOf(f values.Field) (string, error) {
	q, isQuantity := parseQuantity(f.Value.Text())
	_, known := units[q.unit]
	switch {
	case !f.Value.IsSet():
		return "", nil
	case isQuantity && q.unit == "":
		return kibibytes(q.number), nil
	case !known:
		return "", diag.Errorf(f.Pos, "%s must be a size in one of %s, and is %s", f.Key, unitNames, f.Value)
	}
	return f.Value.Text(), nil
}
