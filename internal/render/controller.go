package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// ofController is the label selector for the objects of gpufleet controller.
const ofController = fleet.LabelName + "=" + fleet.ControllerName

// withController returns the output with the objects of gpufleet controller after its own.
func withController(in Input) (*fleet.Output, error) {
	objects, err := in.Fleet.ControllerObjects(in.Ignore)
	out := *in.Widened
	out.Objects = slices.Concat(out.Objects, objects)
	return &out, err
}

func isOfController(object *values.Value) bool {
	return object.Get("metadata", "labels", fleet.LabelName).Text() == fleet.ControllerName
}

// isBuiltInNamespace reports whether every cluster has the namespace, so that no render may take it over.
func isBuiltInNamespace(name string) bool {
	return name == metav1.NamespaceSystem || name == metav1.NamespaceDefault
}

// needsNamespace reports whether a render must create the object's namespace.
func needsNamespace(object *values.Value) bool {
	name := object.At("metadata.namespace").Text()
	if isOfController(object) && isBuiltInNamespace(name) {
		return false
	}
	return name != ""
}

// deleteController returns the arguments of the kubectl commands that delete the controller's objects by name, which is
// all that a fence allows. shared are for those outside its namespace. own lacks the flag that names that namespace,
// and ends with the Deployment, by which a later run finds what an interrupted one has left.
func deleteController(out *fleet.Output) (shared [][]string, own []string) {
	var operatorNamespace string
	if r := out.Release(site.OperatorChart); r != nil {
		operatorNamespace = r.Namespace
	}
	for _, o := range fleet.ControllerAccess("", operatorNamespace) {
		role, isBinding := strings.CutSuffix(strings.ToLower(o.Get("kind").Text()), "binding")
		namespace := o.At("metadata.namespace").Text()
		if !isBinding || role == "role" && namespace == "" {
			continue
		}
		args := []string{"delete", role + "binding," + role, o.At("metadata.name").Text(), "--ignore-not-found"}
		if namespace != "" {
			args = append(args, "--namespace", namespace)
		}
		shared = append(shared, args)
	}
	return shared, []string{"delete", "serviceaccount,configmap,poddisruptionbudget,deployment", fleet.ControllerName, "--ignore-not-found"}
}

// controller adds the last steps: they install the controller, and remove one that the fleet no longer has or has moved.
func (s *script) controller(c *fleet.Cluster, out *fleet.Output) {
	shared, own := deleteController(out)
	fields := "metadata.name=" + fleet.ControllerName
	if namespace := c.ControllerNamespace(); namespace != "" {
		// The annotation of a client-side apply has no room for a large fleet.
		s.add("The controller gets its fleet last, when the configs that it names are installed.",
			s.kubectl("apply", "--server-side", "--force-conflicts", "--filename", ManifestsFile, "--selector", ofController))
		fields += ",metadata.namespace!=" + namespace
		shared = nil
	}
	lines := []string{
		"stale=$(" + s.kubectl("get", "deployments", "--all-namespaces", "--selector", site.LabelManagedBy+"="+site.ManagedByUs,
			"--field-selector", fields, "--output", "jsonpath={.items[*].metadata.namespace}") + ")",
		"for namespace in $stale; do",
	}
	for _, args := range shared {
		lines = append(lines, "\t"+s.kubectl(args...))
	}
	lines = append(lines, "\t"+s.kubectl(own...)+` --namespace "$namespace"`, "done")
	s.write("This removes a controller that the fleet no longer has.", lines...)
}

// controllerNotes say what is left to do about a controller that is new, or that is no longer rendered.
func (h handover) controllerNotes(c *fleet.Cluster, out *fleet.Output, target *Target) []string {
	namespace := c.ControllerNamespace()
	before := h.controllerNamespaces()
	var notes []string
	if namespace != "" && !slices.Contains(before, namespace) {
		notes = append(notes, newControllerNote(c))
	}
	shared, own := deleteController(out)
	if namespace != "" {
		shared = nil
	}
	for _, old := range before {
		if old == namespace || target.KeepsQuotas == "" {
			continue
		}
		lines := []string{fmt.Sprintf("the controller in %s goes on running %s. To delete it yourself, once these files are synced:", old, target.KeepsQuotas)}
		for _, args := range append(shared, append(own, "--namespace", old)) {
			lines = append(lines, shell(append([]string{"kubectl"}, args...)))
		}
		notes = append(notes, strings.Join(lines, "\n"))
	}
	return notes
}

func newControllerNote(c *fleet.Cluster) string {
	k := c.Spec.Controller
	namespace := c.ControllerNamespace()
	lines := []string{"the controller is new. Before a node joins with the startup taint:", "push gpufleet's image to " + k.Image}
	for _, name := range k.ImagePullSecrets {
		lines = append(lines, "create the Secret "+namespace+"/"+name)
	}
	lines = append(lines,
		"make the network's and the storage's DaemonSets tolerate that taint",
		"install these files, and wait for: "+shell([]string{"kubectl", "rollout", "status", "deployment/" + fleet.ControllerName, "--namespace", namespace}))
	return strings.Join(lines, "\n")
}

// controllerNamespaces returns where the cluster or the earlier render has the controller.
func (h handover) controllerNamespaces() []string {
	var namespaces []string
	for _, s := range []*site.Site{h.observed, h.earlier} {
		if s != nil {
			namespaces = slices.AppendSeq(namespaces, maps.Keys(fleet.InstalledControllers(s)))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}

// addController adds the entries of the controller. ACM deletes what an entry created once that entry is no longer rendered.
func (s *GPUSetUp) addController(c *fleet.Cluster, ignored []string) error {
	objects, err := c.ControllerObjects(ignored)
	wrapped := mustOnlyHave(objects...)
	for i, o := range objects {
		// OpenShift adds its own Secrets to an account.
		if o.Get("kind").Text() == "ServiceAccount" {
			wrapped[i] = mustHave(o)
		}
	}
	s.setEntry("controller", wrapped...)
	if name := c.ControllerNamespace(); name == "" || isBuiltInNamespace(name) {
		s.setEntry("controller-namespace")
	} else {
		s.setEntry("controller-namespace", mustHave(namespace(metadata{Name: name})))
	}
	return err
}
