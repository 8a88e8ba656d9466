// Package controlplane runs a real etcd, kube-apiserver, kube-scheduler and
// kube-controller-manager on loopback.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Options choose the programs and their feature gates.
type Options struct {
	// Assets is the folder that contains the four programs.
	Assets string
	// GateOff turns the feature gate DRAExtendedResource off. Kubernetes 1.37 refuses that.
	GateOff bool
	// BetaDRA, such as "v1beta1", is served in place of resource.k8s.io/v1. The scheduler and the controller manager
	// need v1, so they do not run.
	BetaDRA string
}

// A Plane is a running control plane.
type Plane struct {
	options   Options
	dir       string
	admin     *rest.Config
	processes []*process
	builtIn   sets.Set[types.UID]
}

// Start returns once the API server is ready. The scheduler and the controllers
// catch up with whatever is created meanwhile.
func Start(ctx context.Context, options Options) (*Plane, error) {
	for attempt := 1; ; attempt++ {
		dir, err := os.MkdirTemp("", "gpufleet-controlplane-")
		if err != nil {
			return nil, err
		}
		p := &Plane{options: options, dir: dir}
		if err = p.start(ctx); err == nil {
			return p, nil
		}
		err = errors.Join(err, p.Stop())
		// Another process can take a port between freePorts and its use.
		if attempt == 3 || !strings.Contains(err.Error(), "address already in use") {
			return nil, fmt.Errorf("starting the control plane: %w", err)
		}
	}
}

// Admin returns the configuration of a cluster administrator.
func (p *Plane) Admin() *rest.Config { return rest.CopyConfig(p.admin) }

// Err returns an error for each program that has exited, with the end of its log.
func (p *Plane) Err() error {
	var errs []error
	for _, process := range p.processes {
		errs = append(errs, process.err())
	}
	return errors.Join(errs...)
}

// Stop kills the programs and removes their files.
func (p *Plane) Stop() error {
	for _, process := range slices.Backward(p.processes) {
		process.kill()
	}
	return os.RemoveAll(p.dir)
}

func (p *Plane) start(ctx context.Context) error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcd, peer := fmt.Sprintf("http://127.0.0.1:%d", ports[0]), fmt.Sprintf("http://127.0.0.1:%d", ports[1])
	if p.admin, err = writeCredentials(p.dir, fmt.Sprintf("https://127.0.0.1:%d", ports[2])); err != nil {
		return err
	}
	gate := fmt.Sprintf("--feature-gates=DRAExtendedResource=%t", !p.options.GateOff)
	flags := apiServerFlags(gate, etcd, ports[2])
	if beta := p.options.BetaDRA; beta != "" {
		flags = append(flags, "--runtime-config=resource.k8s.io/v1=false,resource.k8s.io/"+beta+"=true")
	}
	if err := errors.Join(p.run("etcd", etcdFlags(etcd, peer)), p.run("kube-apiserver", flags)); err != nil {
		return err
	}
	if err := p.awaitReady(ctx); err != nil {
		return err
	}
	if err := p.noteBuiltIn(ctx); err != nil {
		return err
	}
	if p.options.BetaDRA != "" {
		return nil
	}
	return errors.Join(p.run("kube-scheduler", clientFlags(gate)), p.run("kube-controller-manager", controllerFlags(gate, p.dir)))
}

func (p *Plane) run(program string, flags []string) error {
	path, err := filepath.Abs(filepath.Join(p.options.Assets, program))
	if err != nil {
		return err
	}
	process, err := startProcess(p.dir, path, flags...)
	if err != nil {
		return err
	}
	p.processes = append(p.processes, process)
	return nil
}

func (p *Plane) awaitReady(ctx context.Context) error {
	client, err := kubernetes.NewForConfig(p.admin)
	if err != nil {
		return err
	}
	var unready error
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*time.Minute, false, func(ctx context.Context) (bool, error) {
		unready = client.RESTClient().Get().AbsPath("/readyz").Timeout(10 * time.Second).Do(ctx).Error()
		return unready == nil, p.Err()
	})
	if err != nil {
		return errors.Join(err, unready)
	}
	return nil
}
