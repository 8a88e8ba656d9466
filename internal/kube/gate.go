package kube

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"
)

// Gate is the feature gate that lets a DeviceClass serve an extended resource name.
const Gate = "DRAExtendedResource"

var (
	gateAdded  = version.MajorMinor(1, 34)
	gateLocked = version.MajorMinor(1, 37)
)

// ServerGate reports whether Gate is on in the API server.
func (c *Cluster) ServerGate(ctx context.Context) (bool, error) {
	release, err := c.version(ctx)
	if err != nil {
		return false, err
	}
	return readGate(ctx, c.Core().Get().AbsPath("metrics"), release)
}

// KubeletGate reports whether Gate is on in a node's kubelet.
func (c *Cluster) KubeletGate(ctx context.Context, n *corev1.Node) (bool, error) {
	metrics := c.Core().Get().Resource(nodes.Resource).Name(n.Name).SubResource("proxy", "metrics")
	return readGate(ctx, metrics, n.Status.NodeInfo.KubeletVersion)
}

func readGate(ctx context.Context, metrics *rest.Request, release string) (on bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	var body io.ReadCloser
	err = Retry(func() (err error) {
		body, err = metrics.SetHeader("Accept", "text/plain").Stream(ctx)
		return err
	})
	if err != nil {
		return false, err
	}
	defer func() { _ = body.Close() }()
	return parseGate(body, release)
}

// parseGate finds the gate in Prometheus metrics. If it is not listed, it is on in a release that has locked it, and
// off in a release from before it was added.
func parseGate(metrics io.Reader, release string) (bool, error) {
	lines := bufio.NewScanner(metrics)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		labels, value, _ := strings.Cut(lines.Text(), "} ")
		if strings.HasPrefix(labels, "kubernetes_feature_enabled{") && strings.Contains(labels, `name="`+Gate+`"`) {
			return strings.TrimSpace(value) == "1", nil
		}
	}
	if err := lines.Err(); err != nil {
		return false, err
	}
	v, err := version.ParseGeneric(release)
	if err == nil && (v.AtLeast(gateLocked) || v.LessThan(gateAdded)) {
		return v.AtLeast(gateLocked), nil
	}
	return false, fmt.Errorf("the metrics of release %q do not list it", release)
}
