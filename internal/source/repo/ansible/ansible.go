// Package ansible reads the playbooks that install NVIDIA's charts: by the Helm module, by a helm command, or by an object such as a HelmChart.
//
// A playbook is followed for each kind of host in each inventory. A variable, a fact or a condition is evaluated only once a task that matters needs it.
package ansible

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/jinja"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Reader reads each playbook that no other imports, and each role that no playbook uses.
var Reader = repo.Reader{Tool: "Ansible", Roots: roots, Read: read}

// The limits of one task, and of one playbook for one host. The files that are not related have the latter for themselves, and are skipped beyond it.
const (
	maxTaskSteps = 100_000
	maxRootSteps = 500_000
)

// A run follows one root with one inventory.
type run struct {
	*repo.Deployment
	*jinja.Session
	total, unrelated *partial.Budget
	inventory        *inventory
	// mergesMaps is set if ansible.cfg has a map merged over a weaker one, and not replace it.
	mergesMaps bool

	script   repo.Script
	refusals []diag.Note
	// unread and unused are by the position of their task, which several hosts may reach.
	unread, unused map[diag.Pos]site.Sighting
	// listed is set once a host of the inventory deploys something.
	listed bool
}

func read(d *repo.Deployment) {
	session := &jinja.Session{}
	var runs []*run
	for _, inv := range inventoriesOf(d.Repo, d.Root) {
		r := &run{Deployment: d, Session: session, inventory: inv, unread: map[diag.Pos]site.Sighting{}, unused: map[diag.Pos]site.Sighting{}}
		r.mergesMaps = mergesMaps(d.Repo, d.Root)
		r.Take(inv.files...)
		if !r.followHosts() {
			return
		}
		runs = append(runs, r)
	}
	if slices.ContainsFunc(runs, func(r *run) bool { return r.listed }) {
		runs = slices.DeleteFunc(runs, func(r *run) bool { return !r.listed })
	}
	var distinct []*run
	for _, r := range runs {
		if !slices.ContainsFunc(distinct, func(other *run) bool { return other.script.Repeats(&r.script) }) {
			distinct = append(distinct, r)
		}
	}
	for _, r := range distinct {
		name := filepath.ToSlash(d.Root)
		if role := roleOf(d.Repo, d.Root); role != "" && role != "." {
			name = filepath.ToSlash(role)
		}
		switch {
		case len(distinct) > 1:
			r.record(d.To(fmt.Sprintf("%s (%s)", name, filepath.ToSlash(r.inventory.path))))
		case len(r.script.Steps) > 0 || slices.ContainsFunc(r.script.Objects, func(v *values.Value) bool { return repo.ChartOf(v) != "" }):
			r.record(d.To(name))
		default:
			r.record(d)
		}
	}
}

func (r *run) record(d *repo.Deployment) {
	r.runByContext(d)
	for _, note := range slices.Compact(r.refusals) {
		d.Refuse(note.Pos, "%s", note.Message)
	}
	for _, pos := range slices.SortedFunc(maps.Keys(r.unread), diag.Pos.Compare) {
		d.Unread(r.unread[pos].Chart, pos, "%s", r.unread[pos].Message)
	}
	for _, pos := range slices.SortedFunc(maps.Keys(r.unused), diag.Pos.Compare) {
		s := r.unused[pos]
		if !slices.ContainsFunc(r.script.Steps, func(step repo.Step) bool { return step.Release.Chart == s.Chart }) {
			d.Unused(s.Chart, pos, "%s", s.Message)
		}
	}
}

// runByContext records the script. Where its releases name several contexts, each is a cluster.
func (r *run) runByContext(d *repo.Deployment) {
	var contexts []string
	for _, step := range r.script.Steps {
		if context := step.Release.Home; context != "" && !slices.Contains(contexts, context) {
			contexts = append(contexts, context)
		}
	}
	if len(contexts) < 2 {
		d.Run(&r.script)
		return
	}
	for _, context := range contexts {
		steps := slices.DeleteFunc(slices.Clone(r.script.Steps), func(step repo.Step) bool { return !mayShareCluster(step.Release.Home, context) })
		d.To(fmt.Sprintf("%s (%s)", d.Cluster, context)).Run(&repo.Script{Steps: steps, Objects: r.script.Objects})
	}
}

// followHosts leaves out a host that differs from an earlier one only in variables that nothing reads. It reports whether all were within the limit.
func (r *run) followHosts() bool {
	followed := map[string]*player{}
	for _, h := range append(slices.Clip(r.inventory.hosts), &host{name: "localhost", implicit: true}, &host{}) {
		p := &player{run: r, host: h, asked: map[string]bool{}, singledOut: map[string]bool{}, repositories: map[string]*values.Value{}}
		kind := fmt.Sprint(h.groups, h.implicit)
		if like := followed[kind]; like != nil && like.standsFor(h) {
			continue
		}
		r.total = &partial.Budget{Steps: maxRootSteps}
		r.unrelated = &partial.Budget{Steps: maxRootSteps}
		p.follow()
		if r.total.Spend(0) != nil {
			return false
		}
		followed[kind] = p
		for _, step := range p.own.Steps {
			if slices.ContainsFunc(r.script.Steps, func(other repo.Step) bool { return other.Label == step.Label }) {
				step.Label += " " + cmp.Or(h.name, step.Release.Install.Release)
			}
			r.script.Steps = append(r.script.Steps, step)
		}
		for _, object := range p.own.Objects {
			r.script.Apply(object, partial.Unknown(object.Pos(), "inventory_hostname"))
		}
		r.listed = r.listed || h.name != "" && len(p.own.Steps)+len(p.own.Objects) > 0
	}
	return true
}

// standsFor reports whether another host of the same groups would deploy nothing more.
func (p *player) standsFor(h *host) bool {
	awaitsItsHost := p.asked["inventory_hostname"] && len(p.script.Steps) == 0 && len(p.unused) > 0
	return !awaitsItsHost && !p.readsOwn(h) && !p.readsOwn(p.host)
}

// meter evaluates a part of a task within its own budget. It reports whether the tasks of its file may go on.
func (r *run) meter(pos diag.Pos, evaluate func()) bool {
	r.Budget = &partial.Budget{Steps: maxTaskSteps}
	r.Err = nil
	total := r.total
	if bearingOf(r.Repo, pos.File) != related {
		total = r.unrelated
	}
	err := total.Spend(1)
	if err == nil {
		evaluate()
		err = total.Spend(r.Budget.Spent())
	}
	if err != nil && total == r.total {
		r.Fail(&diag.InputError{Pos: pos, Err: err})
	}
	return err == nil
}
