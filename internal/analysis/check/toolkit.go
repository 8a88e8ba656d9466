package check

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var toolkitRules = []Rule{{
	ID: "containerd-socket", Severity: diag.Error,
	Why:   "K3s, RKE2, k0s and MicroK8s have containerd's socket in places of their own, and the toolkit cannot signal a runtime that it cannot find.",
	Fix:   "set " + nvidia.VarSocket + " in toolkit.env",
	check: eachToolkit(containerdSocket),
}, {
	ID: "containerd-config", Severity: diag.Warning,
	Why:   "The toolkit adds its runtime to containerd's config. From 1.17 it starts from what the containerd on the host's PATH prints, which on some platforms is not the config in use.",
	Fix:   "set " + nvidia.VarConfig + " and " + nvidia.VarConfigSource + " in toolkit.env as the platform needs",
	check: eachToolkit(containerdConfig),
}, {
	ID: "toolkit-paths-ignored", Severity: diag.Error,
	Why:   "The operator v25.3.3 chooses the socket and the config to mount before it reads toolkit.env, so the toolkit always gets the stock ones.",
	Fix:   "use v25.3.4 or later",
	check: eachToolkit(toolkitPathsIgnored),
}, {
	ID: "toolkit-unsuited", Severity: diag.Warning,
	Why:   "Some releases of the toolkit cannot configure some runtimes, and some operating systems cannot take the operator's toolkit at all. Every other component waits for it.",
	Fix:   "use another release of the toolkit, or the one in the node's image",
	check: eachToolkit(toolkitUnsuited),
}}

// A toolkit is the operator's container toolkit on a group of nodes whose containerd it configures.
type toolkit struct {
	site.Toolkit
	operator *site.Operator
	node     *allocation.Node
	// works is set if the dump shows that the nodes advertise GPUs under the same settings.
	works bool
}

// eachToolkit returns a check that runs where the toolkit configures containerd. Through NRI it does not.
func eachToolkit(check func(t toolkit, report Reporter)) func(*Subject, Reporter) {
	return eachNode(func(s *Subject, n *allocation.Node, report Reporter) {
		op := s.Site.Operator
		runtime, _ := distribution.Runtime(n.Seen)
		if n.RunsToolkit(op) == site.No || site.On(op.Toolkit.Enabled).And(site.On(op.NRI).Not()) != site.Yes {
			return
		}
		if runtime == "" || runtime == distribution.Containerd {
			check(toolkit{Toolkit: op.Toolkit, operator: op, node: n, works: s.servesUnderSameRuntime(n)}, report)
		}
	})
}

// servesUnderSameRuntime reports whether the nodes advertise GPUs today, and the input leaves the operator's settings for the runtime as they are.
func (s *Subject) servesUnderSameRuntime(n *allocation.Node) bool {
	if !n.Serving() || s.Observed == nil || s.Observed.Site.Operator == nil || n.Advertiser == site.External {
		return false
	}
	was := s.Observed.Site.Operator
	will := s.Site.Operator
	sameValue := func(a, b site.Fact[string]) bool { return !differ(a, b) }
	changes := differ(was.Toolkit.Enabled, will.Toolkit.Enabled) || differ(was.Toolkit.Version, will.Toolkit.Version) ||
		differ(was.CDI, will.CDI) || differ(was.NRI, will.NRI) || differ(was.RuntimeClass, will.RuntimeClass)
	return !changes && maps.EqualFunc(was.Toolkit.Env.Value, will.Toolkit.Env.Value, sameValue)
}

// socket returns the host's socket that the operator mounts.
func (t toolkit) socket() site.Fact[string] {
	f := t.Variable(nvidia.VarSocket)
	f.Value = path.Clean(cmp.Or(f.Value, distribution.StockSocket))
	if rest, linked := strings.CutPrefix(f.Value, "/var/run/"); linked {
		f.Value = "/run/" + rest
	}
	return f
}

func (t toolkit) config() site.Fact[string] {
	f := t.Variable(nvidia.VarConfig, "RUNTIME_CONFIG")
	f.Value = path.Clean(cmp.Or(f.Value, distribution.StockConfig))
	return f
}

