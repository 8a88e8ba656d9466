package render

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// ErrManualSync says that a target's files would change the GPU stack with no person to choose the moment.
var ErrManualSync = errors.New("gpu.rules.manualSync forbids that")

// checkInforms refuses Policies of the GPU set-up that ACM would enforce.
func checkInforms(folder *Folder) error {
	element := folder.File(GPUElementFile)
	if element == nil {
		return nil
	}
	policies, err := documentsOf(element)
	if err != nil {
		return err
	}
	for _, policy := range policies {
		for _, template := range policy.At("spec.policy-templates").Items() {
			own := template.At("objectDefinition.spec.remediationAction").Text()
			action := cmp.Or(policy.At("spec.remediationAction").Text(), own)
			if strings.EqualFold(action, "enforce") && !strings.EqualFold(own, "InformOnly") {
				return fmt.Errorf("cluster %s: ACM would enforce Policy %s by itself, and %w; set global.remediationAction: inform, or render for another target",
					folder.Cluster, policy.At("metadata.name").Text(), ErrManualSync)
			}
		}
	}
	return nil
}

// howToResume says how a person installs suspended HelmReleases.
func howToResume(releases []*fleet.Release) string {
	const lead = "the HelmReleases are suspended, as gpu.rules.manualSync asks. Once Flux has applied a commit, install it with:"
	return lead + "\n  " + strings.Join(ResumeCommands(releases), "\n  ")
}

// ResumeCommands install suspended HelmReleases. Each is suspended again only when all are
// done, since Flux takes a dependency for unready once its spec has changed.
func ResumeCommands(releases []*fleet.Release) []string {
	var lines []string
	for _, verb := range []string{"resume", "suspend"} {
		for _, r := range releases {
			lines = append(lines, shell([]string{"flux", verb, "helmrelease", r.Release, "--namespace", r.Namespace}))
		}
	}
	return lines
}
