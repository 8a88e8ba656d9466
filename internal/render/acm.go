package render

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// GPUElementFile is the file of the built-in element, under the target acm.
const GPUElementFile = "gpu.yaml"

const (
	olmPackage      = "gpu-operator-certified"
	gitOpsNamespace = "openshift-gitops"
	inClusterServer = "https://kubernetes.default.svc"
)

//go:embed acm.yaml
var setUpText string

var setUpValues = sync.OnceValue(func() *values.Value { return values.MustParse(setUpText) })

// A GPUSetUp is a compiled fleet as an ACM element.
type GPUSetUp struct {
	// values are the defaults under stack.gpu. objects replace an element's converters, by entry name.
	values  *values.Value
	objects map[string][]policystack.Object
	notes   []string
}

// SetUpForACM converts a compiled cluster to the built-in element. It returns nil if the cluster gets no GPU operator.
func SetUpForACM(c *fleet.Cluster, out *fleet.Output) (*GPUSetUp, error) {
	return setUpForACM(c, out, nil)
}

// setUpForACM also takes the rules that the render ignores.
func setUpForACM(c *fleet.Cluster, out *fleet.Output, ignored []string) (*GPUSetUp, error) {
	operator := out.Release(site.OperatorChart)
	if operator == nil {
		return nil, nil
	}
	s := &GPUSetUp{values: setUpValues(), objects: map[string][]policystack.Object{}}
	s.notes = append(s.notes, discoveryNote(c))
	if err := s.addOperator(operator); err != nil {
		return nil, err
	}
	if err := s.addPolicy(out, operator); err != nil {
		return nil, err
	}
	if err := s.addController(c, ignored); err != nil {
		return nil, err
	}
	s.addDRA(out, c.Spec.ArgoCD)
	s.addOffer(out, c.DRA() != nil)
	return s, nil
}

// Element returns the built-in element, or nil.
func (s *GPUSetUp) Element() *policystack.Element {
	if s == nil {
		return nil
	}
	return policystack.Builtin(s.values, s.objects)
}

const policiesOutliveFiles = "The hub enforces a removed file's Policies until they are deleted there, which kubectl apply does not do."

// ACM is the target that writes a file of Policies for each element, including the built-in GPU set-up.
var ACM = &Target{
	Name: "acm", Summary: "the Policies of each element, the GPU set-up among them",
	Installs: true, Controller: site.ACM, ForHub: true, WhyEmpty: "no element is enabled",
	Files:  []FileSpec{{Name: GPUElementFile, Printed: true, AfterRemoval: policiesOutliveFiles}},
	Others: &FileSpec{Printed: true, AfterRemoval: policiesOutliveFiles},
	build:  buildACM,
	HowToInstall: func(path func(string) string) []string {
		return []string{"on the hub: kubectl apply --server-side --filename " + path("")}
	},
	Step: func(folder string, _ bool) string {
		return fmt.Sprintf("# Apply %q on the hub, wait until its Policies are compliant, and sync the DRA driver's Application if it has one.", folder)
	},
}

func buildACM(in Input, folder *Folder) error {
	setUp, err := setUpForACM(in.Fleet, in.Widened, in.Ignore)
	if err != nil {
		return err
	}
	elements, err := in.Elements(setUp.Element())
	if err != nil {
		return err
	}
	for _, e := range elements {
		folder.Files = append(folder.Files, File{Name: e.Element + ".yaml", Data: slices.Concat([]byte(folder.Target.header()), e.Data)})
	}
	if setUp != nil && folder.File(GPUElementFile) != nil {
		folder.Kept = in.Widened.Kept
		folder.Notes = setUp.notes
	}
	return nil
}

// setEntry sets the objects of one of the element's entries, and turns the entry off if there are none.
func (s *GPUSetUp) setEntry(entry string, objects ...policystack.Object) {
	s.objects[entry] = objects
	if len(objects) == 0 {
		s.values = s.values.With([]string{"toggles", entry}, values.NewBool(diag.Pos{}, false))
	}
}

func discoveryNote(c *fleet.Cluster) string {
	taints := "the pools' taints"
	if slices.ContainsFunc(c.Pools, func(p *fleet.Pool) bool { return p.StartupTaint }) {
		taints += " and for " + autoscaler.StartupTaint.ToString()
	}
	return "the operator from OLM brings no Node Feature Discovery. Install that, with tolerations for " + taints + "."
}

