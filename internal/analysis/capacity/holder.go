package capacity

import (
	"cmp"
	"slices"
)

// A Holder is a pod or a ResourceClaim that has devices of a node. Its JSON form is part of the command line's contract.
type Holder struct {
	// Name is the resource.
	Name      string `json:"name"`
	Count     int    `json:"count"`
	Namespace string `json:"namespace"`
	// Claim is empty for a device plugin's devices, and Pods for a claim that no pod uses.
	Claim string   `json:"claim,omitempty"`
	Pods  []string `json:"pods"`
}

// Holders lists who has the node's devices.
func (n *Node) Holders() []Holder {
	var all []Holder
	for _, s := range n.Stocks {
		for _, h := range s.Holdings {
			holder := Holder{Name: s.Names[0], Count: h.Count, Namespace: h.Namespace, Pods: []string{}}
			if h.Claim != nil {
				holder.Claim = h.Claim.Name
			}
			for _, p := range h.Pods {
				holder.Pods = append(holder.Pods, p.Name)
			}
			slices.Sort(holder.Pods)
			all = append(all, holder)
		}
	}
	slices.SortFunc(all, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace), slices.Compare(a.Pods, b.Pods), cmp.Compare(a.Claim, b.Claim))
	})
	return all
}
