package loader

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/source/manifest"
)

// placeConfigs drops the configs and classes that no tool deploys. A cluster that needs a ConfigMap and does not get it
// otherwise gets the only one of that name: somebody applies it by hand, or its root does not say where it goes.
func (s *sifter) placeConfigs(pieces []*piece) []*piece {
	hasInstall := map[string]bool{}
	for _, p := range pieces {
		hasInstall[p.cluster] = hasInstall[p.cluster] || p.installs()
	}
	var kept, unplaced []*piece
	offered := map[string]int{}
	for _, p := range pieces {
		isStray := p.depth == 0 || s.isNamedByFolder(p) && !hasInstall[p.cluster] && len(p.sightings) == 0
		if !s.inDoubt(p) || !isStray || p.installs() {
			kept = append(kept, p)
			continue
		}
		unplaced = append(unplaced, p)
		for _, name := range p.Configs() {
			offered[name]++
		}
	}
	lacking := lackingConfigs(kept)
	for _, p := range unplaced {
		served := map[string]bool{}
		for _, name := range p.Configs() {
			for _, user := range lacking[name] {
				if offered[name] == 1 && !served[user.cluster] {
					served[user.cluster] = true
					s.markRead(p)
					kept = append(kept, &piece{File: &manifest.File{Path: user.Path, Input: p.Input}, cluster: user.cluster})
				}
			}
		}
		if p.depth > 0 && len(served) == 0 {
			kept = append(kept, p)
		}
	}
	return kept
}

// lackingConfigs returns, by the name of a ConfigMap, the pieces that name it and whose cluster does not have it.
func lackingConfigs(pieces []*piece) map[string][]*piece {
	has := map[string][]string{}
	for _, p := range pieces {
		has[p.cluster] = append(has[p.cluster], p.Configs()...)
	}
	lacking := map[string][]*piece{}
	for _, p := range pieces {
		for _, name := range p.NamedConfigs() {
			if !slices.Contains(has[p.cluster], name) {
				lacking[name] = append(lacking[name], p)
			}
		}
	}
	return lacking
}