// note quotes a variable, or says at the operator's values that it is not set.
func (t toolkit) note(variable site.Fact[string]) diag.Note {
	if variable.Pos.IsDefault() {
		return diag.Notef(t.operator.Pos, "%s is not set", variable.Path)
	}
	return variable.Note()
}

// signals reports whether the toolkit restarts containerd through its socket.
func (t toolkit) signals() bool {
	mode := t.Variable("RUNTIME_RESTART_MODE", "CONTAINERD_RESTART_MODE")
	return mode.Known && (mode.Value == "" || mode.Value == "signal")
}

func (t toolkit) missesSocketOf(m distribution.Match) bool {
	return m.Socket != "" && t.signals() && site.Is(t.socket(), m.Socket) == site.No
}

func containerdSocket(t toolkit, report Reporter) {
	socket := t.socket()
	owners := distribution.OwnerOf(socket.Value)
	report = report.Citing(t.note(socket))
	m, found := distribution.Find(t.node.Seen, func(m distribution.Match) bool { return m.Socket != "" })
	if !found {
		if seen := t.node.Seen; seen != nil && seen.Status.NodeInfo.KubeletVersion != "" && len(owners) > 0 && t.signals() && !t.node.Serving() {
			report.Citing(diag.Notef(seen.Pos, "kubeletVersion: %s", seen.Status.NodeInfo.KubeletVersion)).Fixf("remove %s from toolkit.env", nvidia.VarSocket).
				Warnf("the toolkit looks for containerd at %s, which is where %s has it, and the nodes do not run that", socket.Value, strings.Join(owners, " or "))
		}
		return
	}
	if !t.missesSocketOf(m) || m.MayUseStockPaths && t.works {
		return
	}
	report = report.Citing(m.Note()).Fixf("set %s in toolkit.env", strings.Join(variablesFor(m), " and "))
	because := ""
	if unread := t.Variable("RUNTIME_SOCKET"); unread.Value != "" && socket.Pos.IsDefault() {
		report = report.Citing(unread.Note())
		because = ": the operator mounts the socket that " + nvidia.VarSocket + " names, whatever RUNTIME_SOCKET says"
	}
	// Under a host's own toolkit, the nodes can work although the operator's never reaches containerd.
	mayBeRight := t.works || m.MayUseStockPaths && len(owners) == 0 || m.UsesHostContainerd() && t.node.Serving()
	report.Reportf(errorIf(!mayBeRight), "the toolkit looks for containerd at %s, and %s has it at %s%s", socket.Value, m.Name, m.Socket, because)
}

// variablesFor returns what toolkit.env needs on a distribution.
func variablesFor(m distribution.Match) []string {
	all := []string{nvidia.VarSocket + "=" + m.Socket, nvidia.VarConfig + "=" + m.Config, nvidia.VarConfigSource + "=" + m.ConfigSource.Value}
	return slices.DeleteFunc(all, func(variable string) bool { return strings.HasSuffix(variable, "=") })
}

func containerdConfig(t toolkit, report Reporter) {
	for _, m := range distribution.Of(t.node.Seen) {
		switch config := t.config(); {
		case m.HidesContainerd && strings.HasSuffix(config.Value, ".tmpl") && !nvidia.ToolkitOf(t.Version.Value).AsksContainerd:
			// This shows only at the next restart, so it counts on a node that works.
			report.Citing(t.note(config), t.Version.Note(), m.Note()).
				Fixf("name the file without .tmpl, unless the template already has all of %s's own config", m.Name).
				Warnf("this toolkit writes its runtime alone into %s, from which %s makes containerd's whole config when it restarts", config.Value, m.Name)
		case t.works || t.missesSocketOf(m):
			continue // The fix for the socket names the other variables too.
		case m.Config != "" && site.Is(config, distribution.StockConfig) == site.Yes:
			report.Citing(t.note(config), m.Note()).Fixf("set %s in toolkit.env", strings.Join(variablesFor(m), " and ")).
				Warnf("the toolkit adds its runtime to %s, which %s does not read", config.Value, m.Name)
		case m.ConfigSource.Affects(t.node.Seen):
			configSource(t, m, report)
		}
	}
}

