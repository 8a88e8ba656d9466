package view

import (
	"io"

	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/fence"
)

// Fenced says what the admission policies cover, and how to apply the files policies and grants.
func Fenced(w io.Writer, style Style, f *fence.Fence, policies, grants string, notes []string) error {
	p := &page{Style: style}
	var actors []string
	for _, actor := range f.Actors {
		actors = append(actors, actor.User())
	}
	p.linef("The admission policies cover %s, %s and %s for %s.",
		diag.Count(f.Roles, "role"), diag.Count(f.Bindings, "binding"), diag.Count(f.CRDs, "CRD"), p.Paint(Bold, diag.List(actors)))
	p.linef("\nIf this replaces a fence for other accounts or namespaces, first delete its grants:")
	p.linef("     kubectl delete clusterrolebindings,rolebindings -A -l %s=%s", fence.Label, f.Name)
	p.linef("\n1. As an administrator, apply the policies:")
	p.linef("     kubectl apply --server-side -f %s", Safe(render.Quote(policies)))
	p.linef("   They are in force once %s-actor denies this:", f.Name)
	p.linef("     kubectl create clusterrole probe --verb get --resource pods --dry-run=server --as %s --as-group system:masters", actors[0])
	if len(f.Namespaces) == 0 {
		p.linef("2. Then apply the grants:")
	} else {
		p.linef("2. Then apply the grants, which need these namespaces: %s", diag.List(f.Namespaces))
	}
	p.linef("     kubectl apply --server-side -f %s", Safe(render.Quote(grants)))
	p.linef("3. Remove the actor's other rights. The policies protect the cluster only if this prints no:")
	for _, actor := range actors {
		p.linef("     kubectl auth can-i delete validatingadmissionpolicybindings/%s-actor -A --as %s", f.Name, actor)
	}
	for _, note := range notes {
		p.linef("\n%s", note)
	}
	return p.flush(w)
}
