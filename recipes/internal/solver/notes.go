package solver

import (
	"fmt"

	"github.com/imgsmith/imgsmith/recipes/facts"
	"github.com/imgsmith/imgsmith/recipes/internal/versions"
)

type notes []string

func (n *notes) add(applies bool, format string, args ...any) {
	if applies {
		*n = append(*n, fmt.Sprintf(format, args...))
	}
}

// notes explain each choice in a sentence.
func (p *problem) notes(s stack, solution *Solution) []string {
	n := notes{}
	if s.torch != nil {
		p.torchNotes(&n, s)
	}
	if s.cupy != nil {
		n.add(true, "CuPy %s is the newest that fits, as %s for CUDA %s.", s.cupy.Version, s.cupy.Package, versions.Major(s.cuda()))
		n.add(s.cupy.assumed, "CuPy %s is newer than the built-in facts, so it is taken to be like the release before.", s.cupy.Version)
		n.add(versions.Compare(s.cuda(), s.cupy.CUDATested) > 0, "CuPy %s lists CUDA up to %s as tested.", s.cupy.Version, s.cupy.CUDATested)
		n.add(!s.torchBringsCUDA() && !p.baseServes(s), "CuPy gets CUDA's libraries from NVIDIA's wheels, unless the base has them.")
	}
	n.add(s.torch == nil && p.recipe.NCCL != "", "NCCL %s comes from NVIDIA's wheel, since there is no torch to bring it.", p.recipe.NCCL)
	if p.custom() {
		n.add(true, "The base is your own, so lock reads its OS, Python, CUDA and driver requirement from the image.")
	} else {
		p.baseNotes(&n, s, solution)
	}
	if solution.MinDriver != "" {
		n.add(true, "%s.", p.running(s).driverRule(machinesOf(p.recipe.Targets.GPUs...)))
	}
	p.targetNotes(&n, s)
	return n
}

func (p *problem) torchNotes(n *notes, s stack) {
	t, source := s.torch, "PyTorch's index"
	if t.OnPyPI {
		source = "PyPI"
	}
	n.add(true, "torch %s is the newest that fits, in its CUDA %s build from %s.", t.Version, t.cuda, source)
	n.add(t.assumed, "torch %s is newer than the built-in facts, so lock reads its CUDA, NCCL and cuDNN from its wheel's requirements.", t.Version)
	n.add(t.cuda != baseMinor(s), "torch %s has no build for CUDA %s, so it uses the nearest lower one, %s.", t.Version, baseMinor(s), t.cuda)
	n.add(p.recipe.CUDA == "", "CUDA %s follows from that build, since the recipe leaves cuda open.", t.cuda)
	n.add(t.NCCL != "", "NCCL %s and cuDNN %s are the ones that this torch pins.", t.NCCL, t.CuDNN)
	n.add(t.NumPy1, "NumPy is held below 2, which torch %s was not built for.", t.Version)
	n.add(p.holds("torchvision") && t.Vision != "", "torchvision %s is the one built for this torch.", t.Vision)
	n.add(p.holds("torchaudio") && t.Audio != "", "torchaudio %s is the one built for this torch.", t.Audio)
}

func (p *problem) baseNotes(n *notes, s stack, solution *Solution) {
	n.add(s.torch == nil && p.recipe.CUDA == "", "CUDA %s is the newest that fits among those whose images are fully known.", s.cuda())
	n.add(true, "Python %s comes from the packages of %s.", s.python, s.base.OS)
	switch {
	case p.recipe.Base.Flavor != "":
		n.add(true, "The base is the %s flavor, as the recipe asks.", solution.Flavor)
	case solution.Flavor == "runtime":
		n.add(true, "The base is the runtime flavor, the smallest with the CUDA libraries that no wheel brings.")
	default:
		n.add(true, "The base is the smallest flavor, since nothing needs CUDA's libraries from it.")
	}
	n.add(s.base.assumed, "CUDA %s is newer than the built-in facts, so it is taken to be like the release before.", s.base.CUDA)
	n.add(!p.published(s), "The tag %s is not in the built-in facts; lock checks that it exists.", solution.Base)
}

func (p *problem) targetNotes(n *notes, s stack) {
	driver := p.recipe.Targets.Driver
	for _, target := range p.recipe.Targets.GPUs {
		n.add(s.needsPTX(target.Capability), "torch has only PTX for %s, which the driver compiles at the first start.", target.Name)
		gpu, _ := facts.FindGPU(target.Name)
		n.add(driver != "" && !atLeast(driver, gpu.FirstBranch), "Driver %s may not know the %s: the first seen to list it is %s.", driver, gpu.Name, gpu.FirstBranch)
	}
}
