package controlplane

import (
	"path/filepath"
	"strconv"
)

func etcdFlags(client, peer string) []string {
	return []string{
		"--data-dir=etcd", "--unsafe-no-fsync",
		"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
	}
}

func apiServerFlags(gate, etcd string, port int) []string {
	return []string{
		gate, "--etcd-servers=" + etcd,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + strconv.Itoa(port),
		"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer=https://127.0.0.1",
		"--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key",
		"--allow-privileged=true", "--disable-admission-plugins=ServiceAccount",
	}
}

// clientFlags returns the flags common to the scheduler and the controller manager. Neither opens a port.
func clientFlags(gate string) []string {
	return []string{
		gate, "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=1000", "--kube-api-burst=1000",
	}
}

func controllerFlags(gate, dir string) []string {
	return append(clientFlags(gate),
		"--flex-volume-plugin-dir="+filepath.Join(dir, "flex"),
		// These two controllers would recreate objects that Reset deletes.
		"--controllers=*,-serviceaccount-controller,-root-ca-certificate-publisher-controller",
		// The node controller must run, to taint cordoned and NotReady nodes, but the
		// simulated kubelets send no heartbeats.
		"--node-monitor-grace-period=24h", "--node-startup-grace-period=24h", "--node-monitor-period=1s",
	)
}
