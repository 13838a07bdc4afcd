package solver

import (
	"slices"

	"github.com/imgsmith/imgsmith/recipes/facts"
	"github.com/imgsmith/imgsmith/recipes/internal/versions"
)

// stack is one choice of every part. A framework that is not wanted is nil.
type stack struct {
	base   *base
	python string
	torch  *torch
	cupy   *cupy
}

type base struct {
	facts.BaseImage
	toolkit facts.Toolkit
	gate    gate
	pythons []string
	rank    int // of its OS; 0 is the most preferred
	assumed bool
}

type torch struct {
	facts.TorchBuild
	toolkit facts.Toolkit
	cuda    string
	assumed bool
}

type cupy struct {
	facts.CuPyBuild
	assumed bool
}

// cuda is the major.minor of the CUDA that the framework loads.
func (s stack) cuda() string {
	if s.torch != nil {
		return s.torch.cuda
	}
	return versions.Minor(s.base.CUDA)
}

func (s stack) toolkit() facts.Toolkit {
	if s.torch != nil {
		return s.torch.toolkit
	}
	return s.base.toolkit
}

// torchBringsCUDA says whether torch depends on NVIDIA's wheels. Older builds keep their libraries to themselves.
func (s stack) torchBringsCUDA() bool {
	if s.torch == nil {
		return false
	}
	return versions.Compare(s.torch.Version, "2.2") >= 0 || s.torch.OnPyPI && versions.Compare(s.torch.Version, "2.0") >= 0
}

// stacks lists every stack whose parts fit each other, whatever versions the recipe asks for.
func (p *problem) stacks() []stack {
	torches, cupys := p.torches(), p.cupys()
	var stacks []stack
	for _, b := range p.bases() {
		onBase := []*torch{nil}
		if p.withTorch {
			onBase = buildsFor(torches, b.CUDA)
		}
		for _, python := range b.pythons {
			for _, t := range onBase {
				for _, c := range cupys {
					if s := (stack{b, python, t, c}); s.consistent() {
						stacks = append(stacks, s)
					}
				}
			}
		}
	}
	return stacks
}

// buildsFor picks, of each release of torch, the build for that CUDA or else the nearest lower one of its major.
func buildsFor(torches []*torch, cuda string) []*torch {
	var picked []*torch
	for _, t := range torches {
		if !versions.Between(t.cuda, versions.Major(cuda), cuda) {
			continue
		}
		switch at := slices.IndexFunc(picked, func(other *torch) bool { return other.Version == t.Version }); {
		case at < 0:
			picked = append(picked, t)
		case versions.Compare(t.cuda, picked[at].cuda) >= 0:
			picked[at] = t
		}
	}
	return picked
}

func (s stack) consistent() bool {
	if s.torch != nil && !versions.Between(s.python, s.torch.PythonMin, s.torch.PythonMax) {
		return false
	}
	if s.cupy == nil {
		return true
	}
	return versions.Major(s.cupy.CUDAMin) == versions.Major(s.cuda()) && versions.Compare(s.cupy.CUDAMin, s.cuda()) <= 0 &&
		versions.Between(s.python, s.cupy.PythonMin, s.cupy.PythonMax) &&
		(s.torch == nil || !s.torch.NumPy1 || !s.cupy.NeedsNumPy2)
}
