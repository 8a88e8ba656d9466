package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/deployed"
	"gpufleet.dev/gpufleet/internal/ui/view"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// planCommands returns the commands that a plan needs, with the flags that the plan was given. They
// all read the live cluster, because a dump may be out of date when they run.
func planCommands(cmd *cobra.Command, args []string, c *engine.Cluster, p *plan.Plan, to installer, saved string) (view.PlanCommands, error) {
	// If the Helm target renders any file then so does every target, so Helm's folder
	// shows whether there is anything to install.
	folder, err := render.Helm.Render(render.Input{Result: c.Result})
	if err != nil {
		return view.PlanCommands{}, err
	}
	connecting := givenFlags(cmd, "kubeconfig", "context")
	source := slices.Concat([]string{fleetPath(args), "--cluster", c.Name}, connecting)
	for _, provider := range cloud.Providers {
		source = append(source, givenFlags(cmd, provider.Flag)...)
	}
	source = append(source, givenFlags(cmd, "ignore", "set")...)
	moving := givenFlags(cmd, "nodes", "pool", "parallel", "max-unavailable", "evict",
		"force", "delete-emptydir-data", "include-cordoned", "allow-stranded")
	rendering := slices.Concat([]string{"gpufleet", "render"}, source, []string{"--live"}, to.flags())

	commands := view.NoCommands()
	// A GitOps controller removes a quota only when it prunes.
	removesQuota := slices.ContainsFunc(p.Of(change.KindQuota), func(d change.Difference) bool { return d.After == "" })
	if p.NeedsHold() {
		commands.Hold = []string{shellLine(slices.Concat([]string{"gpufleet", "apply"}, source, []string{"--hold-drivers"})...)}
	}
	if len(folder.Files) > 0 && p.NeedsInstall() {
		commands.Widen = []string{shellLine(rendering...)}
		commands.Widen = append(commands.Widen, fenceCommands(cmd, args, c, p, to)...)
		commands.Widen = append(commands.Widen, to.steps(removesQuota)...)
		if to.target == render.Helm {
			commands.Install = append(commands.Install, folder.Commands...)
		}
	}
	if len(folder.Files) > 0 && len(p.Pruned) > 0 {
		commands.Narrow = append([]string{shellLine(append(rendering, "--narrow")...)}, to.steps(true)...)
		if p.PruneOutdatesDriver {
			commands.Narrow = append(commands.Narrow, shellLine(slices.Concat([]string{"gpufleet", "apply"}, source)...))
		}
	}
	if !p.MovesNodes() {
		return commands, nil
	}
	if saved != "" {
		if c.Fleet.Context != "" && !cmd.Flags().Changed("context") {
			connecting = append(connecting, "--context="+c.Fleet.Context)
		}
		source = append([]string{"--plan", saved}, connecting...)
	}
	commands.Move = []string{shellLine(slices.Concat([]string{"gpufleet", "apply"}, source, moving)...)}
	return commands, nil
}

// fenceCommands returns the steps between a render and its install, if the plan needs a new fence.
func fenceCommands(cmd *cobra.Command, args []string, c *engine.Cluster, p *plan.Plan, to installer) []string {
	outdated := slices.ContainsFunc(p.Findings, func(f diag.Finding) bool { return f.Rule == check.RuleFenceOutdated })
	if !outdated || deployed.CheckTarget(to.target) != nil {
		return nil
	}
	words := slices.Concat([]string{"gpufleet", "chart", "fence", fleetPath(args), "--cluster", c.Name}, givenFlags(cmd, "kubeconfig", "context", "set"),
		[]string{"--live", "--target", to.target.Name, "--rendered", to.dir}, check.FenceFlags(c.Fleet, c.Observed), []string{"--out", "fence"})
	return []string{"# Add --pins or --chart for the charts' archives. An administrator applies the new fence, as its output says.", shellLine(words...)}
}

// fleetPath returns the argument that is the fleet. The fleet and the dump may come in either order.
func fleetPath(args []string) string {
	i := slices.IndexFunc(args, func(path string) bool {
		info, err := os.Stat(filepath.Join(path, "fleet"))
		return err == nil && info.IsDir()
	})
	path := args[max(i, 0)]
	if strings.HasPrefix(path, "-") {
		return "./" + path
	}
	return path
}

// givenFlags returns, as command-line words, each of the named flags that the user
// set. Credentials in --set are masked.
func givenFlags(cmd *cobra.Command, names ...string) []string {
	var words []string
	for _, name := range names {
		flag := cmd.Flags().Lookup(name)
		if !flag.Changed {
			continue
		}
		value := flag.Value.String()
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		}
		if name == "set" {
			value = fleet.WithoutCredentials(value)
		}
		if value == flag.NoOptDefVal && value != "" {
			words = append(words, "--"+name)
		} else {
			words = append(words, "--"+name+"="+value)
		}
	}
	return words
}

func shellLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = render.Quote(word)
	}
	return strings.Join(quoted, " ")
}