// addOperator pins the operator to the fleet's version. OLM's install plan is approved only for a listed version.
func (s *GPUSetUp) addOperator(r *fleet.Release) error {
	version, err := semver.NewVersion(r.Version.Value)
	if err != nil {
		return diag.Errorf(r.Version.Pos, "the operator's version must be exact, and is %q", r.Version.Value)
	}
	at := r.Version.Pos
	series := fmt.Sprintf("v%d.%d", version.Major(), version.Minor())
	csv := olmPackage + ".v" + version.String()
	for _, f := range []values.Field{
		values.F("namespace", values.NewString(at, r.Namespace)),
		values.F("versions", values.NewStrings(at, []string{csv})),
		values.F("operatorGroup.targetNamespaces", values.NewStrings(at, []string{r.Namespace})),
		values.F("subscription.channel", values.NewString(at, series)),
		values.F("subscription.startingCSV", values.NewString(at, csv)),
	} {
		s.values = s.values.With(strings.Split("operatorPolicies.operator."+f.Key, "."), f.Value)
	}
	// Each bundle's skipRange covers all earlier ones, so OLM goes straight to the head of the channel.
	if head, _ := nvidia.For(site.OperatorChart, series); r.Upstream().Before(head) {
		s.notes = append(s.notes, fmt.Sprintf("OLM upgrades only to the newest release of a channel, which for %s is %s or later. "+
			"It installs %s on a cluster without the operator, but offers no upgrade to it: gpu-install would stay noncompliant, and the other Policies unenforced.",
			series, head.Version, r.Version.Value))
	}
	if r.Derived {
		s.notes = append(s.notes, "OLM installs the operator from its bundle, so its derived chart is not used.")
	}
	return nil
}

func (s *GPUSetUp) addPolicy(out *fleet.Output, r *fleet.Release) error {
	objects, chartOnly, err := nvidia.Objects(policyValues(r), r.Version.Value, r.Namespace)
	if err != nil {
		return err
	}
	data := values.NewMap(diag.Pos{}, values.F(OfferingFile, values.Embed(out.Offering)), values.F(PoolsFile, values.Embed(out.Pools)))
	record := manifestOf[struct{}]("v1", site.KindConfigMap, metadata{Name: manifest.RecordName, Namespace: r.Namespace}, nil).
		With([]string{"data"}, data)
	last := len(objects) - 1
	s.setEntry("cluster-policy", mustOnlyHave(objects[last])...)
	s.setEntry("configs", mustOnlyHave(append(objects[:last], record)...)...)
	// discoveryNote already covers the values of Node Feature Discovery.
	chartOnly = slices.DeleteFunc(chartOnly, func(path string) bool { return path == "nfd" || path == "node-feature-discovery" })
	if len(chartOnly) > 0 {
		s.notes = append(s.notes, "these values of the operator's chart have no place in a ClusterPolicy, and are left out: "+strings.Join(chartOnly, ", "))
	}
	return nil
}

// policyValues returns the operator's values as they are meant, since no template of the chart reads them.
func policyValues(r *fleet.Release) *values.Value {
	if version := r.Intended.At("driver.version"); version != nil && version.Text() == "" {
		return r.Intended.Without("driver", "version")
	}
	return r.Intended
}

// addDRA adds an Application for the cluster's own Argo CD, since OLM has no bundle of the DRA driver.
func (s *GPUSetUp) addDRA(out *fleet.Output, settings fleet.ArgoCD) {
	r := out.Release(site.DRAChart)
	if r == nil {
		s.setEntry("dra-driver")
		return
	}
	a := &applications{settings: settings, namespace: cmp.Or(settings.Namespace, gitOpsNamespace), destination: destination{Server: inClusterServer}}
	// mustonlyhave would also delete the Application's "operation", which is a sync
	// under way. Its Helm values are one string, so even musthave replaces them whole.
	app := withManagedBy(a.chart(r.Release, out, r))
	s.setEntry("dra-driver", mustHave(namespace(metadata{Name: r.Namespace, Labels: privileged()})), mustHave(app))
	s.notes = append(s.notes, a.notes...)
}

// addOffer adds the DeviceClasses and quotas. It removes stale DeviceClasses only if the fleet declares the
// DRA driver, because ACM counts a kind that the cluster does not serve as a violation.
func (s *GPUSetUp) addOffer(out *fleet.Output, knowsDRA bool) {
	var classes, quotas []*values.Value
	var namespaces []string
	for _, object := range out.Objects {
		name := object.Get("metadata", "name").Text()
		switch object.Get("kind").Text() {
		case site.KindDeviceClass:
			classes = append(classes, withIdentity(object, name))
		case site.KindResourceQuota:
			in := object.Get("metadata", "namespace").Text()
			identity := in
			if name != fleet.QuotaName {
				identity += "." + name
			}
			quotas = append(quotas, withIdentity(object, identity))
			if !slices.Contains(namespaces, in) {
				namespaces = append(namespaces, in)
			}
		}
	}
	if knowsDRA {
		s.setEntry("classes", append(mustOnlyHave(classes...), removeOthers("resource.k8s.io/v1", site.KindDeviceClass, classes))...)
	} else {
		s.setEntry("classes")
	}
	var entry []policystack.Object
	for _, name := range namespaces {
		entry = append(entry, mustHave(namespace(metadata{Name: name})))
	}
	s.setEntry("quotas", append(entry, mustOnlyHave(quotas...)...)...)
	s.setEntry("stale-quotas", removeOthers("v1", "ResourceQuota", quotas))
}
