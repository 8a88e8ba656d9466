package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// migFacts returns the built-in MIG configs of the operator at a tag.
func migFacts(clone, tag string) ([]fact, error) {
	object := tag + ":assets/state-mig-manager/0400_configmap.yaml"
	text, err := exec.Command("git", "-C", clone, "show", object).Output()
	if err != nil {
		return nil, fmt.Errorf("reading %s from %s: %w", object, clone, err)
	}
	configMap, err := values.ParseYAML(diag.Pos{File: object, Line: 1}, text)
	if err != nil {
		return nil, err
	}
	file, err := configMap.Get("data", "config.yaml").Document()
	if err != nil {
		return nil, err
	}
	var facts []fact
	for _, config := range file.Get("mig-configs").Fields() {
		var entries []nvidia.MIGFact
		for _, e := range config.Value.Items() {
			entry, err := migEntry(e)
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", object, config.Key, err)
			}
			entries = append(entries, entry)
		}
		value, err := json.Marshal(entries)
		if err != nil {
			return nil, err
		}
		facts = append(facts, fact{kind: nvidia.FactMIG, name: config.Key, value: string(value)})
	}
	return facts, nil
}

func migEntry(e *values.Value) (nvidia.MIGFact, error) {
	var entry nvidia.MIGFact
	if e.Get("devices").Text() != "all" {
		return entry, fmt.Errorf("an entry is for the devices %s, and the facts have only entries for all", e.Get("devices"))
	}
	for _, filter := range append(slices.Clone(e.Get("device-filter").Items()), e.Get("device-filter")) {
		if filter.Text() != "" {
			entry.Filters = append(entry.Filters, filter.Text())
		}
	}
	if on, _ := e.Get("mig-enabled").Bool(); !on {
		return entry, nil
	}
	entry.Geometry = gpu.Geometry{}
	for _, f := range e.Get("mig-devices").Fields() {
		entry.Geometry[f.Key], _ = f.Value.Int()
	}
	return entry, nil
}
