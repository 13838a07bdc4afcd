package solver

import (
	"cmp"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/recipes/facts"
	"github.com/imgsmith/imgsmith/recipes/internal/versions"
)

// anyPython is what a custom base might hold, until it has been read.
var anyPython = []string{"3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"}

// newestPython bounds nothing: it stands in for the unknown limit of a release newer than the facts.
const newestPython = "3.99"

// successors makes rows for the named versions that are newer than the facts, either outright or as a
// later patch, by copying the rows of the release before. A gap among the known releases stays a gap.
func successors[T any](rows []T, named []string, versionOf func(T) string, assume func(row T, version string) T) []T {
	var added []T
	for _, version := range named {
		if strings.Count(version, ".") == 1 {
			version += ".0"
		}
		before, after := "", ""
		for _, row := range rows {
			if known := versionOf(row); versions.Compare(known, version) <= 0 {
				before = known
			} else if after == "" {
				after = known
			}
		}
		laterPatch := versions.Minor(before) == versions.Minor(version) && versions.Minor(after) != versions.Minor(version)
		known := versions.Compare(before, version) == 0 || slices.ContainsFunc(added, func(row T) bool { return versionOf(row) == version })
		if known || after != "" && !laterPatch {
			continue
		}
		for _, row := range rows {
			if versionOf(row) == before {
				added = append(added, assume(row, version))
			}
		}
	}
	return append(rows, added...)
}

func (p *problem) torches() []*torch {
	var all []*torch
	for _, build := range facts.TorchBuilds() {
		all = append(all, newTorch(build, false))
	}
	named := p.named(p.torch, p.given.Torch, func(name string) bool { return name == "torch" })
	all = successors(all, named, func(t *torch) string { return t.Version }, func(t *torch, version string) *torch {
		build := t.TorchBuild
		build.Version, build.PythonMax, build.Vision, build.Audio, build.NCCL, build.CuDNN = version, newestPython, "", "", "", ""
		return newTorch(build, true)
	})
	// A release that is not in the facts may have any build that is asked for or found.
	variant := cmp.Or(p.given.Variant, p.torch.Local, p.recipe.TorchVariant)
	if last := all[len(all)-1]; last.assumed && versions.CUDAOf(variant) != "" &&
		!slices.ContainsFunc(all, func(t *torch) bool { return t.Version == last.Version && t.Variant == variant }) {
		build := last.TorchBuild
		build.Variant, build.OnPyPI = variant, false
		all = append(all, newTorch(build, true))
	}
	return all
}

func newTorch(build facts.TorchBuild, assumed bool) *torch {
	cuda := versions.CUDAOf(build.Variant)
	return &torch{TorchBuild: build, toolkit: toolkitOf(cuda), cuda: cuda, assumed: assumed}
}

func (p *problem) cupys() []*cupy {
	if !p.withCuPy {
		return []*cupy{nil}
	}
	var all []*cupy
	for _, build := range facts.CuPyBuilds() {
		all = append(all, &cupy{CuPyBuild: build})
	}
	return successors(all, p.named(p.cupy, p.given.CuPy, IsCuPy), func(c *cupy) string { return c.Version }, func(c *cupy, version string) *cupy {
		build := c.CuPyBuild
		build.Version, build.PythonMax = version, newestPython
		return &cupy{build, true}
	})
}

func (p *problem) bases() []*base {
	var all []*base
	for _, image := range facts.BaseImages() {
		all = append(all, &base{BaseImage: image})
	}
	named := p.named(p.cuda, p.baseCUDA(), func(string) bool { return false })
	if cuda := versions.CUDAOf(p.given.Variant); cuda != "" {
		named = append(named, cuda)
	}
	all = successors(all, named, func(b *base) string { return b.CUDA }, func(b *base, version string) *base {
		return &base{BaseImage: facts.BaseImage{CUDA: version, OS: b.OS}, assumed: true}
	})
	if p.custom() {
		all = slices.CompactFunc(all, func(a, b *base) bool { return a.CUDA == b.CUDA })
	}
	for _, b := range all {
		p.describe(b)
	}
	if read := p.given.Base; read != nil && !p.custom() {
		all = slices.DeleteFunc(all, func(b *base) bool { return !b.isIn(read.Image) })
	}
	return all
}

// describe fills in what the base offers and demands: as read if it has been, else as the facts say.
func (p *problem) describe(b *base) {
	b.toolkit = toolkitOf(b.CUDA)
	systems := facts.Systems()
	switch {
	case p.given.Base != nil:
		b.pythons, b.gate = p.given.Base.Pythons, parseGate(p.given.Base.Require)
	case p.custom():
		b.pythons = anyPython
	default:
		b.gate = gateOf(b.CUDA)
		b.rank = slices.IndexFunc(systems, func(system facts.System) bool { return system.Name == b.OS })
		for _, python := range systems[b.rank].Pythons {
			b.pythons = append(b.pythons, versions.Minor(python))
		}
	}
}

// toolkitOf is the release of that minor version, or else the one before. What is not known of it is as in earlier ones.
func toolkitOf(cuda string) (found facts.Toolkit) {
	for _, toolkit := range facts.Toolkits() {
		if versions.Compare(versions.Minor(toolkit.Version), cuda) > 0 {
			break
		}
		if len(toolkit.Capabilities) == 0 {
			toolkit.Capabilities = found.Capabilities
		}
		found = toolkit
	}
	return found
}
