package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/chart"
	"gpufleet.dev/gpufleet/internal/trust/deployed"
	"gpufleet.dev/gpufleet/internal/trust/fence"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

type fenceFlags struct {
	inputFlags
	archives deployed.Archives
	// actor and name override the fleet's.
	actor, name                      string
	target, rendered, namespace, out string
}

// fleetOnlyFlags apply to a fleet, and not to manifests.
var fleetOnlyFlags = []string{"target", "pins", "chart", "rendered", "cluster", "set", "live", "kubeconfig", "context"}

func newChartFence() *cobra.Command {
	var f fenceFlags
	cmd := &cobra.Command{
		Use:   "fence (FLEET [DUMP] --target TARGET | MANIFESTS...)",
		Short: "Write admission policies and RBAC that stop a GitOps controller from extending a chart's rights",
		Long: `Fence runs helm template on the charts' archives, as the target would install
them. The actor is the service account that syncs the rendered folder. Under Flux,
the accounts of gpu.flux.serviceAccountName are actors too. It writes two files:

  1-policies.yaml  admission policies that keep each role and binding as it was
                   reviewed, limit the actor to those roles and bindings, and
                   limit the actor and the upgrade hook to the GPU CRDs
  2-grants.yaml    the actor's rights to sync the manifests

An administrator applies them in that order. Without --out it prints both. It
exits with 1 if the manifests give the actor a way around the policies.

A render keeps what is in use, so give fence the same cluster and folder.

In place of a fleet it reads everything that the actor syncs, as helm template
prints it, from files, directories or - for standard input.`,
		Example: `  gpufleet chart fence my-fleet --target argocd --actor argocd/gpu-deployer --pins derived/chart-pins.yaml --out fence
  helm template gpu-operator derived/gpu-operator-v26.7.0.tgz -n gpu-operator --include-crds |
    gpufleet chart fence - --actor argocd/gpu-deployer --out fence`,
		Args: argCount(1, -1),
		RunE: f.run,
	}
	flags := cmd.Flags()
	f.addLayers(cmd)
	flags.BoolVar(&f.live, "live", false, "read the kubeconfig's cluster in place of a dump")
	addClusterFlags(cmd, &f.request.Kube, &f.request.Cloud)
	addTarget(cmd, &f.target, "", "the `TARGET` that installs the fleet", installTargets())
	flags.Var((*fileName)(&f.archives.Pins), "pins", "the pins `FILE` that names the charts' archives (default "+chart.PinsName+")")
	flags.StringArrayVar(&f.archives.Files, "chart", nil, "the `ARCHIVE` of a chart that is not pinned; may be repeated")
	flags.Var((*fileName)(&f.rendered), "rendered", "the `DIR` that render writes to")
	flags.StringVar(&f.actor, "actor", "", "the service `ACCOUNT` that syncs the manifests, as NAMESPACE/NAME, in place of gpu.fence.actor")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the `NAMESPACE` for manifests that have none")
	flags.StringVar(&f.name, "name", fleet.DefaultFenceName, "the `NAME` of the policies and grants, in place of gpu.fence.name")
	flags.Var((*fileName)(&f.out), "out", "write the two files to `DIR`")
	return cmd
}

func (f *fenceFlags) parseActor() (fence.Actor, error) {
	actor, err := fence.ParseActor(f.actor)
	if err != nil {
		return actor, fmt.Errorf("--actor: %w", err)
	}
	return actor, nil
}

