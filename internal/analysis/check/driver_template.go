package check

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// eachNodeToCome is like eachNode, and also runs the check on the machines that a template launches and no node shows yet.
func eachNodeToCome(check func(s *Subject, n *allocation.Node, report Reporter)) func(*Subject, Reporter) {
	return allOf(eachNode(check), eachLaunched(check))
}

func eachLaunched(check func(s *Subject, n *allocation.Node, report Reporter)) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		for _, t := range s.Site.Scaling.Templates {
			for _, shape := range s.unseenShapes(t) {
				n := s.Launched(t, shape)
				// One that takes any machine rarely gets the oldest, and nothing asks for them.
				if n.Pool == nil && !autoscaler.NamesMachines(t) {
					continue
				}
				addImage(n, t)
				launched := report.On(n)
				if n.Pool == nil {
					launches := diag.Notef(t.Pos, "%s launches such nodes", t)
					// An error would stop the fleet over nodes that are neither there nor its own.
					launches.Assumed = t.FromDirectory || s.Fleet != nil
					launched = launched.Citing(launches)
				}
				check(s, n, launched)
			}
		}
	}
}

// unseenShapes returns one shape for each kind of GPU that the template launches, and none of its nodes has.
func (s *Subject) unseenShapes(t *site.NodeTemplate) []*site.Shape {
	type kind struct {
		product string
		vGPU    bool
	}
	kindOf := func(n *allocation.Node) kind {
		instance, _ := n.Instance()
		return kind{instance.GPU, instance.VGPU}
	}
	seen := map[kind]bool{}
	groups := map[*allocation.Node]bool{nil: true}
	for _, name := range t.Nodes {
		if n := s.Node(name); !groups[n] {
			groups[n] = true
			seen[kindOf(n)] = true
		}
	}
	return slices.DeleteFunc(t.GPUShapes(), func(shape *site.Shape) bool {
		k := kindOf(&allocation.Node{Group: &site.Group{Labels: shape.Labels}})
		repeats := seen[k]
		seen[k] = true
		return repeats
	})
}

// imageSystems are the ID and VERSION_ID of the images that an EC2NodeClass can name by an alias.
var imageSystems = map[string][2]string{"al2": {"amzn", "2"}, "al2023": {"amzn", "2023"}, "bottlerocket": {"bottlerocket", ""}}

// addImage gives a launched node what a real one would report. On a GPU instance Karpenter takes the variant with NVIDIA's driver.
func addImage(n *allocation.Node, t *site.NodeTemplate) {
	system, known := imageSystems[t.Image]
	if !known || t.Autoscaler != site.Karpenter {
		return
	}
	n.Labels[site.LabelOSID] = system[0]
	n.Labels[site.LabelOSVersion] = system[1]
	n.Driver.ByHost = site.Yes
	n.Driver.Why = diag.Notef(t.Pos, "the image of %s, %s, has a driver", t, t.Image)
}

// imageHasDriver only warns, since the operator finds the host's driver and skips its own.
func imageHasDriver(s *Subject, n *allocation.Node, report Reporter) {
	if op := s.Site.Operator; op != nil && n.Driver.ByOperator == site.Yes && n.Driver.ByHost == site.Yes {
		report.Citing(op.Driver.Enabled.Note(), n.Driver.Why).Warnf("would keep the driver of the node's image, so the operator's driver.version does nothing there")
	}
}
