package render

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Command is one step of an install.
type Command struct {
	// Comment explains the step, if the command is not clear by itself.
	Comment string `json:"comment,omitempty"`
	// Line is a POSIX shell command. It is empty for a step that the user or a controller must take.
	Line string `json:"command,omitempty"`
}

// A script is install.sh. All of its checks run before the first of its commands.
type script struct {
	kubeContext string
	// description marks the Helm revisions that this fleet has made.
	description string
	observed    *site.Site
	checks      []string
	// body is the text after the checks. commands are its steps, without what depends on the checks' results.
	body     []string
	commands []Command
	// namespaces are those that the commands so far create.
	namespaces []string
	// secrets are the files with the credentials that the commands need.
	secrets []File
}

func newScript(c *fleet.Cluster, out *fleet.Output, observed *site.Site, driverCheck []string) *script {
	s := &script{kubeContext: c.Context, description: "Installed by gpufleet", observed: observed}
	if c.ImportID != "" {
		s.description += " " + c.ImportID
	}
	if observed == nil {
		s.observed = &site.Site{}
	}
	s.check("require_cluster", c.Name, c.UID)
	if len(out.Prerequisites) > 0 {
		s.createNamespaces(out.Objects)
		s.applyManifests("The charts' pods need some of these objects.", out.Objects)
	}
	for _, r := range out.Releases {
		s.release(r)
		if r.Chart == site.OperatorChart && driverCheck != nil && s.observed.InstallOf(r.Chart).Controller == "" {
			s.check(driverCheck...)
		}
	}
	s.checkClosedClasses(c, out.Objects)
	s.manifests(out.Objects)
	s.controller(c, out)
	s.check("stop_on_losses")
	return s
}

func (s *script) createNamespaces(objects []*values.Value) {
	for _, object := range objects {
		if namespace := object.At("metadata.namespace").Text(); needsNamespace(object) && !slices.Contains(s.namespaces, namespace) {
			s.namespaces = append(s.namespaces, namespace)
			s.add("", s.kubectl("get", "namespace", namespace)+" >/dev/null 2>&1 || "+s.kubectl("create", "namespace", namespace))
		}
	}
}

func (s *script) manifests(objects []*values.Value) {
	s.createNamespaces(objects)
	s.checkClasses(slices.DeleteFunc(slices.Clone(objects), func(o *values.Value) bool { return o.Get("kind").Text() != site.KindDeviceClass }))
	s.applyManifests("", objects)
	s.add("This removes the quotas that the fleet no longer has.", s.kubectl(deleteOtherQuotas(objects)...))
	for _, name := range droppedClasses(objects, s.observed) {
		s.add("Nothing uses this class.", s.kubectl("delete", "deviceclass", name, "--ignore-not-found"))
	}
}

// applyManifests applies the objects that are not the controller's.
func (s *script) applyManifests(comment string, objects []*values.Value) {
	others := slices.DeleteFunc(slices.Clone(objects), isOfController)
	args := []string{"apply", "--filename", ManifestsFile}
	if len(others) < len(objects) {
		args = append(args, "--selector", fleet.LabelName+"!="+fleet.ControllerName)
	}
	if len(others) > 0 {
		s.add(comment, s.kubectl(args...))
	}
}

// droppedClasses returns the names of gpufleet's DeviceClasses that are in the cluster and no longer among objects.
func droppedClasses(objects []*values.Value, observed *site.Site) []string {
	var names []string
	for _, class := range observed.DeviceClasses {
		rendered := slices.ContainsFunc(objects, func(o *values.Value) bool {
			return o.Get("kind").Text() == site.KindDeviceClass && o.At("metadata.name").Text() == class.Name
		})
		if class.Ours && !rendered {
			names = append(names, class.Name)
		}
	}
	return names
}

func (s *script) release(r *fleet.Release) {
	switch owner := s.observed.InstallOf(r.Chart).Controller; owner {
	case "":
		s.helm(r)
	case site.ACM:
		s.add(fmt.Sprintf("%s owns %s, and takes no values: render for acm.", owner, r.Chart), "")
	default:
		// A GitOps controller does not write Helm's records, so Helm would be a second owner.
		s.add(fmt.Sprintf("%s owns %s: give it %s, and sync.", owner, r.Chart, ValuesFile(r.Chart)), "")
	}
	if r.ClaimsGPUResource() && !r.Derived {
		s.add("The chart's DeviceClass claims nvidia.com/gpu, the device plugin's name, after every upgrade.",
			s.kubectl("patch", "deviceclass", site.DRADriverName, "--type", "merge", "--patch", `{"spec":{"extendedResourceName":null}}`))
	}
}

