package check

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var classRules = []Rule{{
	ID: "device-without-class", Severity: diag.Error,
	Why:   "The class map is the only place that names a resource. A device in no class has no DeviceClass, no quota and no place in the offering.",
	Fix:   "add a class for it under gpu.classes",
	check: eachDevice(deviceWithoutClass),
}, {
	ID: "device-in-two-classes", Severity: diag.Error,
	Why:   "A device in two classes is counted twice and escapes either's quota. A DeviceClass sees devices and not pools, so pools cannot tell identical DRA devices apart.",
	Fix:   "keep one class for the device",
	check: eachDevice(deviceInTwoClasses),
}, {
	ID: "class-resource-wrong", Severity: diag.Error,
	Why:   "The device plugin chooses its resource names itself, so a class that it serves must have the name that it will use.",
	Fix:   "set resource to the plugin's name, or leave it out",
	check: inFleet(classResourceWrong),
}, {
	ID: "class-resource-shared", Severity: diag.Error,
	Why:   "A pod that asks for a resource which two classes have can get a device of either. It is only a warning where the plugin forces one name on different devices.",
	Fix:   "give each class its own resource, or make one class of them with a list of models",
	check: inFleet(classResourceShared),
}, {
	ID: "quota-class", Severity: diag.Error,
	Why:   "A quota is kept by resource name, so it needs a class that is offered and has its name to itself.",
	Fix:   "name a class that a pool advertises",
	check: inFleet(quotaClass),
}, quotaBypassRule}

// eachDevice returns a check that runs on each kind of device in each pool.
func eachDevice(check func(c *fleet.Cluster, p *fleet.Pool, d fleet.Device, report Reporter)) func(*Subject, Reporter) {
	return eachPool(func(c *fleet.Cluster, p *fleet.Pool, report Reporter) {
		for _, d := range p.Devices {
			check(c, p, d, report)
		}
	})
}

func deviceWithoutClass(c *fleet.Cluster, p *fleet.Pool, d fleet.Device, report Reporter) {
	_, exists := p.Hardware.Profile(d.Profile)
	complete := len(c.Classes) >= len(c.Spec.Classes) && (exists || d.Profile == "")
	if !complete || slices.ContainsFunc(c.Classes, func(k *fleet.Class) bool { return k.Matches(p, d) }) {
		return
	}
	class := "model: " + p.Model
	if d.Profile != "" {
		class += ", mig: " + d.Profile
	}
	if d.Sharing != "" {
		class += ", sharing: " + string(d.Sharing)
	}
	report.At(p.Pos()).Fixf("add a class {%s} under gpu.classes", class).Errorf("no class has the %s of pool %s", d, p.Name)
}

func deviceInTwoClasses(c *fleet.Cluster, p *fleet.Pool, d fleet.Device, report Reporter) {
	var names []string
	for _, k := range c.Classes {
		selectsLike := p.Advertiser == site.DRA && k.Describes(p, d) && slices.ContainsFunc(k.Offers, func(o fleet.Offer) bool {
			return o.Pool.Advertiser == site.DRA && o.Pool.Model == p.Model
		})
		if k.Matches(p, d) || selectsLike {
			names = append(names, k.Name)
			report = report.Citing(diag.Notef(k.At, "class %s", k.Name))
		}
	}
	if len(names) > 1 {
		report.Errorf("the %s of model %s are in the classes %s", d, p.Model, diag.List(names))
	}
}

func classResourceWrong(_ *Subject, c *fleet.Cluster, report Reporter) {
	for _, k := range c.Classes {
		for _, o := range k.Offers {
			if name := o.Device.PluginName; name != "" && name != k.ResourceName() {
				class := diag.Notef(k.Pos("resource").Or(k.At), "class %s is %s", k.Name, k.ResourceName())
				report.Citing(class, diag.Notef(o.Pool.Pos(), "pool %s is served by the plugin", o.Pool.Name)).
					Fixf("set resource: %s, or restrict the class with pools and give pool %s a class of its own", name, o.Pool.Name).
					Errorf("class %s is named %s, and the plugin will advertise it as %s", k.Name, k.ResourceName(), name)
			}
		}
	}
}

func classResourceShared(_ *Subject, c *fleet.Cluster, report Reporter) {
	for i, k := range c.Classes {
		for _, other := range c.ClassesWithSameResource(k) {
			if len(k.Offers) == 0 || slices.Index(c.Classes, other) > i {
				continue
			}
			cited := report.Citing(diag.Notef(k.Pos("resource").Or(k.At), "class %s", k.Name), diag.Notef(other.Pos("resource").Or(other.At), "class %s", other.Name))
			unavoidable := forcedName(k) && forcedName(other) && (k.MIG != other.MIG || k.Sharing != other.Sharing)
			if unavoidable && c.Profile.External() {
				continue // A platform's plugin has one name for everything, and no setting changes that.
			}
			if unavoidable && k.Resource != "" && other.Resource != "" {
				continue // Both classes state the name, so it is meant.
			}
			if unavoidable {
				apart := "rename the replicas"
				if k.MIG != other.MIG {
					apart = "use the MIG strategy mixed"
				}
				cited.Fixf("%s; or have pods select the pool by the label %s, and write resource: %s in both classes", apart, site.LabelPool, k.ResourceName()).
					Warnf("the plugin advertises both class %s and class %s as %s", other.Name, k.Name, k.ResourceName())
			} else {
				cited.Errorf("the classes %s and %s are both %s", other.Name, k.Name, k.ResourceName())
			}
		}
	}
}

// forcedName reports whether the device plugin dictates the class's resource name.
func forcedName(k *fleet.Class) bool {
	return !slices.ContainsFunc(k.Offers, func(o fleet.Offer) bool { return o.Device.PluginName != k.ResourceName() })
}

func quotaClass(_ *Subject, c *fleet.Cluster, report Reporter) {
	if len(c.Problems) > 0 || len(c.Pools) == 0 {
		return
	}
	var names []string
	for _, k := range c.Classes {
		names = append(names, k.Name)
	}
	for _, namespace := range c.Spec.Tree().Get("quotas").Fields() {
		for _, f := range namespace.Value.Fields() {
			k := c.Class(f.Key)
			report := report.At(f.Pos)
			switch {
			case k == nil:
				report.Fixf("the classes are %s", diag.List(names)).Errorf("the quota of %s is for the class %s, which does not exist", namespace.Key, f.Key)
			case len(k.Offers) == 0:
				report.Warnf("the quota of %s is for the class %s, which no pool advertises, so it is not rendered", namespace.Key, f.Key)
			case len(c.ClassesWithSameResource(k)) > 0:
				report.Fixf("remove the quota, or give the class a resource name of its own").
					Errorf("the quota of %s for the class %s would also count class %s, which is %s too", namespace.Key, f.Key, c.ClassesWithSameResource(k)[0].Name, k.ResourceName())
			}
		}
	}
}
