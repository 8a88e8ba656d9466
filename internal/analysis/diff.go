package analysis

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// siteOf returns the Site of a render alone.
func siteOf(out *fleet.Output) (*site.Site, error) {
	in, err := out.Input()
	if err != nil {
		return nil, err
	}
	_, s := in.Sites(out.Cluster)
	for _, r := range s.Releases {
		r.Repository = site.Given(out.Release(r.Chart).Repository, "repository", diag.Pos{})
	}
	return s, nil
}

// withoutChart gives a render's Site the operator's settings as the target acm writes them, in a ClusterPolicy of its own.
func withoutChart(s *site.Site, out *fleet.Output) {
	r := out.Release(site.OperatorChart)
	if r == nil || s.Operator == nil || s.Operator.Release == nil {
		return
	}
	// render reports values that make no ClusterPolicy.
	if spec, _, err := nvidia.Spec(r.Intended, r.Version.Value); err == nil {
		s.Operator.Release.Values = values.Merge(r.Intended, nvidia.PolicyAsValues(spec, r.Version.Value))
	}
}

// diff compares what is installed with Widened, and kept, which is the most that a render may keep, with the end state.
func (r *Result) diff(installed change.Side, kept *fleet.Output) (change.Diff, error) {
	var sites []*site.Site
	for _, out := range []*fleet.Output{r.Widened, kept, r.Output} {
		s, err := siteOf(out)
		if err != nil {
			return change.Diff{}, err
		}
		if op := installed.Operator; op != nil && op.Controller == site.ACM {
			withoutChart(s, out)
		}
		sites = append(sites, s)
	}
	widened := sites[0]
	lenient := sites[1]
	end := sites[2]
	diff := change.Compare(installed, widened)
	diff.Pruned = change.Compare(change.Side{Site: lenient}, end).Differences
	if len(diff.Pruned) > 0 {
		drivers := change.Restarted(allocation.Predict(lenient), allocation.Predict(end)).Drivers
		diff.PruneOutdatesDriver = slices.ContainsFunc(drivers, func(d *change.DriverRestart) bool { return d.Effect.Outdates() && d.Automatic })
	}
	r.compareController(&diff, installed)
	if kept == r.Widened {
		return diff, nil
	}
	remaining := change.Compare(installed, lenient).Differences
	diff.Differences = slices.DeleteFunc(diff.Differences, func(d change.Difference) bool {
		if d.Kind == change.KindController {
			return false
		}
		// A strategy that no node needs is more likely an edit by hand than a leftover, and the cluster cannot show which.
		return d.Key != "mig.strategy" && !slices.ContainsFunc(remaining, func(other change.Difference) bool { return other.Subject() == d.Subject() })
	})
	return diff, nil
}

// compareController adds a controller that is missing, left over or out of date. It has its own copy
// of the fleet, so a change that no chart sees, such as of a pool's selector, needs an install too.
func (r *Result) compareController(diff *change.Diff, installed change.Side) {
	d := change.Difference{Kind: change.KindController, Name: fleet.ControllerName, After: r.Fleet.ControllerRevision(), Pos: r.Fleet.Spec.Pos("controller")}
	switch revisions := fleet.InstalledControllers(installed.Site); {
	case installed.Fleet != nil:
		d.Before = r.Earlier.ControllerRevision()
	case len(revisions) > 0 || installed.HasAll("Deployment"):
		d.Before = strings.Join(slices.Sorted(maps.Values(revisions)), ", ")
	case d.After != "":
		diff.Gaps = append(diff.Gaps, change.Gap{Message: "the controller and its fleet, since the Deployments were not read"})
		return
	}
	if d.Before != d.After {
		diff.Differences = append(diff.Differences, d)
	}
}

// diffWithCluster compares the fleet with the observed cluster. A render into the folder of an earlier
// one keeps that one's settings until --narrow, so on an adopted cluster such settings are no difference.
func (r *Result) diffWithCluster() (change.Diff, error) {
	kept := r.Widened
	if r.adopted() {
		keep := r.keep()
		keep.AddUnseen(r.Observed)
		formerly, _ := earlierLabels(r.Observed.Site) // The plan reports an unreadable journal.
		keep.AddInUse(r.Fleet, r.Observed, formerly)
		kept = r.Fleet.Compile(keep)
	}
	diff, err := r.diff(change.Side{Site: r.Observed.Site, Declared: r.Documents.DeclaredReleases()}, kept)
	if seen := r.Observed.Site.Cluster; r.Fleet.UID != "" && seen.UID == "" {
		diff.Gaps = append(diff.Gaps, change.Gap{Whole: seen.Live, Message: "the cluster's UID, since the Namespace kube-system was not read: this may be another cluster"})
	}
	for _, release := range r.Output.Releases {
		if release.Derived && r.Observed.Site.InstallOf(release.Chart).Version.Value != "" {
			message := "whether " + string(release.Chart) + " is the derived chart, whose labels are upstream's: chart verify --live compares that"
			diff.Gaps = append(diff.Gaps, change.Gap{Message: message})
		}
	}
	return diff, err
}

// adopted reports whether a fleet has been applied to the observed cluster.
func (r *Result) adopted() bool {
	if r.Observed == nil {
		return false
	}
	inPool := func(n *site.Node) bool { return n.Labels[site.LabelPool] != "" }
	return r.Observed.Site.Cluster.AdoptedAs != "" || slices.ContainsFunc(r.Observed.Site.Nodes, inPool)
}
