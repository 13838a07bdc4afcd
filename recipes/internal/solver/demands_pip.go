package solver

import (
	"strings"

	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/recipes/internal/versions"
)

// requirementDemands lets the packages named in pip and in requirements files constrain the stack.
func (p *problem) requirementDemands() (all []demand) {
	for _, r := range p.requirements {
		if r.Constraint && r.Name != "torch" && !p.holds(r.Name) && !IsCuPy(r.Name) {
			continue
		}
		text := r.Name + r.Specifier
		if value := p.versionOf(r); value != nil {
			allows := func(version string) bool { return version == "" || satisfies(version, r.Specifier) }
			all = append(all, on(r.Name, value, allows).stated(r.Where, text, r.Name+"=="))
		}
		if major := CUDAMajorOf(r.Name); major != "" && !r.Constraint {
			d := on("CUDA", func(s stack) string { return versions.Major(s.cuda()) }, func(other string) bool { return other == major })
			d.where, d.text, d.wanted = r.Where, r.Name, major
			d.rewrite = func(s stack) string { return strings.Replace(r.Name, major, d.value(s), 1) }
			all = append(all, d)
		}
	}
	if variant := p.recipe.TorchVariant; variant != "" && p.withTorch {
		all = append(all, onVariant(variant).stated(p.recipe.Where("torch_variant"), "PyTorch's "+variant+" index", "the index of "))
	}
	return all
}

// satisfies is lenient with ===, whose text may or may not name the build.
func satisfies(version, specifier string) bool {
	return versions.Satisfies(version, strings.Replace(specifier, "===", "==", 1))
}

// versionOf tells which version of a required package goes with a stack. It is nil for a package that the facts do not cover.
func (p *problem) versionOf(r recipes.Requirement) func(stack) string {
	if IsCuPy(r.Name) && p.withCuPy {
		return cupyVersion
	}
	if !p.withTorch || r.Name != "torch" && r.Name != "torchvision" && r.Name != "torchaudio" {
		return nil
	}
	namesBuild := strings.Contains(r.Specifier, "+")
	return func(s stack) string {
		version := s.torch.versionOf(r.Name)
		if version != "" && namesBuild {
			return version + "+" + s.torch.Variant
		}
		return version
	}
}

// versionOf is the version of torch, or of its companion, in this build. It is empty when it is not known.
func (t *torch) versionOf(name string) string {
	switch name {
	case "torchvision":
		return t.Vision
	case "torchaudio":
		return t.Audio
	default:
		return t.Version
	}
}

func onVariant(variant string) demand {
	return on("torch's build", func(s stack) string { return s.torch.Variant }, func(other string) bool { return other == variant })
}

// resolvedDemands hold the stack to the frameworks that the resolution brought.
func (p *problem) resolvedDemands() (all []demand) {
	found := func(d demand, key, text string) {
		d.where, d.text = p.recipe.Where(key), text
		all = append(all, d)
	}
	if version := p.given.Torch; version != "" {
		is := func(other string) bool { return other == version }
		d := on("torch", torchVersion, is)
		variant := p.given.Variant
		d.met = func(s stack) bool {
			return is(s.torch.Version) && (s.torch.Variant == variant || variant == "" && s.torch.OnPyPI)
		}
		d.value = torchBuild
		if variant == "" {
			found(d, "torch", "the resolved torch "+version+" (PyPI's build)")
		} else {
			found(d, "torch", "the resolved torch "+version+"+"+variant)
		}
	}
	if limit := p.given.TorchLimit; limit != "" {
		d := on("torch", torchVersion, func(version string) bool { return versions.Compare(version, limit) <= 0 })
		found(d, "pip", "torch "+limit+" or older, which another package requires")
	}
	if version := p.given.CuPy; version != "" {
		found(on("CuPy", cupyVersion, func(other string) bool { return other == version }), "cupy", "the resolved CuPy "+version)
	}
	return all
}
