package e2e

import (
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/proxy"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

func acceptFaults(t *testing.T, a *acceptRig) {
	a.run(t, "records a sample that fails, and names its node only if told to", func(t *testing.T, a *acceptRig) {
		a.fault(sim.Faults{CUDAFails: true})
		a.accept().start().expect(1, "uncorrectable ECC error on node-a").expectLeft()
		record := a.verify(evidence.RecordsFailure, a.fleet)
		expectResults(t, record, "plain/gpu failed the sample exited with status 1")
		if r := record.Results[0]; r.Nodes != nil || r.Detail != "" {
			t.Errorf("the evidence has %+v", r)
		}
		a.accept("--full").start().expect(1)
		if r := a.verify(evidence.RecordsFailure).Results[0]; len(r.Nodes) != 1 || r.Nodes[0] != "node-a" || !strings.Contains(r.Detail, "ECC") {
			t.Errorf("the full evidence has %+v", r)
		}
	})
	// The deadline decides, whatever phase the kubelet reports for the stopped pod.
	a.run(t, "fails a sample that outlasts its deadline", func(_ *testing.T, a *acceptRig) {
		a.fault(sim.Faults{CUDAHangs: true})
		a.accept("--timeout=2s").start().expect(1, "after 2s").expectLeft()
		a.verify(evidence.RecordsFailure)
	})
	a.run(t, "gives way to a user's pod, and does not call that a failure", func(t *testing.T, a *acceptRig) {
		run, _ := a.hung()
		a.occupy("trainer", "containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 2}}}]")
		run.expect(1, "no class could be tested").expectLeft()
		a.AwaitRunning("ml", "trainer")
		expectResults(t, a.verify(evidence.Incomplete, "--allow-untested"), "plain/gpu not-tested its pod was preempted or evicted")
	})
	a.run(t, "writes unsigned evidence without a key", func(_ *testing.T, a *acceptRig) {
		a.command(acceptors, "accept", a.fleet, "--out", a.evidence).start().expect(0, "unsigned")
		a.verify(evidence.Unsigned)
	})
	a.run(t, "makes nothing without its rights", func(_ *testing.T, a *acceptRig) {
		a.command("nobody", "accept", a.fleet).start().expect(2, "deploy/accept.yaml").expectNoWrites()
		a.command(readers, "accept", a.fleet).start().expect(1, "creating the Namespace", "forbidden").expectLeft()
	})
	a.run(t, "stops and cleans up when a Job is refused", func(_ *testing.T, a *acceptRig) {
		run := a.accept()
		run.fate = func(w write) proxy.Fault {
			if w.Resource == "jobs" {
				return proxy.Deny
			}
			return proxy.Pass
		}
		run.start().expect(1, "creating the Job sample-1", "no evidence was written").expectLeft()
	})
}
