package controlplane

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

// Assets returns the folder of control plane programs: the one that
// KUBEBUILDER_ASSETS names, or else the one that tools/controlplane/build.sh
// keeps in the user's cache.
func Assets() (string, error) {
	dir := os.Getenv("KUBEBUILDER_ASSETS")
	if dir == "" {
		var err error
		if dir, err = cacheDir(); err != nil {
			return "", err
		}
	}
	return dir, Complete(dir)
}

// Complete returns an error if dir lacks one of the four programs.
func Complete(dir string) error {
	for _, name := range []string{"etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"} {
		if _, err := exec.LookPath(filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("no %s in %s", name, dir)
		}
	}
	return nil
}

var (
	kubernetesPin = regexp.MustCompile(`k8s\.io/kubernetes (v\S+)`)
	etcdPin       = regexp.MustCompile(`go\.etcd\.io/etcd/server/v3 (v\S+)`)
)

func cacheDir() (string, error) {
	pins, err := readUpwards(filepath.Join("tools", "controlplane", "go.mod"))
	if err != nil {
		return "", err
	}
	kubernetes, etcd := kubernetesPin.FindSubmatch(pins), etcdPin.FindSubmatch(pins)
	if kubernetes == nil || etcd == nil {
		return "", errors.New("tools/controlplane/go.mod does not pin Kubernetes and etcd")
	}
	// os.UserCacheDir would be wrong on macOS, where the script also uses ~/.cache.
	cache := os.Getenv("XDG_CACHE_HOME")
	if cache == "" {
		cache = filepath.Join(os.Getenv("HOME"), ".cache")
	}
	return filepath.Join(cache, "gpufleet", fmt.Sprintf("kubernetes-%s-etcd-%s", kubernetes[1], etcd[1])), nil
}

// readUpwards reads path from the working directory or its nearest parent that has it.
func readUpwards(path string) ([]byte, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	for {
		if data, err := os.ReadFile(filepath.Join(dir, path)); err == nil {
			return data, nil
		}
		if dir == filepath.Dir(dir) {
			return nil, fmt.Errorf("no %s above the working directory", path)
		}
		dir = filepath.Dir(dir)
	}
}
