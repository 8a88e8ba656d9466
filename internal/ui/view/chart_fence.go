package view

import (
	"io"

	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/fence"
)

// Fenced says what the admission policies cover, and how to apply the files policies and grants.
func Fenced(w io.Writer, style Style, f *fence.Fence, policies, grants string) error {
	p := &page{Style: style}
	actor := f.Actor.User()
	p.linef("The admission policies cover %s, %s and %s for %s.",
		diag.Count(f.Roles, "role"), diag.Count(f.Bindings, "binding"), diag.Count(f.CRDs, "CRD"), p.Paint(Bold, actor))
	p.linef("\n1. As an administrator, apply the policies:")
	p.linef("     kubectl apply --server-side -f %s", Safe(render.Quote(policies)))
	p.linef("   They are in force once %s-actor denies this:", f.Name)
	p.linef("     kubectl create clusterrole probe --verb get --resource pods --dry-run=server --as %s --as-group system:masters", actor)
	if len(f.Namespaces) == 0 {
		p.linef("2. Then apply the grants:")
	} else {
		p.linef("2. Then apply the grants, which need these namespaces: %s", diag.List(f.Namespaces))
	}
	p.linef("     kubectl apply --server-side -f %s", Safe(render.Quote(grants)))
	p.linef("3. Remove the actor's other rights. The policies protect the cluster only if this prints no:")
	p.linef("     kubectl auth can-i delete validatingadmissionpolicybindings/%s-actor -A --as %s", f.Name, actor)
	return p.flush(w)
}
