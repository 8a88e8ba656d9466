package sim

import "time"

// Delays are the real parts' latencies, scaled down.
type Delays struct {
	PodStart     time.Duration // from binding to running
	PodStop      time.Duration // from deletion to gone
	Register     time.Duration // from a Ready advertiser to its devices
	NodeStatus   time.Duration // from the device manager to allocatable; really up to 10 s
	CapacityWipe time.Duration // from a stopped plugin to capacity 0; really 5 min
	SliceWipe    time.Duration // from a stopped DRA plugin to no ResourceSlices; really 30 s
	MountSync    time.Duration // from a ConfigMap to a running pod's files; really about 1 min
	Features     time.Duration // from the hardware to feature labels; really up to 1 min
	MIGStep      time.Duration // between the steps of a MIG run
	Reboot       time.Duration

	DriverLoad     time.Duration // from the end of the driver manager to loaded modules; really minutes
	CrashLoop      time.Duration // from a driver pod's first failure to its eleventh restart; really over 30 min
	UpgradeRequeue time.Duration // between the upgrade controller's passes, if no event wakes it; really 2 min
}

// DefaultDelays are the delays of a new Sim.
func DefaultDelays() Delays {
	const ms = time.Millisecond
	return Delays{
		PodStart: 20 * ms, PodStop: 20 * ms, Register: 50 * ms, NodeStatus: 50 * ms,
		CapacityWipe: 1000 * ms, SliceWipe: 700 * ms, MountSync: 200 * ms,
		Features: 50 * ms, MIGStep: 30 * ms, Reboot: 500 * ms,
		DriverLoad: 50 * ms, CrashLoop: 300 * ms, UpgradeRequeue: 300 * ms,
	}
}

// SetDelays replaces the delays, also for waits that have already begun.
func (s *Sim) SetDelays(delays Delays) {
	defer s.wakeAll()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delays = delays
}

// Faults are the injected faults of one node. The zero value is a healthy node.
type Faults struct {
	// MIGAbsent keeps the MIG manager's container from running.
	MIGAbsent bool
	// MIGHold pauses a MIG run before this step, until it is cleared.
	MIGHold MIGStep
	// MIGFails makes creating instances fail, which leaves those GPUs empty.
	MIGFails bool
	// MIGWrongDevices makes a run create one instance too few on each GPU that it partitions, and report success.
	MIGWrongDevices bool
	// MIGNeedsReboot makes a change of MIG mode wait for a reboot, which the
	// manager performs only under WITH_REBOOT.
	MIGNeedsReboot bool

	// MountsLag freezes the ConfigMap files of running pods. New pods get current ones.
	MountsLag bool
	// NeverAdvertises makes an advertiser look Ready and never register its devices.
	NeverAdvertises bool
	// UnhealthyDevice makes the device plugin report one device of each resource as unhealthy.
	UnhealthyDevice bool
	// StaleSlices keeps the node's ResourceSlice as it is, whatever the DRA plugin does.
	StaleSlices bool
	// NoMPSBinary makes the MPS control daemon look Ready and never answer.
	NoMPSBinary bool

	// DriverFails makes the operator's driver crash before it loads, if the name of its image contains this text.
	DriverFails string
	// DriverHangs keeps the operator's driver from loading, without a crash.
	DriverHangs bool
	// ValidationHangs stops the ten minutes for which a driver upgrade waits for the validator.
	ValidationHangs bool

	// CUDAFails makes the CUDA sample exit with an error, and CUDAHangs keeps it running.
	CUDAFails, CUDAHangs bool

	// NotReady stops the kubelet. Running containers carry on.
	NotReady bool
	// PodsLinger keeps deleted pods, other than those of DaemonSets, terminating.
	PodsLinger bool
}

// SetFaults replaces a node's faults. They can be set before the node exists, and remain after it is deleted.
func (s *Sim) SetFaults(node string, faults Faults) {
	defer s.wake(node)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[node] = faults
}

// Reboot power-cycles a node, and reports whether it exists. The node is
// NotReady for a while, loses its MIG instances and starts every container afresh.
func (s *Sim) Reboot(node string) bool {
	m := s.machine(node)
	if m != nil {
		m.rebootAsked.Store(true)
		m.loop.wake()
	}
	return m != nil
}

func (s *Sim) faultsOf(node string) Faults {
	_, faults := s.settings(node)
	return faults
}

func (s *Sim) settings(node string) (Delays, Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.delays, s.faults[node]
}
