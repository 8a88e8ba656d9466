package sim

import (
	"cmp"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/testbed/nvidia"
)

// configured is the config handling that the device plugin, feature discovery and the MPS daemon
// have in common. A sidecar links the file that the node's label names. The program reads it at
// start and on SIGHUP, but not when its content changes.
type configured struct {
	env        map[string]string
	hasSidecar bool
	defaultKey string

	initialised bool
	key         string
	loaded      bool
}

func newConfigured(p *corev1.Pod, env map[string]string) configured {
	c := configured{env: env}
	if sidecar := findContainer(p.Spec.Containers, containerSidecar); sidecar != nil {
		c.hasSidecar, c.defaultKey = true, environment(*sidecar)["DEFAULT_CONFIG"]
	}
	return c
}

// sync runs the sidecar, and calls load if the program is starting or was
// signalled. A sidecar that exits leaves the program running on its old file.
func (c *configured) sync(m *machine, p *pod, load func(nvidia.PluginConfig) error) health {
	sidecarErr := c.relink(m.node().Labels[labelPluginConfig], p.files.value)
	if sidecarErr != nil && !c.initialised {
		return waiting("PodInitializing", "%v", sidecarErr)
	}
	c.initialised = true
	if !c.loaded {
		config, err := nvidia.ReadPluginConfig(p.files.value[c.key], c.env)
		if err == nil {
			err = load(config)
		}
		if err != nil {
			return crashing(err)
		}
		c.loaded = true
		m.loop.again("a program's new configuration")
	}
	if sidecarErr != nil {
		return crashing(sidecarErr)
	}
	return health{}
}

func (c *configured) relink(label string, files map[string]string) error {
	key := cmp.Or(label, c.defaultKey)
	if !c.hasSidecar || c.initialised && key == c.key {
		return nil
	}
	if len(files) == 0 {
		return errors.New("the plugin's ConfigMap is empty")
	}
	if _, ok := files[key]; !ok && key != "" {
		return fmt.Errorf("no plugin config %s", key)
	}
	c.key, c.loaded = key, false
	return nil
}
