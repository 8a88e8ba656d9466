package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"gpufleet.dev/gpufleet/internal/testbed/program"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

// The groups of deploy/rbac.yaml.
const (
	readers   = "gpufleet:readers"
	operators = "gpufleet:operators"
)

// waitLimit is the timeout of each wait for a process. It is long, so that no test fails because the machine is slow.
// Where every write fails five times, apply backs off for over a minute in each step.
const waitLimit = 8 * time.Minute

// A process is one run of the binary, behind a proxy of its own.
type process struct {
	*rig
	proxy  *proxy.Proxy
	cmd    *exec.Cmd
	output syncBuffer
	exited chan struct{}
	// fate chooses the fault for each write.
	fate func(write) proxy.Fault

	// The write at breakpoint is paused until resume is called.
	breakpoint       breakpoint
	reached, resumed chan struct{}
	pausing          sync.Once
	pausedAt         string // the step of that write
	resume           func()
}

// A breakpoint is before or after the first write of a step. The step "*" matches any write except to the Lease.
type breakpoint struct {
	step  string
	after bool
}

func before(step string) breakpoint { return breakpoint{step, false} }
func after(step string) breakpoint  { return breakpoint{step, true} }

func (r *rig) command(group string, args ...string) *process {
	r.t.Helper()
	return r.commandAs(r.User("someone", group), args...)
}

func (r *rig) commandAs(user *rest.Config, args ...string) *process {
	r.t.Helper()
	path := program.Path(r.t)
	p := &process{rig: r, proxy: r.Proxy(), exited: make(chan struct{}), reached: make(chan struct{}), resumed: make(chan struct{})}
	p.resume = sync.OnceFunc(func() { close(p.resumed) })
	p.fate = func(write) proxy.Fault { return proxy.Pass }
	p.cmd = exec.Command(path, append(args, "--kubeconfig", r.Kubeconfig(p.proxy.Config(user)))...)
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	return p
}

// apply prepares a run that may strand pods and cordon every node, unless flags say otherwise.
func (r *rig) apply(flags ...string) *process {
	r.t.Helper()
	return r.command(operators, append([]string{"apply", r.fleet, "--yes", "--allow-stranded", "--max-unavailable=100%"}, flags...)...)
}

// afterShell has the process inherit what a shell's command sets up.
func (p *process) afterShell(command string) *process {
	p.cmd = exec.Command("sh", append([]string{"-c", command + ` && exec "$0" "$@"`}, p.cmd.Args...)...)
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	p.proxy.BeforeWrite(func(request proxy.Request) proxy.Fault {
		w := writeOf(request)
		if p.pauseAt(w, false) && p.ended() {
			return proxy.Drop
		}
		return p.fate(w)
	})
	p.proxy.AfterWrite(func(request proxy.Request, status int) {
		if w := writeOf(request); status < 300 {
			p.audit.written(w, p.cmd.Args)
			p.pauseAt(w, true)
		}
	})
	check(p.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // expect looks at the exit status.
		close(p.exited)
	}()
	p.t.Cleanup(func() {
		if p.kill(); p.t.Failed() {
			p.t.Logf("%s:\n%s", strings.Join(p.cmd.Args[1:], " "), p.output.String())
		}
	})
	return p
}

func (p *process) pauseAt(w write, committed bool) (paused bool) {
	at := p.breakpoint
	if at.after == committed && w.step != "" && (at.step == w.step || at.step == "*" && w.step != "lease") {
		p.pausing.Do(func() { paused = true })
	}
	if paused {
		p.pausedAt = w.step
		close(p.reached)
		<-p.resumed
	}
	return paused
}

// reaches starts the process, and reports whether it came to the breakpoint rather than to its end.
func (p *process) reaches(at breakpoint) bool {
	p.t.Helper()
	p.breakpoint = at
	p.start()
	select {
	case <-p.reached:
		return true
	case <-p.exited:
	case <-time.After(waitLimit):
		p.t.Fatalf("gpufleet neither came to %+v nor ended", at)
	}
	return false
}

// until starts the process, and pauses it at the breakpoint.
func (p *process) until(at breakpoint) *process {
	p.t.Helper()
	if !p.reaches(at) {
		p.t.Fatalf("gpufleet ended before %+v", at)
	}
	return p
}

// says lets the process go on, and waits for it to print something.
func (p *process) says(text string) *process {
	p.t.Helper()
	p.resume()
	return p.hasSaid(text)
}

// hasSaid is like says, but leaves the process paused at its breakpoint.
func (p *process) hasSaid(text string) *process {
	p.t.Helper()
	p.Eventually(func() error {
		ended := p.ended()
		if strings.Contains(p.output.String(), text) {
			return nil
		} else if ended {
			p.t.Fatalf("gpufleet ended without saying %q", text)
		}
		return fmt.Errorf("gpufleet has not said %q", text)
	})
	return p
}

func (p *process) ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// expect lets the process run to its end, with that exit status and each text in its output.
func (p *process) expect(status int, texts ...string) *process {
	p.t.Helper()
	p.resume()
	select {
	case <-p.exited:
	case <-time.After(waitLimit):
		p.t.Fatal("gpufleet did not end")
	}
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("gpufleet ended with status %d, want %d", got, status)
	}
	for _, text := range texts {
		if !strings.Contains(p.output.String(), text) {
			p.t.Errorf("gpufleet did not say %q", text)
		}
	}
	return p
}

func (p *process) expectNoWrites() {
	p.t.Helper()
	if writes := p.proxy.Writes(); len(writes) > 0 {
		p.t.Errorf("gpufleet wrote: %v", writes)
	}
}

func (p *process) signal(s os.Signal) *process {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(s))
	return p
}

// kill sends SIGKILL. A write that is paused before its breakpoint never arrives.
func (p *process) kill() {
	_ = p.cmd.Process.Signal(syscall.SIGKILL) // It may have ended by itself.
	<-p.exited
	p.resume()
}

// timesOut tests a wait that never ends. A first run reaches the wait, however slow the machine is.
// A second run, with the shortest timeouts, must then fail with texts.
func (r *rig) timesOut(wait string, texts ...string) {
	r.t.Helper()
	r.apply().start().says(wait).kill()
	r.expireLease()
	r.apply("--timeout=1s", "--drain-timeout=1s").start().expect(1, texts...)
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) Reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.buffer.Reset()
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
