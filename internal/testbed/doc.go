// Package testbed gives tests a real Kubernetes control plane with simulated GPU nodes.
//
// It runs etcd, kube-apiserver, kube-scheduler and kube-controller-manager on
// loopback, with RBAC on, and simulates only what needs a GPU. The simulator
// shares no code with the rest of gpufleet, so that it cannot repeat gpufleet's
// mistakes: it has its own hardware table, config parsers and MIG placement. It
// follows NVIDIA's source code, and has not been compared with real GPUs.
//
// # Writing a test
//
// [Start] takes a few seconds, and its [Plane] serves one [Bed] after another.
// [New] does both steps for a test that needs only one cluster.
//
//	plane := testbed.Start(t)
//	t.Run("moves a node", func(t *testing.T) {
//		bed := plane.Bed(t)
//		bed.Load("../../examples/campus/snapshots/campus.yaml")
//		bed.InstallRendered(dir, "gpu-operator", "gpu-dra")
//		bed.Settle()
//
//		proxy := bed.Proxy()
//		kubeconfig := bed.Kubeconfig(proxy.Config(bed.User("operator")))
//		// Bind a role to that user with bed.Apply, and run gpufleet.
//
//		for _, change := range bed.Sim.TakeChanges() {
//			if change.Repartitioned() && !change.Drained() {
//				t.Errorf("%s was repartitioned under %v", change.Node, change.Pods)
//			}
//		}
//	})
//
// [Bed.Settle] returns when the simulated parts, the DaemonSets and the scheduler
// have nothing left to do, so a test can assert that something did not happen.
// Only [Bed.Load] calls it for you. A failed test prints what the simulated
// nodes did.
//
// [sim.Sim.Truth] returns a node's real geometry, advertisers and loaded driver,
// whatever the API server shows. [sim.Sim.SetDelays] changes the scaled-down latencies.
//
// # Control plane programs
//
// [Start] runs the pinned Kubernetes release from the folder that
// KUBEBUILDER_ASSETS names, which make test sets. If that is unset, it looks in
// the cache of tools/controlplane/build.sh.
//
// [Start134] runs Kubernetes 1.34, in which the feature gate DRAExtendedResource
// can be off. GPUFLEET_KUBERNETES_1_34 must name the bin folder of conda-forge's
// kubernetes-server=1.34 and etcd.
//
// Both skip the test if they have no programs, and under go test -short. CI
// still notices, because .ci/run fails on skipped tests. On Linux the programs
// die with the test process, however it ends.
//
// # Charts
//
// [Bed.InstallRendered] needs no Helm: from the charts' values it builds the
// objects that affect GPU allocation. [Bed.Shell] runs the real helm and kubectl,
// for the tests of adoption, install.sh and the tutorial. Its charts are small
// substitutes, or NVIDIA's own under make test-charts. Either way, the operator
// that they install is simulated.
//
// # Driver upgrades
//
// [gpufleet.dev/gpufleet/internal/testbed/upgrade.Start] adds the operator's upgrade
// controller to a bed. Without it, nothing replaces an outdated driver pod.
//
// Real: the state machine, which is pkg/upgrade of NVIDIA/k8s-operator-libs at the
// version in operator v26.7.0, with its cordons, evictions and pod deletions. So
// are the driver DaemonSet's revisions.
//
// Simulated, after the operator's source: when the state machine runs, which pods
// it evicts, and the digest by which it restarts a driver in place. Where the
// ClusterPolicy's chart label is older than v26.7.0 (see Bed.OperatorVersion), the
// same library runs with no restart in place and no eviction for claims. Its ten
// minutes of waiting for a validator pass as soon as the cluster is otherwise idle.
//
// # Simulated parts
//
// The real DaemonSet controller creates the pods, and a pod's container name
// decides which simulated program runs in it. Each part keeps the awkward
// behaviour of the real one.
//
// The kubelet:
//   - When a device plugin stops, allocatable falls to 0, capacity follows later,
//     and the resource names stay in the node's status.
//   - When a DRA plugin stops, its ResourceSlice stays for a while.
//   - ConfigMap mounts are updated late.
//   - A pod with ResourceClaims neither starts nor terminates without the DRA plugin.
//   - A pod is rejected if the device plugin has not registered its devices.
//
// The GPU Operator:
//   - It labels nodes only after a change that it tracks.
//   - Its default MIG config, all-disabled, destroys MIG devices.
//   - It creates its RuntimeClass only once.
//   - The ClusterPolicy is notReady once a validator starts on a node without GPU capacity.
//   - The driver's DaemonSet is OnDelete. Its template follows the driver's image,
//     arguments, variables, module type, resources, startup probe and pull secrets,
//     the manager's version and variables, RDMA, GDS, GDRCopy and daemonsets.*.
//   - The programs below start only when the operator's driver is Ready.
//
// The driver manager, after NVIDIA/k8s-driver-manager v0.12.0:
//   - It pauses the deploy labels and NODE_LABEL_FOR_GPU_POD_EVICTION, and then
//     restores their values from the start of its run.
//   - It keeps the kernel modules if the digest is the same. Otherwise it unloads
//     them, which destroys MIG devices, and fails while a pod uses a GPU.
//   - With autoUpgrade off it cordons and evicts before it unloads. It then uncordons
//     the node, as it does after a reboot, whoever cordoned it.
//
// The MIG manager:
//   - It runs only when it starts and when the node's MIG config label changes.
//   - The previous run's "success" state stays visible at the start of a run.
//   - It restores the deploy labels to their values at the start of the run, or
//     after some failures leaves them paused.
//   - It never retries.
//   - A GPU that the MIG config does not list keeps its MIG devices.
//   - A profile that the GPU lacks leaves it with no MIG device, and the state success.
//
// The device plugin:
//   - It reads its config file when it starts and when the node's config label changes.
//   - Environment variables override the file.
//   - An unknown config name makes the sidecar exit.
//   - It refuses MPS with the mixed MIG strategy, and the single strategy unless
//     every GPU has MIG devices of the same profile.
//
// The other programs:
//   - The MPS control daemon is scheduled by the label nvidia.com/mps.capable, and
//     is Ready even when it cannot answer.
//   - The DRA plugin finds devices only when it starts, is Ready before it
//     publishes them, and needs the right driver root.
//   - GPU feature discovery writes the product, count, sharing and MIG labels, a
//     little late.
//   - The CUDA sample exits by itself, with an error if its container has no device.
//
// [Bed.Serve] runs a real program in the pods of one image, as a plain process
// with the token of the pod's service account. A folder acts as each node's file
// system. The tests of snapshot --agent run gpufleet itself in this way.
//
// # Faults
//
// [sim.Sim.SetFaults] injects the faults of [sim.Faults] into one node:
//   - MIG manager: MIGAbsent, MIGFails, MIGWrongDevices, MIGNeedsReboot, and MIGHold,
//     which pauses a run before any step. Leave it set to simulate a stuck run.
//   - Advertisers: MountsLag, NeverAdvertises, UnhealthyDevice, StaleSlices and NoMPSBinary.
//   - Driver: DriverFails, DriverHangs and ValidationHangs.
//   - CUDA sample: CUDAFails and CUDAHangs.
//   - Node: NotReady and PodsLinger. See also [sim.Sim.Reboot].
//
// [Bed.Proxy] injects faults between a client and the API server. A hook given to
// [proxy.Proxy.BeforeWrite] or [proxy.Proxy.BeforeRead] can block, to pause the
// client, or return a [proxy.Fault]: Drop, LoseReply, Deny, Conflict,
// TooManyRequests, Throttle, ServerError, Unavailable or Timeout.
// [proxy.Proxy.AfterWrite] observes each write, [proxy.Proxy.DropWatches] breaks
// the open watches, and [proxy.Proxy.SetGate] changes the feature gate in one
// kubelet's metrics. Kubelet metrics are reachable only through this proxy,
// because the API server refuses to proxy to loopback.
//
// # Not simulated
//
//   - Containers. Apart from [Bed.Serve], the CUDA sample and the operator chart's
//     hooks, a workload is Ready until it is deleted or the test sets its phase.
//   - Crash back-off, and the MIG manager's timeouts.
//   - The MIG manager stopping the kubelet to change the MIG mode. Use NotReady.
//   - A GPU in use refusing a new geometry. The change happens, and the Pods of
//     its [sim.Change] name the pods that were on the node.
//   - NVIDIADriver objects, precompiled drivers, the driver's ConfigMaps and Secrets,
//     and the driver manager's ENABLE_AUTO_DRAIN.
//   - Other pods waiting for the validator, node feature discovery's own pods,
//     GPUCluster, compute domains, DRA sharing, and the device plugins that clouds run.
//   - GPU models outside the table in nvidia/model.go, which has no MIG model with
//     four compute slices. The memory and engine counts of MIG devices are approximate.
//   - Some workloads in [Bed.Load]. It refuses pods with ResourceClaims, and gives a
//     pod a ReplicaSet unless its controller was a StatefulSet or a DaemonSet. It
//     leaves out workloads that have no pods, except CronJobs and DaemonSets.
package testbed
