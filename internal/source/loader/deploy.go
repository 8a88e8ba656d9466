package loader

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/argocd"
)

// A piece is a part of one cluster: what one root sends there, or a file that nothing takes in.
type piece struct {
	*manifest.File
	// cluster is empty if no tool names it.
	cluster string
	// root is nil for a file that no tool or controller acts on.
	root *repo.Root
	// depth is how many tools and controllers, one after another, show that the piece is deployed.
	depth     int
	sightings []site.Sighting
}

// home returns the piece's cluster or, if no tool names that, its directory.
func (p *piece) home() string { return cmp.Or(p.cluster, filepath.Dir(p.Path)) }

// isLoose reports whether the piece is a file as it stands, which somebody would have to apply by hand.
func (p *piece) isLoose() bool { return p.root == nil || p.root.Given != nil }

// deploy follows each tool from its roots, and returns the pieces in the order in which their files were given.
func (l *Loaded) deploy(ctx context.Context, opts Options) ([]*piece, error) {
	in := repo.Input{Folders: l.folders, Named: l.named}
	needsWorkloads := l.describesNodes(opts)
	for _, f := range l.Files {
		relevant := !f.Walked || f.Proposes() || needsWorkloads && f.Contributes() && !f.HasDump()
		in.Given = append(in.Given, givenBy(f.Path, f.Input, relevant)...)
	}
	var err error
	l.outcome, err = repo.Deploy(ctx, readers, in)
	if err != nil {
		return nil, err
	}
	roots := map[string][]*repo.Root{}
	for _, root := range l.outcome.Roots {
		roots[root.Path] = append(roots[root.Path], root)
	}
	for _, root := range slices.Concat(l.outcome.Roots, l.outcome.Dropped) {
		for _, path := range root.Taken() {
			l.taken[path] = true
		}
		l.taken[root.Path] = l.taken[root.Path] || root.Given == nil
	}
	var pieces []*piece
	for _, path := range l.inOrder() {
		found, err := l.piecesOf(path, roots[path])
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, found...)
	}
	return pieces, nil
}

func givenBy(path string, in *manifest.Input, relevant bool) []repo.Given {
	proposed, dumped := in.TakeForControllers()
	given := []repo.Given{{Path: path, Objects: proposed, Relevant: relevant}}
	if len(dumped) > 0 {
		given = append(given, repo.Given{Path: path, Objects: dumped, Live: true})
	}
	return given
}

// inOrder returns the paths of the files that were parsed, and then those of the other roots.
func (l *Loaded) inOrder() []string {
	var paths []string
	for _, f := range l.Files {
		paths = append(paths, f.Path)
	}
	others := map[string]bool{}
	for _, root := range l.outcome.Roots {
		if l.byPath[root.Path] == nil && !others[root.Path] {
			others[root.Path] = true
			paths = append(paths, root.Path)
		}
	}
	return paths
}

// piecesOf returns the pieces that begin at a file.
func (l *Loaded) piecesOf(path string, roots []*repo.Root) ([]*piece, error) {
	var pieces []*piece
	own := &piece{File: l.byPath[path]}
	walked := !slices.Contains(l.named, path) && (own.File == nil || own.Walked)
	if own.File != nil {
		isRoot := slices.ContainsFunc(roots, func(root *repo.Root) bool { return root.Given != nil })
		if isRoot || !l.taken[path] || own.HasDump() {
			pieces = append(pieces, own)
		}
	}
	for _, root := range roots {
		live := root.Given != nil && root.Given.Live
		if root.Given != nil && !live {
			own.root = root
		}
		if live && root.Err != nil {
			return nil, root.Err
		}
		parts := root.Parts
		hasOwnArgoCD := slices.ContainsFunc(parts, func(part *repo.Part) bool { return part.Cluster == argocd.InCluster })
		if len(parts) == 0 {
			parts = []*repo.Part{{}}
		}
		for _, part := range parts {
			p := own
			if !live && (root.Given == nil || part.Cluster != "") {
				p = &piece{File: &manifest.File{Path: path, Input: &manifest.Input{Walked: walked}}, root: root}
				pieces = append(pieces, p)
			}
			if err := p.add(part, live); err != nil {
				return nil, err
			}
			if hasOwnArgoCD && !live && p.cluster == "" && p != own {
				p.cluster = argocd.InCluster // The root puts the Applications on the cluster that Argo CD runs on.
			}
		}
	}
	return pieces, nil
}

func (p *piece) add(part *repo.Part, live bool) error {
	if live {
		return p.AddDeployed(part, true)
	}
	p.cluster = part.Cluster
	p.depth = part.Depth
	for _, s := range part.Unread {
		s.Deployed = true
		p.sightings = append(p.sightings, s)
	}
	p.sightings = append(p.sightings, part.Unused...)
	// Whatever a tool takes in is as certainly a manifest as a file in a directory, and no more.
	deployed := &manifest.Input{Walked: true}
	err := deployed.AddDeployed(part, false)
	p.Append(deployed)
	return err
}

// Reconcile gives an Input the releases that its Applications, HelmReleases and the like declare. It follows no reference to a file.
func Reconcile(ctx context.Context, in *manifest.Input) error {
	given := givenBy("", in, true)
	if len(given) == 1 && len(given[0].Objects) == 0 {
		return nil
	}
	outcome, err := repo.Deploy(ctx, readers, repo.Input{Given: given})
	if err != nil {
		return err
	}
	for _, root := range outcome.Roots {
		if root.Err != nil {
			return root.Err
		}
		for _, part := range root.Parts {
			if err := in.AddDeployed(part, root.Given.Live); err != nil {
				return err
			}
		}
	}
	return nil
}
