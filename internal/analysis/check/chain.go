package check

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/chain"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var brokenLinkRule = Rule{
	ID: "broken-link", Severity: diag.Error,
	Why: "Feature discovery, the operator, the driver, the toolkit, the validator, the MIG manager and the advertiser each wait for those before them. " +
		"When one fails, all that follow look stuck, and their logs say nothing of the cause.",
	Fix:   "run the kubectl command of the finding, which shows the log or the events of the first link that is broken",
	check: brokenLink,
}

// A diagnosis is the first broken link of one node.
type diagnosis struct {
	*chain.Break
	node string
	// explains is set if the node does not advertise what it should, and the link is why.
	explains bool
}

func (d diagnosis) message() string {
	switch {
	case !d.Failed:
		return fmt.Sprintf("the first link that is not ready is the %s: %s", d.Link, d.What)
	case d.explains:
		return fmt.Sprintf("the first broken link is the %s: %s", d.Link, d.What)
	}
	return fmt.Sprintf("the %s fails: %s", d.Link, d.What)
}

func (d diagnosis) proven() bool { return d.Proven && d.explains && d.Gates() }

// diagnose follows the chain on one node of the group n. The result has no Break if every link holds.
func diagnose(o observation, n *allocation.Node, node *site.Node) diagnosis {
	idle := o.idle(n, node.Name)
	scope := chain.Failures
	switch {
	case changing(n):
		scope = chain.Changing
	case idle && !misconfigured(n):
		scope = chain.Everything
	}
	d := diagnosis{Break: o.stack.Follow(n, node, scope), node: node.Name}
	differs := n.Predicted && !o.unread(n, node.Name) && !sameAdvertised(n.Expected(), n.Advertised)
	d.explains = d.Break != nil && (idle || differs && d.Gates())
	return d
}

// diagnoseUnknown looks at a node that shows no GPU, which it may have all the same if the link that would show it fails.
func diagnoseUnknown(o observation, node *site.Node) diagnosis {
	d := diagnosis{node: node.Name}
	if o.Observed.Site.Operator != nil && node.Labels[site.LabelOSID] == "" {
		d.Break = o.stack.Failure(node.Name, nvidia.DiscoveryWorkerLink, nvidia.DiscoveryMasterLink)
	}
	// A plugin without a node selector also fails on every node that has no GPU.
	if d.Break == nil && o.Observed.Nodes[0].Seen == nil {
		d.Break = cmp.Or(o.stack.Failure(node.Name, nvidia.PluginLink, nvidia.DRALink), o.stack.Unstarted(node.Name, nvidia.PluginLink))
	}
	return d
}

func brokenLink(s *Subject, report Reporter) {
	if s.Observed == nil {
		return
	}
	o := observe(s)
	var messages []string
	byMessage := map[string][]diagnosis{}
	for _, node := range s.Observed.Site.Nodes {
		if !o.stack.Shown() || !atRest(node) {
			continue
		}
		var d diagnosis
		if n := s.Observed.Node(node.Name); n != nil {
			d = diagnose(o, n, node)
		} else {
			d = diagnoseUnknown(o, node)
		}
		if d.Break == nil {
			continue
		}
		message := d.message()
		if byMessage[message] == nil {
			messages = append(messages, message)
		}
		byMessage[message] = append(byMessage[message], d)
	}
	for _, message := range messages {
		reportLink(s, byMessage[message], report)
	}
}

// reportLink reports nodes with the same cause as one finding, with the command for a node that proves it.
func reportLink(s *Subject, all []diagnosis, report Reporter) {
	const mostPods = 3
	example := all[max(slices.IndexFunc(all, diagnosis.proven), 0)]
	notes := []diag.Note{example.Evidence}
	var nodes []string
	for _, d := range all {
		nodes = append(nodes, d.node)
		if len(notes) < mostPods && !slices.Contains(notes, d.Evidence) {
			notes = append(notes, d.Evidence)
		}
	}
	// Any proposed value may be the fix, which an error would block.
	severity := errorIf(example.proven() && s.Site.Unchanged)
	report.OnNodes(nodes...).Citing(notes...).Fixf("%s", example.Fix).Reportf(severity, "%s", example.message())
}
