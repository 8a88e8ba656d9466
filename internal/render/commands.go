package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/fleet"
	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

// A Command is one step of an install.
type Command struct {
	// Comment says why, where the command does not.
	Comment string `json:"comment,omitempty"`
	// Line is for a POSIX shell. It is empty for a step that somebody else takes.
	Line string `json:"command,omitempty"`
}

type commandList struct {
	kubeContext string
	list        []Command
}

func commands(out *fleet.Output, kubeContext string, observed *site.Site) []Command {
	c := &commandList{kubeContext: kubeContext}
	if observed == nil {
		observed = &site.Site{}
	}
	for _, r := range out.Releases {
		c.release(r, observed)
	}
	var classes []string
	for _, object := range out.Objects {
		meta := object.Get("metadata")
		if namespace := meta.Get("namespace").Text(); namespace != "" {
			c.add("", c.kubectl("get", "namespace", namespace)+" >/dev/null 2>&1 || "+c.kubectl("create", "namespace", namespace))
		} else {
			classes = append(classes, meta.Get("name").Text())
		}
	}
	if len(out.Objects) > 0 {
		c.add("", c.kubectl("apply", "--filename", ManifestsFile))
	}
	for _, class := range observed.DeviceClasses {
		if class.Ours && !slices.Contains(classes, class.Name) {
			c.add("No node has devices of this class.", c.kubectl("delete", "deviceclass", class.Name, "--ignore-not-found"))
		}
	}
	return c.list
}

func (c *commandList) release(r *fleet.Release, observed *site.Site) {
	file, owner := ValuesFile(r.Chart), installOf(r.Chart, observed).Controller
	switch owner {
	case "":
		c.add("", c.helm(r, file, observed))
	case site.ACM:
		c.add(fmt.Sprintf("%s owns %s, and takes no values: render for acm.", owner, r.Chart), "")
	default:
		// A GitOps controller does not write Helm's records, so Helm would be a second owner.
		c.add(fmt.Sprintf("%s owns %s: give it %s, and sync.", owner, r.Chart, file), "")
	}
	if r.ClaimsPluginName() && !r.Derived {
		c.add("The chart's DeviceClass claims nvidia.com/gpu, the device plugin's name, after every upgrade.",
			c.kubectl("patch", "deviceclass", site.DRADriverName, "--type", "merge", "--patch", `{"spec":{"extendedResourceName":null}}`))
	}
}

func (c *commandList) helm(r *fleet.Release, file string, observed *site.Site) string {
	args := slices.Concat([]string{"helm", "upgrade", "--install", r.Release}, chartArguments(r),
		[]string{"--namespace", r.Namespace, "--create-namespace", "--values", file})
	if r.Chart == site.OperatorChart && adoptsConfigMap(r.Values, observed) {
		args = append(args, "--take-ownership")
	}
	if c.kubeContext != "" {
		args = append(args, "--kube-context="+c.kubeContext)
	}
	return shell(args)
}

// chartArguments name a chart to Helm.
func chartArguments(r *fleet.Release) []string {
	if base, isOCI := ociBase(r); isOCI {
		return []string{"oci://" + base + "/" + r.Name, "--version", r.Version.Value}
	}
	return []string{r.Name, "--repo", r.Repository, "--version", r.Version.Value}
}

// adoptsConfigMap reports whether the chart will make a ConfigMap that somebody
// made by hand, which Helm refuses to do unless it is told to.
func adoptsConfigMap(tree *values.Value, observed *site.Site) bool {
	adopts := func(path string, ref site.ConfigMapRef) bool {
		create, _ := tree.At(path + ".create").Bool()
		return create && ref.ByHand && ref.Name.Value == tree.At(path+".name").Text()
	}
	return observed.Operator != nil && adopts("migManager.config", observed.Operator.MIG.ConfigMap) ||
		slices.ContainsFunc(observed.Plugins, func(p *site.Plugin) bool { return adopts("devicePlugin.config", p.ConfigMap) })
}

func (c *commandList) kubectl(args ...string) string {
	if c.kubeContext != "" {
		args = append(args, "--context="+c.kubeContext)
	}
	return shell(append([]string{"kubectl"}, args...))
}

func (c *commandList) add(comment, line string) {
	c.list = append(c.list, Command{Comment: comment, Line: line})
}

var shellWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// Quote returns s as one word for a POSIX shell.
func Quote(s string) string {
	if shellWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

func shell(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = Quote(arg)
	}
	return strings.Join(words, " ")
}

const shebang = "#!/bin/sh\n"

func script(list []Command) []byte {
	text := shebang + header + "set -eu\ncd \"$(dirname \"$0\")\"\n"
	for _, c := range list {
		text += "\n"
		if c.Comment != "" {
			text += "# " + c.Comment + "\n"
		}
		if c.Line != "" {
			text += c.Line + "\n"
		}
	}
	return []byte(text)
}