func configSource(t toolkit, m distribution.Match, report Reporter) {
	release := nvidia.ToolkitOf(t.Version.Value)
	need := m.ConfigSource
	spared := need.OnlyWithDropIn && !release.HasDropIn || need.OnlyWithoutDropIn && release.HasDropIn
	// toolkit-unsuited reports a release that does not start.
	if !release.AsksContainerd || spared || release.NeedsContainerd && m.HidesContainerd {
		return
	}
	source := t.Variable("RUNTIME_CONFIG_SOURCES", nvidia.VarConfigSource)
	readsFile := release.HasDropIn && strings.HasPrefix(source.Value, "file")
	namesContainerd := m.HidesContainerd && site.Is(t.Variable("RUNTIME_EXECUTABLE_PATH"), "") != site.Yes
	if !source.Known || readsFile || namesContainerd {
		return
	}
	var steps []string
	if !release.HasDropIn {
		report = report.Citing(t.Version.Note())
		steps = append(steps, "use the toolkit "+nvidia.ToolkitHasDropIn+" or later")
	}
	if need.Value != "" && source.Value != need.Value {
		steps = append(steps, "set "+nvidia.VarConfigSource+"="+need.Value+" in toolkit.env")
	}
	report.Citing(t.note(source), m.Note()).Fixf("%s", strings.Join(steps, ", and ")).
		Warnf("the toolkit takes its base config from the containerd on the host's PATH, which %s", need.Harm)
}

func toolkitPathsIgnored(t toolkit, report Reporter) {
	version := t.operator.Version
	if release, exact := nvidia.For(site.OperatorChart, version.Value); !exact || !release.IgnoresToolkitPaths {
		return
	}
	for _, setting := range []struct {
		given site.Fact[string]
		stock string
	}{{t.socket(), distribution.StockSocket}, {t.config(), distribution.StockConfig}} {
		if site.Is(setting.given, setting.stock) == site.No {
			report.Citing(version.Note(), setting.given.Note()).
				Reportf(errorIf(!t.works), "the operator %s ignores %s, and gives the toolkit %s", version.Value, setting.given.Path, setting.stock)
			return
		}
	}
}

func toolkitUnsuited(t toolkit, report Reporter) {
	if t.works {
		return
	}
	release := nvidia.ToolkitOf(t.Version.Value)
	if !release.ReadsConfigV3 && distribution.HasConfigV3(t.node.Seen) {
		report.Citing(t.Version.Note(), distribution.RuntimeNote(t.node.Seen)).Fixf("use the toolkit %s or later, by toolkit.version or a newer chart", nvidia.ToolkitReadsConfigV3).
			Warnf("the toolkit %s refuses version 3 of containerd's config, which containerd 2 uses", t.Version.Value)
	}
	for _, m := range distribution.Of(t.node.Seen) {
		switch {
		case m.ReadOnly:
			report.Citing(t.Enabled.Note(), m.Note()).Fixf("set toolkit.enabled: false, and use the toolkit of the node's image").
				Warnf("the toolkit cannot change containerd's config on %s", m.Name)
		case !strings.Contains(t.Version.Value, m.ToolkitVariant) && t.Version.Known:
			report.Citing(t.Enabled.Note(), t.Version.Note(), m.Note()).
				Fixf("set toolkit.enabled: false if the node's image has one, or else a toolkit.version that ends in -%s", m.ToolkitVariant).
				Warnf("the operator's toolkit needs a newer C library than %s has", m.Name)
		case release.NeedsContainerd && m.HidesContainerd:
			report.Citing(t.Version.Note(), m.Note()).Fixf("use the toolkit %s or later, by toolkit.version or a newer chart", nvidia.ToolkitFallsBack).
				Warnf("the toolkit %s does not start on %s, whose containerd is not on the host's PATH", t.Version.Value, m.Name)
		}
	}
}
