package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// inputFlags are the flags of every command that reads a cluster's set-up.
type inputFlags struct {
	request engine.Request
	live    bool
}

// add registers the flags. A command that does not always read the live cluster also gets --live.
func (f *inputFlags) add(cmd *cobra.Command, live loader.LiveMode) {
	flags := cmd.Flags()
	r := &f.request
	r.Live = live
	f.addLayers(cmd)
	if live != loader.Live {
		flags.BoolVar(&f.live, "live", false, "read the kubeconfig's cluster in place of a dump")
	}
	addClusterFlags(cmd, &r.Kube, &r.Cloud)
	flags.StringSliceVar(&r.Ignore, "ignore", nil, "drop the findings of a `RULE`; may be repeated")
}

// addLayers registers --cluster and --set, which choose a fleet's layers of values.
func (f *inputFlags) addLayers(cmd *cobra.Command) {
	flags := cmd.Flags()
	r := &f.request
	flags.StringVar(&r.Cluster, "cluster", "", "the `NAME` of the cluster to use, if the input has several")
	flags.StringArrayVar(&r.Set, "set", nil, "set a fleet's `KEY=VALUE` over all its layers, as Helm does; may be repeated")
}

// addClusterFlags registers the flags that name a cluster and its cloud's files.
func addClusterFlags(cmd *cobra.Command, cluster *kube.Options, files *cloud.Files) {
	flags := cmd.Flags()
	flags.StringVar(&cluster.Kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` to use")
	flags.StringVar(&cluster.Context, "context", "", "the kubeconfig context `NAME`, in place of the fleet's or the current one")
	*files = cloud.Files{}
	for _, provider := range cloud.Providers {
		flags.Var(&cloudFile{files: *files, flag: provider.Flag}, provider.Flag, provider.Help)
	}
}

// A fileName is a flag value that rejects the empty string, which usually comes from an unset shell variable.
type fileName string

func (f *fileName) String() string { return string(*f) }
func (*fileName) Type() string     { return "string" }

func (f *fileName) Set(name string) error {
	if name == "" {
		return errors.New("it names no file")
	}
	*f = fileName(name)
	return nil
}

// A cloudFile is a fileName that also records itself in files, under its flag's name.
type cloudFile struct {
	fileName
	files cloud.Files
	flag  string
}

func (f *cloudFile) Set(name string) error {
	f.files[f.flag] = name
	return f.fileName.Set(name)
}

// addEach registers --each, for the commands that walk directories.
func (f *inputFlags) addEach(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.request.Each, "each", "", "treat each match of `GLOB` in a directory, such as 'clusters/*', as one cluster")
}

// requestFor returns the request to read the paths according to the flags.
func (f *inputFlags) requestFor(cmd *cobra.Command, paths []string) (engine.Request, error) {
	r := f.request
	for _, id := range r.Ignore {
		switch rule, nearest, found := check.Lookup(id); {
		case !found:
			return r, fmt.Errorf("--ignore: there is no rule %q; the nearest is %s", id, nearest)
		case rule.Mandatory:
			return r, fmt.Errorf("--ignore: the rule %s cannot be ignored", id)
		}
	}
	r.Paths = paths
	r.Stdin = cmd.InOrStdin()
	if f.live {
		r.Live = loader.Live
	}
	namesCluster := r.Kube.Context != "" || r.Kube.Kubeconfig != ""
	if namesCluster && r.Live == loader.Offline && !slices.ContainsFunc(paths, snapshot.InConfigMap) {
		return r, errors.New("--kubeconfig and --context say which cluster --live reads, and --live is not given")
	}
	return r, nil
}

// load reads and checks the paths according to the flags, and prints any warnings.
func (f *inputFlags) load(cmd *cobra.Command, paths []string) (*engine.Result, error) {
	r, err := f.requestFor(cmd, paths)
	if err != nil {
		return nil, err
	}
	result, err := engine.Load(cmd.Context(), r)
	if err != nil {
		return nil, err
	}
	printWarnings(cmd, result.Warnings)
	for _, s := range result.NotJudged {
		if s.Deployed && cmd.Name() != "check" {
			printWarnings(cmd, []string{"not read: " + s.String()})
		}
	}
	return result, nil
}

func printWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		cmd.PrintErrln("warning:", view.Safe(warning))
	}
}

// A format is the value of -o.
type format struct {
	name    string
	choices []string
}

func (f *format) add(cmd *cobra.Command, choices ...string) {
	f.name = choices[0]
	f.choices = choices
	cmd.Flags().VarP(f, "output", "o", "the `FORMAT`: "+strings.Join(choices, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return f.name }
func (f *format) Type() string   { return "string" }

func (f *format) Set(name string) error {
	if !slices.Contains(f.choices, name) {
		return fmt.Errorf("it must be one of %s", strings.Join(f.choices, ", "))
	}
	f.name = name
	return nil
}

// stopOnErrors prints the findings to standard error. If any is an error, it fails
// with a message that ends in consequence.
func stopOnErrors(cmd *cobra.Command, findings diag.Findings, consequence string) error {
	stderr := cmd.ErrOrStderr()
	if err := view.Findings(stderr, styleFor(stderr), findings); err != nil {
		return err
	}
	if !findings.HasErrors() {
		return nil
	}
	return exitError{exitFinding, fmt.Errorf("%s; %s", diag.Count(findings.Count(diag.Error), "error"), consequence)}
}
