package controlplane

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func startProcess(dir, program string, args ...string) (*process, error) {
	return start(dir, exec.Command(program, args...))
}

// Run starts a further program in dir, which dies with the test process as the control plane's do.
// stop ends it, and returns what it printed.
func Run(dir string, cmd *exec.Cmd) (stop func() string, err error) {
	p, err := start(dir, cmd)
	if err != nil {
		return nil, err
	}
	return func() string {
		p.kill()
		log, _ := os.ReadFile(p.log)
		return string(log)
	}, nil
}

func start(dir string, cmd *exec.Cmd) (*process, error) {
	log, err := os.Create(filepath.Join(dir, filepath.Base(cmd.Path)+".log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	p := &process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, log, log
	p.cmd.SysProcAttr = dieWithParent()

	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the starting thread ends, so keep that
		// thread for as long as the child lives.
		runtime.LockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // process.err reports every exit, whatever its status.
		}
	}()
	return p, <-started
}

// err is nil while the process runs, and afterwards quotes the end of its log.
func (p *process) err() error {
	select {
	case <-p.exited:
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s ended (%s):\n%s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, log[max(0, len(log)-2000):])
	default:
		return nil
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has already ended.
	<-p.exited
}

// freePorts returns n distinct loopback ports that were free a moment ago.
func freePorts(n int) ([]int, error) {
	var ports []int
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
