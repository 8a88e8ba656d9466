package manifest

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const acmGroup = "policy.open-cluster-management.io/"

// RecordName is the name of the ConfigMap that contains the Pools and Offering documents when ACM installs a fleet.
const RecordName = "gpufleet"

// addWrapped adds the objects that gpufleet wrapped in an ACM Policy. It ignores
// other objects, which may be templates or only parts of objects.
func (in *Input) addWrapped(policy *values.Value) error {
	for _, template := range policy.At("spec.policy-templates").Items() {
		for _, entry := range template.At("objectDefinition.spec.object-templates").Items() {
			object := entry.Get("objectDefinition")
			ours := object.Get("metadata", "labels", site.LabelManagedBy).Text() == site.ManagedByUs
			if !ours || entry.Get("complianceType").Text() == "mustnothave" {
				continue
			}
			if err := in.addUnwrapped(object); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *Input) addUnwrapped(object *values.Value) error {
	// That is the controller's, which the next render looks for.
	if object.Get("kind").Text() == "Deployment" {
		return in.proposed.submit(object, in.Walked)
	}
	if object.Get("kind").Text() != site.KindConfigMap || nameOf(object) != RecordName {
		return in.proposed.add(object, false)
	}
	in.proposed.subscribedIn = object.Get("metadata", "namespace").Text()
	for _, f := range object.Get("data").Fields() {
		doc, err := f.Value.Document()
		if err == nil {
			err = in.addDeclaration(doc)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
