package ansible

import (
	"cmp"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var mayMatter = regexp.MustCompile(`helm|kubectl|\boc\b|\bsed\b|\byq\b|\b(tee|cp|mv)\s|>`)

func (s scope) command(t task) {
	if argv := s.arg(t, "argv"); argv != nil {
		var words []*values.Value
		for _, item := range argv.Items() {
			words = append(words, asText(item).Sliceable())
		}
		s.execute(t, simple{words: words, stdin: s.arg(t, "stdin")})
		return
	}
	text := s.arg(t, "cmd", "free_form")
	if !mayMatter.MatchString(text.Text()) {
		return
	}
	commands, err := commandsOf(text, t.module == "shell")
	if chart, named := helm.ChartIn(text.Text()); err != nil && named && helmInstall.MatchString(text.Text()) {
		s.sight(chart, t.tree.Pos(), "the command cannot be split into words")
	}
	for _, c := range commands {
		c.stdin = cmp.Or(c.stdin, s.arg(t, "stdin"))
		if c.conditional {
			s.unsure(text.Pos(), "shell").execute(t, c)
		} else {
			s.execute(t, c)
		}
	}
}

var helmInstall = regexp.MustCompile(`helm.*\s(install|upgrade)\s`)

// execute follows one command, which may come after sudo, microk8s or the like.
func (s scope) execute(t task, c simple) {
	if c.stdout != nil {
		s.write(c.stdout.Text(), func() *values.Value {
			return cmp.Or(c.output(), partial.Unknown(c.stdout.Pos(), path.Base(c.stdout.Text())))
		})
	}
	for i, word := range c.words[:min(len(c.words), 4)] {
		args := c.words[i+1:]
		switch program := path.Base(word.Text()); {
		case program == "echo":
			return
		case helmProgram.MatchString(program):
			s.helmCommand(t, args, c.stdin)
			return
		case program == "oc" || strings.Contains(program, "kubectl"):
			s.kubectl(args, c.stdin)
			return
		case program == "tee" && len(args) == 1 && c.stdin != nil:
			s.write(args[0].Text(), func() *values.Value { return c.stdin })
			return
		case (program == "tee" || program == "cp" || program == "mv") && len(args) > 0:
			s.spoil(args[len(args)-1])
			return
		case (program == "sed" || program == "yq") && slices.ContainsFunc(args, func(v *values.Value) bool { return strings.HasPrefix(v.Text(), "-i") }):
			s.spoil(args[len(args)-1])
			return
		}
	}
}

var helmProgram = regexp.MustCompile(`(?i)^(microk8s\.)?helm3?$|^\$\{.*helm.*\}$`)

// options are the flags of a command, each with the word that it came from.
type options struct {
	values   map[string][]*values.Value
	operands []*values.Value
}

// parseOptions knows the flags that take a value and matter, and those that take none. Each is a name, perhaps with a letter after a comma.
func parseOptions(words []*values.Value, valued, switches string) options {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	for _, flag := range strings.Fields(valued + " " + switches) {
		name, letter, _ := strings.Cut(flag, ",")
		flags.StringP(name, letter, "", "")
		if slices.Contains(strings.Fields(switches), flag) {
			flags.Lookup(name).NoOptDefVal = "true"
		}
	}
	var texts []string
	for _, word := range words {
		texts = append(texts, word.Text())
	}
	next := 0
	locate := func(text string) *values.Value {
		i := slices.IndexFunc(texts[next:], func(word string) bool { return strings.HasSuffix(word, text) })
		if i < 0 {
			return values.NewString(words[0].Pos(), text)
		}
		next += i
		return words[next].Slice(len(texts[next])-len(text), len(texts[next]))
	}
	o := options{values: map[string][]*values.Value{}}
	// The only error is a last flag without its value, and those before it are parsed all the same.
	_ = flags.ParseAll(texts, func(flag *pflag.Flag, text string) error {
		v := values.NewString(words[0].Pos(), text)
		if flag.NoOptDefVal == "" {
			v = locate(text)
		}
		o.values[flag.Name] = append(o.values[flag.Name], v)
		return nil
	})
	for _, text := range flags.Args() {
		if i := slices.Index(texts, text); i >= 0 {
			o.operands = append(o.operands, words[i])
		}
	}
	return o
}

func (o options) last(name string) *values.Value {
	if all := o.values[name]; len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}

const helmSwitches = `install,i generate-name,g reuse-values reset-then-reuse-values reset-values dry-run atomic cleanup-on-fail create-namespace debug
	dependency-update devel disable-openapi-validation enable-dns force force-conflicts force-replace force-update help,h hide-notes hide-secret insecure-skip-tls-verify
	kube-insecure-skip-tls-verify no-hooks pass-credentials plain-http render-subchart-notes replace rollback-on-failure skip-crds
	skip-schema-validation take-ownership verify wait wait-for-jobs`

func (s scope) helmCommand(t task, words []*values.Value, stdin *values.Value) {
	o := parseOptions(words, "values,f namespace,n version repo kubeconfig kube-context post-renderer "+strings.Join(setFlags, " "), helmSwitches)
	if len(o.operands) == 4 && o.operands[0].Text() == "repo" && o.operands[1].Text() == "add" {
		s.addRepository(o.operands[2], o.operands[3])
	}
	if len(o.operands) < 2 || o.operands[0].Text() != "install" && o.operands[0].Text() != "upgrade" || o.last("dry-run") != nil {
		return
	}
	operands := o.operands[1:]
	if o.last("generate-name") != nil || len(operands) == 1 {
		operands = slices.Insert(slices.Clone(operands), 0, values.NewString(operands[0].Pos(), ""))
	}
	pos := t.tree.Pos()
	call := invocation{pos: pos, sets: o.values, unknown: partial.FirstUnknown(operands[2:]...)}
	call.postRenderer = o.last("post-renderer")
	call.context = contextOf(o.last("kubeconfig"), o.last("kube-context"))
	// An unknown word before the chart may be a flag.
	if i := slices.IndexFunc(operands, func(v *values.Value) bool { _, named := helm.ChartNamed(v.Text()); return named }); i > 1 {
		call.unknown = partial.FirstUnknown(operands...)
		operands = operands[i-1:]
	}
	call.reuse = (isTrue(o.last("reuse-values")) || isTrue(o.last("reset-then-reuse-values"))) && !isTrue(o.last("reset-values"))
	call.spec = values.NewMap(pos,
		values.F("name", operands[0]), values.F("chart", operands[1]), values.F("repository", o.last("repo")),
		values.F("namespace", cmp.Or(o.last("namespace"), call.unknown)), values.F("version", cmp.Or(o.last("version"), call.unknown)),
	)
	call.files = func() []*values.Value {
		var files []*values.Value
		for _, names := range o.values["values"] {
			for _, name := range partial.Split(names, ",") {
				files = append(files, s.input(name, stdin))
			}
		}
		return files
	}
	s.install(call)
}

func (s scope) input(name, stdin *values.Value) *values.Value {
	if name.Text() == "-" || name.Text() == "/dev/stdin" {
		return asText(cmp.Or(stdin, partial.Unknown(name.Pos(), "stdin")))
	}
	return s.onHost(name)
}

func (s scope) kubectl(words []*values.Value, stdin *values.Value) {
	o := parseOptions(words, "filename,f namespace,n patch,p from-file", "server-side force force-conflicts wait validate dry-run help,h")
	if len(o.operands) == 0 {
		return
	}
	pos := o.operands[0].Pos()
	object := func(apiVersion, kind string, name *values.Value, content values.Field) *values.Value {
		metadata := values.NewMap(pos, values.F("name", name), values.F("namespace", o.last("namespace")))
		return values.NewMap(pos, values.F("apiVersion", values.NewString(pos, apiVersion)), values.F("kind", values.NewString(pos, kind)), values.F("metadata", metadata), content)
	}
	verb := o.operands[0].Text()
	resource := ""
	if len(o.operands) > 1 {
		resource = strings.ToLower(o.operands[1].Text())
	}
	switch {
	case verb == "create" && (resource == "configmap" || resource == "cm") && len(o.operands) > 2:
		s.applyText(object("v1", "ConfigMap", o.operands[2], values.F("data", s.fromFiles(o.values["from-file"]))), nil)
	case verb == "apply" || verb == "create" || verb == "replace":
		for _, name := range o.values["filename"] {
			s.applyText(s.input(name, stdin), values.NewMap(pos, values.F("metadata", values.NewMap(pos, values.F("namespace", o.last("namespace"))))))
		}
	case verb == "patch" && strings.HasPrefix(resource, "clusterpolic") && o.last("patch") != nil:
		s.patch(object("nvidia.com/v1", "ClusterPolicy", nil, values.F("spec", patchedSpec(o.last("patch")))))
	}
}

func (s scope) fromFiles(arguments []*values.Value) *values.Value {
	var fields []values.Field
	for _, argument := range arguments {
		parts := partial.Split(argument, "=")
		name := parts[len(parts)-1]
		fields = append(fields, values.F(path.Base(parts[0].Text()), s.onHost(name)))
	}
	return values.NewMap(cmp.Or(arguments...).Pos(), fields...)
}

// patchedSpec returns what a merge patch, or a JSON patch that sets keys, puts in a spec.
func patchedSpec(text *values.Value) *values.Value {
	patch := decoded(text)
	var merged *values.Value
	for _, operation := range patch.Items() {
		keys := strings.Split(strings.TrimPrefix(operation.Get("path").Text(), "/"), "/")
		value := cmp.Or(operation.Get("value"), values.NewNull(operation.Pos()))
		if i := slices.IndexFunc(keys, func(key string) bool { return strings.Trim(key, "-0123456789") == "" }); i >= 0 {
			keys = keys[:i]
			value = partial.Unknown(operation.Pos(), "patch")
		}
		merged = values.Merge(merged, values.Nest(keys, value))
	}
	return cmp.Or(merged.Get("spec"), patch.Get("spec"), partial.Unknown(text.Pos(), "patch"))
}