func (f *fenceFlags) fromManifests(cmd *cobra.Command, args []string) (*fence.Fence, error) {
	if i := slices.IndexFunc(fleetOnlyFlags, cmd.Flags().Changed); i >= 0 {
		return nil, fmt.Errorf("--%s is for a fleet, and %s is none", fleetOnlyFlags[i], args[0])
	}
	if f.actor == "" {
		return nil, errors.New("--actor must name the service account that syncs the manifests")
	}
	actor, err := f.parseActor()
	if err != nil {
		return nil, err
	}
	documents, err := fence.Read(args, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	return fence.New(fence.Options{Name: f.name}, fence.Part{Actor: actor, Namespace: f.namespace, Documents: documents})
}

// loadFleet evaluates and renders one cluster.
func (f *fenceFlags) loadFleet(cmd *cobra.Command, args []string) (*engine.Cluster, *render.Folder, error) {
	if f.namespace != "" {
		return nil, nil, errors.New("--namespace is for manifests; a fleet has the namespace of each chart")
	}
	target, err := targetNamed(f.target, installTargets())
	if err != nil {
		return nil, nil, err
	}
	if err := deployed.CheckTarget(target); err != nil {
		return nil, nil, err
	}
	if f.rendered != "" {
		if _, err := os.Stat(f.rendered); err != nil {
			return nil, nil, fmt.Errorf("--rendered: %w", err)
		}
	}
	f.request.NeedsFleet = true
	f.request.Render = &engine.Rendering{Target: target, Dir: f.rendered, KeepEvaluation: true}
	result, err := f.load(cmd, args)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := result.One()
	if err != nil {
		return nil, nil, err
	}
	// Other findings are for render to report, since the fence comes first and does not depend on them.
	misread := slices.DeleteFunc(result.Findings(), func(f diag.Finding) bool { return !check.InvalidatesFleet(f) })
	if err := stopOnErrors(cmd, misread, "nothing was written"); err != nil {
		return nil, nil, err
	}
	folders, err := result.Folders()
	if err != nil {
		return nil, nil, err
	}
	return cluster, folders[0], nil
}

// fromFleet also returns what the user should know besides the findings.
func (f *fenceFlags) fromFleet(cmd *cobra.Command, args []string) (result *fence.Fence, notes []string, err error) {
	cluster, folder, err := f.loadFleet(cmd, args)
	if err != nil {
		return nil, nil, err
	}
	req := deployed.Request{Cluster: cluster.Result, Folder: folder, Archives: f.archives}
	if declared := cluster.Fleet.Spec.Fence; declared != nil {
		req.Settings = *declared
	}
	if cmd.Flags().Changed("name") {
		req.Settings.Name = f.name
	}
	if cmd.Flags().Changed("actor") {
		actor, err := f.parseActor()
		if err != nil {
			return nil, nil, err
		}
		req.Settings.Actor = actor.String()
	}
	if declared := cluster.Fleet.Spec.Fence; declared == nil || declared.Actor != req.Settings.Actor || declared.Name != req.Settings.Name {
		notes = append(notes, howToDeclare(req.Settings))
	}
	if req.Settings.Actor == "" {
		notes = append(notes, "The Kustomization is not restricted, so a commit can still drop serviceAccountName. "+
			"Give it a service account, and name that in gpu.fence.actor.")
	}
	result, err = deployed.Fence(cmd.Context(), req)
	return result, notes, err
}

func howToDeclare(f fleet.Fence) string {
	var keys []string
	if f.Actor != "" {
		keys = append(keys, "actor: "+f.Actor)
	}
	if f.Name != "" {
		keys = append(keys, "name: "+f.Name)
	}
	return fmt.Sprintf("Set gpu.fence: {%s} in the fleet, so that plan and render can say without a cluster when a change needs a new fence.", strings.Join(keys, ", "))
}

func isFleet(path string) bool {
	repo, err := fleet.Open(path)
	return repo != nil || err != nil
}

func (f *fenceFlags) run(cmd *cobra.Command, args []string) (err error) {
	var result *fence.Fence
	var notes []string
	if slices.ContainsFunc(args, isFleet) {
		result, notes, err = f.fromFleet(cmd, args)
	} else {
		result, err = f.fromManifests(cmd, args)
	}
	if err != nil {
		return err
	}
	if err := stopOnErrors(cmd, result.Findings, "nothing was written"); err != nil {
		return err
	}
	stdout := cmd.OutOrStdout()
	if f.out == "" || f.out == "-" {
		_, err := stdout.Write(slices.Concat(result.Policies, result.Grants))
		printWarnings(cmd, notes)
		return err
	}
	policies, grants, err := fence.Write(f.out, result)
	if err != nil {
		return err
	}
	return view.Fenced(stdout, styleFor(stdout), result, policies, grants, notes)
}
