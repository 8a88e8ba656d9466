package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// A snapshot is stored in a ConfigMap with the same keys and label that NVIDIA AI Cluster Runtime uses for its own.
const (
	keySnapshot       = "snapshot.yaml"
	keySnapshotJSON   = "snapshot.json"
	labelComponent    = "app.kubernetes.io/component"
	componentSnapshot = "snapshot"
)

// EmptySnapshot returns a ConfigMap that is labelled as a snapshot's and has no data yet.
func EmptySnapshot(at snapshot.ConfigMap) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: at.Namespace, Name: at.Name,
		Labels: map[string]string{"app.kubernetes.io/name": "gpufleet", labelComponent: componentSnapshot},
	}}
}

// SnapshotIn returns the text of the snapshot in c, or "" if there is none.
func SnapshotIn(c *corev1.ConfigMap) string {
	return cmp.Or(c.Data[keySnapshot], c.Data[keySnapshotJSON])
}

func (c *Cluster) configMap(ctx context.Context, at snapshot.ConfigMap) (*corev1.ConfigMap, error) {
	var found corev1.ConfigMap
	return &found, Retry(func() error {
		return c.Core().Get().Namespace(at.Namespace).Resource(ConfigMaps.Resource).Name(at.Name).Timeout(RequestTimeout).Do(ctx).Into(&found)
	})
}

// LoadSnapshot returns the text of the snapshot in a ConfigMap.
func (c *Cluster) LoadSnapshot(ctx context.Context, at snapshot.ConfigMap) (string, error) {
	found, err := c.configMap(ctx, at)
	if err == nil && SnapshotIn(found) == "" {
		err = errors.New("the ConfigMap has neither snapshot.yaml nor snapshot.json")
	}
	if err != nil {
		return "", fmt.Errorf("%s in context %s: %w", at, c.name, err)
	}
	return SnapshotIn(found), nil
}

// StoreSnapshot writes a snapshot to a ConfigMap, replacing an earlier one. It refuses an existing
// ConfigMap that is not labelled as a snapshot's.
func (c *Cluster) StoreSnapshot(ctx context.Context, at snapshot.ConfigMap, document []byte) error {
	data := map[string]string{keySnapshot: string(document), "format": "yaml"}
	if bytes.HasPrefix(document, []byte("{")) {
		data = map[string]string{keySnapshotJSON: string(document), "format": "json"}
	}
	if size := len(document) + len(data["format"]); size > corev1.MaxSecretSize {
		return fmt.Errorf("%s: the snapshot has %d KiB, and a ConfigMap can contain at most 1 MiB; write it to a file", at, size>>10)
	}
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	if err := retry.OnError(retry.DefaultRetry, lostRace, func() error { return c.store(ctx, at, data) }); err != nil {
		return fmt.Errorf("%s in context %s: %w", at, c.name, err)
	}
	return nil
}

func (c *Cluster) store(ctx context.Context, at snapshot.ConfigMap, data map[string]string) error {
	request := c.Core().Put().Name(at.Name)
	target, err := c.configMap(ctx, at)
	switch {
	case apierrors.IsNotFound(err):
		request = c.Core().Post()
		target = EmptySnapshot(at)
	case err != nil:
		return err
	case target.Labels[labelComponent] != componentSnapshot:
		return errors.New("the ConfigMap exists and was not made for a snapshot; choose another name")
	}
	target.Data = data
	return request.Namespace(at.Namespace).Resource(ConfigMaps.Resource).Body(target).Timeout(RequestTimeout).Do(ctx).Error()
}