func (s *script) helm(r *fleet.Release) {
	chart := s.chart(r)
	file := []string{"--values", ValuesFile(r.Chart)}
	flags := slices.Concat([]string{"--namespace", r.Namespace, "--create-namespace"}, file, []string{"--description", s.description})
	if r.Chart == site.OperatorChart && adoptsConfigMap(r.Values, s.observed) {
		flags = append(flags, "--take-ownership")
	}
	if s.kubeContext != "" {
		flags = append(flags, "--kube-context="+s.kubeContext)
	}
	secrets := s.secretValues(r)
	s.checkRelease(r, chart, strings.Join(append([]string{shell(file)}, secrets...), " "))

	crds := workFile(r, "crds")
	s.write("Helm never upgrades a CRD.",
		"if [ -s "+crds+" ]; then",
		"\t"+s.kubectl("apply", "--server-side", "--force-conflicts")+" --filename "+crds,
		"\t"+s.kubectl("wait", "--for", "condition=Established")+" --filename "+crds+" >/dev/null",
		"fi")
	upgrade := strings.Join(append([]string{shell([]string{"helm", "upgrade", "--install", r.Release}), chart, shell(flags)}, secrets...), " ")
	s.commands = append(s.commands, Command{Comment: "The script first applies the chart's CRDs.", Line: upgrade})
	s.write("", upgrade+" $(cat "+workFile(r, "flags")+")")
	if r.Chart == site.OperatorChart {
		patch := workFile(r, "patch")
		s.write("Without server-side apply, Helm leaves a field that was changed by hand.",
			"[ ! -s "+patch+" ] || "+s.kubectl("patch", "--type", "merge", "--field-manager", "helm")+` "$policy" --patch-file `+patch)
	}
}

// workFile returns the quoted path of a file that the checks write about a release.
func workFile(r *fleet.Release, name string) string {
	return fmt.Sprintf(`"$work/%s/%s"`, r.Chart, name)
}

// chart returns the quoted arguments that name a chart to Helm. An argument with a credential is read from a file.
func (s *script) chart(r *fleet.Release) string {
	var words []string
	for _, argument := range chartArguments(r) {
		if fleet.HasCredential(argument) {
			words = append(words, `"$(cat `+s.addSecret(r, argument)+`)"`)
		} else {
			words = append(words, Quote(argument))
		}
	}
	return strings.Join(words, " ")
}

// secretValues returns the flags that give Helm the values which are not in the values file.
func (s *script) secretValues(r *fleet.Release) []string {
	var flags []string
	_, credentials := secret.Remove(r.Values)
	for _, c := range credentials {
		flags = append(flags, shell([]string{"--set-file", c.Path.String() + "=" + s.addSecret(r, c.Text())}))
	}
	for i, ref := range r.SecretRefs() {
		file := fmt.Sprintf(`"$work/%s.%d"`, r.Chart, i)
		s.checks = append(s.checks, shell([]string{"read_secret", r.Namespace, ref.Name, ref.Key})+" "+file)
		flags = append(flags, shell([]string{"--set-file", ref.Path.String() + "="})+file)
	}
	return flags
}

// addSecret puts text in a file that Git ignores, and returns its path.
func (s *script) addSecret(r *fleet.Release, text string) string {
	name := fmt.Sprintf("%s/%s.secret.%d", secretsFolder, r.Chart, len(s.secrets))
	s.secrets = append(s.secrets, File{Name: name, Data: []byte(text)})
	s.check("require_file", name)
	return name
}

// chartArguments returns the arguments that name a chart to Helm.
func chartArguments(r *fleet.Release) []string {
	if base, isOCI := ociBase(r); isOCI {
		return []string{"oci://" + base + "/" + r.Name, "--version", r.ChartVersion()}
	}
	return []string{r.Name, "--repo", r.Repository, "--version", r.ChartVersion()}
}

// adoptsConfigMap reports whether the chart will create a ConfigMap that someone already
// created by hand. Helm refuses that without --take-ownership.
func adoptsConfigMap(tree *values.Value, observed *site.Site) bool {
	adopts := func(path string, ref site.ConfigMapRef) bool {
		return creates(tree.At(path)) && ref.ByHand && ref.Name.Value == tree.At(path+".name").Text()
	}
	return observed.Operator != nil && adopts("migManager.config", observed.Operator.MIG.ConfigMap) ||
		slices.ContainsFunc(observed.Plugins, func(p *site.Plugin) bool { return adopts("devicePlugin.config", p.ConfigMap) })
}

func (s *script) kubectl(args ...string) string {
	if s.kubeContext != "" {
		args = append(args, "--context="+s.kubeContext)
	}
	return shell(append([]string{"kubectl"}, args...))
}

func (s *script) add(comment, line string) {
	s.commands = append(s.commands, Command{Comment: comment, Line: line})
	s.write(comment, line)
}

// write adds a paragraph to the body.
func (s *script) write(comment string, lines ...string) {
	s.body = append(s.body, "")
	if comment != "" {
		s.body = append(s.body, "# "+comment)
	}
	s.body = append(s.body, slices.DeleteFunc(lines, func(line string) bool { return line == "" })...)
}

func (s *script) text() []byte {
	lines := []string{
		"set -eu",
		`cd "$(dirname "$0")"`,
		"",
		"# These checks change nothing. Each stops the script where it would do harm.",
		"context=" + Quote(s.kubeContext),
		". ./" + PreflightFile,
	}
	lines = slices.Concat(lines, s.checks, s.body)
	return []byte(shebang + header + strings.Join(lines, "\n") + "\n")
}
