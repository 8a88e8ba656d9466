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
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// GPUElementFile holds the built-in element of the target acm.
const GPUElementFile = "gpu.yaml"

const (
	olmPackage      = "gpu-operator-certified"
	gitOpsNamespace = "openshift-gitops"
	ownCluster      = "https://kubernetes.default.svc"
)

//go:embed acm.yaml
var setUpText string

var setUpValues = sync.OnceValue(func() *values.Value { return values.MustParse(setUpText) })

// A GPUSetUp is a compiled fleet as an ACM element.
type GPUSetUp struct {
	// values stand under stack.gpu, and objects in the place of converters.
	values  *values.Value
	objects map[string][]policystack.Object
	notes   []string
}

// SetUpForACM returns nil for a cluster that gets no GPU objects.
func SetUpForACM(c *fleet.Cluster, out *fleet.Output) (*GPUSetUp, error) {
	operator := out.Release(site.OperatorChart)
	if operator == nil {
		return nil, nil
	}
	s := &GPUSetUp{values: setUpValues(), objects: map[string][]policystack.Object{}}
	if err := s.addOperator(operator); err != nil {
		return nil, err
	}
	if err := s.addPolicy(out, operator); err != nil {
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

// ACM is a file of Policies for each element, of which the GPU set-up is one.
var ACM = &Target{
	Name: "acm", Summary: "the Policies of each element, the GPU set-up among them",
	Installs: true, Controller: site.ACM, ForHub: true, Lacks: "no element is enabled",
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
	setUp, err := SetUpForACM(in.Fleet, in.Widened)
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

// give names the objects of an entry, and turns off one that has none.
func (s *GPUSetUp) give(entry string, objects ...policystack.Object) {
	s.objects[entry] = objects
	if len(objects) == 0 {
		s.values = s.values.With([]string{"toggles", entry}, values.NewBool(diag.Pos{}, false))
	}
}

// addOperator pins OLM to the fleet's version: it approves an install plan only for one that is listed.
func (s *GPUSetUp) addOperator(r *fleet.Release) error {
	version, err := semver.NewVersion(r.Version.Value)
	if err != nil {
		return diag.Errorf(r.Version.Pos, "the operator's version must be exact, and is %q", r.Version.Value)
	}
	at := r.Version.Pos
	csv := olmPackage + ".v" + version.String()
	for _, f := range []values.Field{
		values.F("namespace", values.NewString(at, r.Namespace)),
		values.F("versions", values.NewStrings(at, []string{csv})),
		values.F("operatorGroup.targetNamespaces", values.NewStrings(at, []string{r.Namespace})),
		values.F("subscription.channel", values.NewString(at, fmt.Sprintf("v%d.%d", version.Major(), version.Minor()))),
		values.F("subscription.startingCSV", values.NewString(at, csv)),
	} {
		s.values = s.values.With(strings.Split("operatorPolicies.operator."+f.Key, "."), f.Value)
	}
	s.notes = append(s.notes, "the operator from OLM brings no Node Feature Discovery. Install that, with tolerations for the pools' taints.")
	if r.Derived {
		s.notes = append(s.notes, "OLM installs the operator from its bundle, so its derived chart is not used.")
	}
	return nil
}

func (s *GPUSetUp) addPolicy(out *fleet.Output, r *fleet.Release) error {
	objects, chartOnly, err := nvidia.Objects(r.Values, r.Version.Value, r.Namespace)
	if err != nil {
		return err
	}
	record := manifestOf[struct{}]("v1", site.KindConfigMap, metadata{Name: manifest.RecordName, Namespace: r.Namespace}, nil).
		With([]string{"data"}, values.NewMap(diag.Pos{}, values.F(OfferingFile, values.Embed(out.Offering)), values.F(PoolsFile, values.Embed(out.Pools))))
	last := len(objects) - 1
	s.give("cluster-policy", exactly(objects[last])...)
	s.give("configs", exactly(append(objects[:last], record)...)...)
	// The note on Node Feature Discovery speaks for its values.
	chartOnly = slices.DeleteFunc(chartOnly, func(path string) bool { return path == "nfd" || path == "node-feature-discovery" })
	if len(chartOnly) > 0 {
		s.notes = append(s.notes, "these values of the operator's chart have no place in a ClusterPolicy, and are left out: "+strings.Join(chartOnly, ", "))
	}
	return nil
}

// addDRA declares the driver to the cluster's own Argo CD, as OLM has no bundle of it.
func (s *GPUSetUp) addDRA(out *fleet.Output, settings fleet.ArgoCD) {
	r := out.Release(site.DRAChart)
	if r == nil {
		s.give("dra-driver")
		return
	}
	a := &applications{settings: settings, namespace: cmp.Or(settings.Namespace, gitOpsNamespace), destination: destination{Server: ownCluster}}
	// mustonlyhave would also delete the Application's "operation", which is a sync
	// under way. Its values are one text, so even musthave replaces them whole.
	s.give("dra-driver", atLeast(namespace(metadata{Name: r.Namespace, Labels: privileged()})), atLeast(ours(a.chart(r.Release, out, r))))
	s.notes = append(s.notes, a.notes...)
}

// addOffer looks for classes to remove only where the fleet knows of DRA: ACM
// counts a kind that the cluster does not serve as a violation.
func (s *GPUSetUp) addOffer(out *fleet.Output, knowsDRA bool) {
	var classes, quotas, namespaces []*values.Value
	for _, object := range out.Objects {
		if name := object.Get("metadata", "namespace").Text(); name != "" {
			quotas = append(quotas, marked(object, name))
			namespaces = append(namespaces, namespace(metadata{Name: name}))
		} else {
			classes = append(classes, marked(object, object.Get("metadata", "name").Text()))
		}
	}
	if knowsDRA {
		s.give("classes", append(exactly(classes...), noOthers("resource.k8s.io/v1", site.KindDeviceClass, classes))...)
	} else {
		s.give("classes")
	}
	var entry []policystack.Object
	for _, n := range namespaces {
		entry = append(entry, atLeast(n))
	}
	s.give("quotas", append(entry, exactly(quotas...)...)...)
	s.give("stale-quotas", noOthers("v1", "ResourceQuota", quotas))
}
