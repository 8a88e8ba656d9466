package manifest

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const acmGroup = "policy.open-cluster-management.io/"

// RecordName is the ConfigMap that holds the pools and the offering where ACM installs a fleet.
const RecordName = "gpufleet"

// addWrapped takes the objects that gpufleet wrapped in an ACM Policy. Other
// people's are left alone: they may be templates, or only parts of objects.
func (in *Input) addWrapped(policy *values.Value) error {
	for _, template := range policy.At("spec.policy-templates").Items() {
		for _, entry := range template.At("objectDefinition.spec.object-templates").Items() {
			object := entry.Get("objectDefinition")
			if entry.Get("complianceType").Text() == "mustnothave" || object.Get("metadata", "labels", site.LabelManagedBy).Text() != site.ManagedByUs {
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
