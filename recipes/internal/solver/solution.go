package solver

import (
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/recipes/internal/versions"
)

func (p *problem) solution(s stack, fitting []stack) *Solution {
	solution := &Solution{Tuple: p.tuple(s), Base: p.reference(s), Flavor: p.flavor(s)}
	if solution.Tuple.CUDA != "" {
		solution.MinDriver = p.running(s).nextDriver("", machinesOf(p.recipe.Targets.GPUs...))
	}
	if s.torch != nil {
		solution.Variant, solution.OnPyPI, solution.Assumed = s.torch.Variant, s.torch.OnPyPI, s.torch.assumed
		solution.Requirements = p.torchRequirements(s, fitting)
	}
	if s.cupy != nil {
		solution.Requirements = append(solution.Requirements, p.cupyRequirements(s, fitting)...)
	}
	if s.torch == nil && p.recipe.NCCL != "" {
		name := "nvidia-nccl-cu" + versions.Major(solution.Tuple.CUDA)
		solution.Requirements = append(solution.Requirements, recipes.Requirement{Name: name, Specifier: ncclSpecifier(p.nccl)})
	}
	solution.Notes = p.notes(s, solution)
	return solution
}

// running is the stack as it will run: with no wheels to bring CUDA, that is on the base's own, whatever was asked for.
func (p *problem) running(s stack) stack {
	if own := p.baseCUDA(); own != "" && s.torch == nil && (s.cupy == nil || p.baseServes(s)) {
		actual := *s.base
		actual.CUDA, actual.toolkit = own, toolkitOf(own)
		s.base = &actual
	}
	return s
}

// baseServes says whether the base has the CUDA libraries that the stack's CuPy needs.
func (p *problem) baseServes(s stack) bool {
	if read := p.given.Base; read != nil {
		return read.Libraries && versions.Major(read.CUDA) == versions.Major(s.cuda())
	}
	return !p.custom() && p.flavor(s) != "base"
}

func (p *problem) tuple(s stack) recipes.Tuple {
	tuple := recipes.Tuple{CUDA: p.running(s).cuda(), Python: s.python, OS: s.base.OS}
	if p.given.Base != nil {
		tuple.OS = p.given.Base.OS
	} else if p.custom() {
		tuple.OS, tuple.Python = "", p.python.Named()
	}
	if p.custom() && p.baseCUDA() == "" && p.recipe.CUDA == "" && p.recipe.NCCL == "" && s.torch == nil && s.cupy == nil {
		tuple.CUDA = ""
	}
	if s.cupy != nil {
		tuple.CuPy = s.cupy.Version
	}
	if s.torch != nil {
		tuple.Torch, tuple.NCCL, tuple.CuDNN = s.torch.Version, s.torch.NCCL, s.torch.CuDNN
		return tuple
	}
	if nccl := p.nccl.Named(); strings.Count(nccl, ".") == 2 {
		tuple.NCCL = nccl
	}
	if p.recipe.Base.CuDNN {
		tuple.CuDNN = s.base.CuDNN
	}
	return tuple
}

// torchRequirements leaves the resolver every torch that fits and comes from the same place, since
// other packages may not take the newest. Once torch is resolved, its companions are pinned to match.
func (p *problem) torchRequirements(s stack, fitting []stack) []recipes.Requirement {
	alike := func(other stack) bool {
		return other.python == s.python && (other.torch.Variant == s.torch.Variant && !s.torch.OnPyPI || other.torch.OnPyPI && s.torch.OnPyPI)
	}
	specifier := span(fitting, alike, torchVersion, p.torch)
	if p.given.Torch != "" {
		specifier = strings.TrimSuffix("=="+p.given.Torch+"+"+p.given.Variant, "+")
	}
	all := []recipes.Requirement{{Name: "torch", Specifier: specifier}}
	for _, name := range []string{"torchvision", "torchaudio"} {
		if version := s.torch.versionOf(name); version != "" && p.holds(name) && p.given.Torch != "" {
			if p.given.Variant != "" && !s.torch.OnPyPI {
				version += "+" + p.given.Variant
			}
			all = append(all, recipes.Requirement{Name: name, Specifier: "==" + version, Constraint: true})
		}
	}
	if s.torch.NumPy1 {
		all = append(all, recipes.Requirement{Name: "numpy", Specifier: "<2", Constraint: true})
	}
	return all
}

func (p *problem) cupyRequirements(s stack, fitting []stack) []recipes.Requirement {
	alike := func(other stack) bool {
		return other.python == s.python && other.torch == s.torch && other.cupy.Package == s.cupy.Package
	}
	all := []recipes.Requirement{{Name: s.cupy.Package, Specifier: span(fitting, alike, cupyVersion, p.cupy)}}
	cuda := p.running(s).cuda()
	if p.baseServes(s) && s.torch != nil && p.given.Base != nil {
		cuda = versions.Minor(p.given.Base.CUDA)
	}
	toolkit := recipes.Requirement{Name: "cuda-toolkit", Specifier: "==" + cuda + ".*"}
	switch {
	case s.torchBringsCUDA():
	case !p.baseServes(s):
		toolkit.Extras = "cudart,nvrtc,cublas,cufft,curand,cusolver,cusparse"
		all = append(all, toolkit)
	// From CUDA 12.2 on, CuPy compiles its kernels against the toolkit's headers, which must match NVRTC.
	case versions.Compare(cuda, "12.2") >= 0 && (p.given.Base == nil || !p.given.Base.Headers):
		toolkit.Name = "nvidia-cuda-runtime"
		if versions.Major(cuda) == "12" {
			toolkit.Name += "-cu12"
		}
		all = append(all, toolkit)
	}
	return all
}

// span is a specifier for the versions of the alike stacks, and for later patches if the recipe allows them.
func span(fitting []stack, alike func(stack) bool, version func(stack) string, allowed versions.Range) string {
	var known []string
	for _, s := range fitting {
		if alike(s) {
			known = append(known, version(s))
		}
	}
	oldest, newest := slices.MinFunc(known, versions.Compare), slices.MaxFunc(known, versions.Compare)
	if minor := versions.Minor(newest); allowed.Allows(minor + ".999") {
		return ">=" + oldest + ",<" + versions.Next(minor)
	}
	if oldest == newest {
		return "==" + newest
	}
	return ">=" + oldest + ",<=" + newest
}

// ncclSpecifier spells a range in pip's way, by finding its ends among all the numbers that NCCL 2 could have.
func ncclSpecifier(allowed versions.Range) string {
	if allowed.String() == versions.Latest {
		return ""
	}
	low, high := "", ""
	for minor := "2.0"; minor != "2.100"; minor = versions.Next(minor) {
		for version := minor + ".0"; version != minor+".30"; version = versions.Next(version) {
			if allowed.Allows(version) {
				if high = version; low == "" {
					low = version
				}
			}
		}
	}
	if low == "" {
		return "==" + firstVersion(allowed.String()) + ".*"
	}
	return ">=" + low + ",<" + versions.Next(high)
}
