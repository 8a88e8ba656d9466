package audit

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/chart"
	"gpufleet.dev/gpufleet/internal/trust/fence"
)

const (
	restoreFix = "let an administrator apply 1-policies.yaml and then 2-grants.yaml of chart fence again"
	unbindFix  = "take that account out of it, or fence an account that has no other rights"
)

// A Fence is the reviewed files of one fence.
type Fence struct {
	Name    string
	objects set
	digests map[string]string
}

// ReadFence reads the directory that chart fence wrote.
func ReadFence(dir string) (*Fence, error) {
	f := &Fence{digests: map[string]string{}}
	var documents []*values.Value
	for _, name := range []string{"1-policies.yaml", "2-grants.yaml"} {
		path := filepath.Join(dir, name)
		data, err := input.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%w; give the directory that chart fence --out wrote", err)
		}
		found, err := fence.Parse(path, bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, diag.Errorf(diag.Pos{File: path}, "it has no object; run chart fence again")
		}
		for _, doc := range found {
			label := doc.Get("metadata", "labels", fence.Label).Text()
			f.Name = cmp.Or(f.Name, label)
			if label == "" || label != f.Name {
				return nil, diag.Errorf(doc.Pos(), "this is not an object of the fence: chart fence gives each the same label %s", fence.Label)
			}
		}
		documents = append(documents, found...)
		f.digests[name] = chart.Digest(data)
	}
	var err error
	f.objects, err = setOf(documents, allKinds, "")
	return f, err
}

func (p *Part) fences(declared *fleet.Cluster, reviewed []*Fence) {
	names := map[string]*Fence{}
	if declared != nil && declared.Spec.Fence != nil {
		names[declared.FenceName()] = nil
	}
	for _, o := range p.cluster.objects {
		if name := o.Metadata.Labels[fence.Label]; name != "" {
			names[name] = nil
		}
	}
	for _, f := range reviewed {
		names[f.Name] = f
	}
	p.Expected = len(names) > 0
	if why := p.cluster.unread(allKinds); why != "" {
		p.skip("the fence's policies and grants", why, mayListFix)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		grants := slices.DeleteFunc(p.cluster.objects.bindings(), func(b *object) bool {
			return b.Metadata.Labels[fence.Label] != name && b.Metadata.Name != name
		})
		if f := names[name]; f != nil {
			p.reviewedFence(f, grants)
		} else {
			p.unreviewedFence(name, grants)
		}
		p.bypasses(name, grants)
	}
}

func (p *Part) reviewedFence(f *Fence, grants []*object) {
	of := "the fence " + f.Name
	p.objects(f.objects, ruleFence, of, restoreFix)
	for _, b := range grants {
		if f.objects[b.key()] == nil && !slices.Contains(p.Differing, b.key().String()) {
			p.differsf(ruleFence, b.key(), "delete it and its role", "is not in %s, and may be left from an earlier one", of)
		}
	}
	p.Compared = append(p.Compared, fmt.Sprintf("the policies and grants of %s (%s)", of, diag.Count(len(f.objects), "object")))
	for file, digest := range f.digests {
		p.Digests[f.Name+"/"+file] = digest
	}
}

// unreviewedFence checks what holds for every fence: while it has grants, each of its policies is in force.
func (p *Part) unreviewedFence(name string, grants []*object) {
	p.skip("the expressions and rules of the fence "+name, "its files were not given", "give --fence, with the directory that chart fence wrote")
	if len(grants) == 0 {
		return
	}
	const danger = "; without it the fence's grants amount to cluster-admin"
	for _, policyName := range fence.PolicyNames(name) {
		k := key{kind: KindPolicy, name: policyName}
		if policy := p.cluster.objects[k]; policy == nil {
			p.differsf(ruleFence, k, restoreFix, "is missing%s", danger)
		} else if failurePolicy(policy.Spec.ValidatingAdmissionPolicySpec) != admissionv1.Fail {
			p.differsf(ruleFence, k, restoreFix, "ignores its failures%s", danger)
		}
		binding := &object{Kind: KindPolicyBinding}
		binding.Metadata.Name = policyName
		binding.Spec.PolicyName = policyName
		binding.Spec.ValidationActions = []admissionv1.ValidationAction{admissionv1.Deny}
		for _, difference := range p.cluster.differences(binding) {
			p.differsf(ruleFence, binding.key(), restoreFix, "%s%s", difference, danger)
		}
	}
	p.Compared = append(p.Compared, "that the policies of the fence "+name+" are bound and deny")
}

// bypasses reports the fenced accounts that may change the fence's policies or act as others, which no policy can prevent.
func (p *Part) bypasses(name string, grants []*object) {
	changes := policyWrites
	changes.Verbs = []string{"update", "patch", "delete"}
	changes.ResourceNames = fence.PolicyNames(name)
	var seen []account
	for _, b := range grants {
		for _, who := range b.accounts() {
			if slices.Contains(seen, who) {
				continue
			}
			seen = append(seen, who)
			for _, g := range p.cluster.grantsOf(who, []rbacv1.PolicyRule{changes}) {
				p.differsf(ruleFence, g.binding.key(), unbindFix, "lets %s %s, and so remove the fence %s", who, g.rights, name)
			}
			p.otherIdentities(name, who)
		}
	}
}

// otherIdentities reports the bindings, apart from the grants of fences, with which an account can write under another name.
func (p *Part) otherIdentities(name string, who account) {
	for _, b := range p.cluster.objects.bindings() {
		if !b.appliesTo(who) || b.Metadata.Labels[fence.Label] != "" || slices.Contains(p.Differing, b.key().String()) {
			continue
		}
		// The roles admin and edit can impersonate only within their namespace, whose accounts may have no rights.
		namespace := b.Metadata.Namespace
		if namespace != "" && namespace != metav1.NamespaceSystem {
			continue
		}
		if power := fence.ActsAsOthers(p.cluster.objects.rulesOf(b), namespace); power != "" {
			p.differsf(ruleFence, b.key(), unbindFix, "gives %s %s, %s, and so get around the fence %s", who, b.role(), power, name)
		}
	}
}
