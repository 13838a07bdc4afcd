package solver

import (
	"cmp"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/recipes/internal/versions"
)

// criterion is positive when a is the better stack.
type criterion func(a, b stack) int

func indifferent(_, _ stack) int { return 0 }

func prefer(applies bool, good func(stack) bool) criterion {
	if !applies {
		return indifferent
	}
	return func(a, b stack) int {
		switch first := good(a); {
		case first == good(b):
			return 0
		case first:
			return 1
		default:
			return -1
		}
	}
}

func newer(applies bool, version func(stack) string) criterion {
	if !applies {
		return indifferent
	}
	return func(a, b stack) int { return versions.Compare(version(a), version(b)) }
}

// preferences rank the stacks that fit. An earlier one outweighs all later ones.
func (p *problem) preferences() []criterion {
	kept, open, own := p.given.Keep, p.recipe.CUDA == "", versions.Minor(p.baseCUDA())
	keptTorch := func(s stack) bool { return s.torch.Version == kept.Tuple.Torch }
	onPyPI := func(s stack) bool { return s.torch.OnPyPI }
	return []criterion{
		prefer(p.withTorch, func(s stack) bool { return s.cuda() == baseMinor(s) }),
		prefer(p.withTorch, keptTorch),
		prefer(p.withTorch, func(s stack) bool { return keptTorch(s) && s.cuda() == kept.Tuple.CUDA && !s.torch.assumed }),
		prefer(p.given.TorchLimit != "", onPyPI),
		newer(p.withTorch, torchVersion),
		prefer(p.withTorch && open, onPyPI),
		prefer(p.custom(), func(s stack) bool { return versions.Major(s.cuda()) == versions.Major(own) }),
		prefer(p.custom(), func(s stack) bool { return s.cuda() == own }),
		prefer(p.withCuPy, func(s stack) bool { return s.cupy.Version == kept.Tuple.CuPy }),
		newer(p.withCuPy, cupyVersion),
		prefer(true, func(s stack) bool { return s.python == kept.Tuple.Python }),
		prefer(kept.Base.Image != "", func(s stack) bool { return s.base.isIn(kept.Base.Image) }),
		newer(p.recipe.Python != "" && p.given.Base == nil, func(s stack) string { return s.python }),
		prefer(p.withCuPy && open, func(s stack) bool { return versions.Compare(s.cuda(), s.cupy.CUDATested) <= 0 }),
		prefer(open && !p.withTorch, func(s stack) bool { return s.base.Complete }),
		newer(true, baseMinor),
		prefer(true, p.published),
		func(a, b stack) int { return b.base.rank - a.base.rank },
		newer(true, func(s stack) string { return s.base.CUDA }),
		func(a, b stack) int {
			return slices.Index(b.base.pythons, b.python) - slices.Index(a.base.pythons, a.python)
		},
	}
}

func (p *problem) compare(a, b stack) int {
	for _, criterion := range p.criteria {
		if order := criterion(a, b); order != 0 {
			return order
		}
	}
	return 0
}

// published says whether the stack's base tag is known to exist.
func (p *problem) published(s stack) bool {
	if p.recipe.Base.CuDNN {
		return slices.Contains(s.base.CuDNNFlavors, p.flavor(s))
	}
	return slices.Contains(s.base.Flavors, p.flavor(s))
}

const repository = "nvidia/cuda:"

// isIn says whether a reference is one of this base's tags.
func (b *base) isIn(reference string) bool {
	return strings.HasPrefix(reference, repository+b.CUDA+"-") && strings.HasSuffix(reference, b.OS)
}

func (p *problem) reference(s stack) string {
	if p.custom() {
		return p.recipe.Base.Image
	}
	words := []string{s.base.CUDA, p.flavor(s), s.base.OS}
	if p.recipe.Base.CuDNN {
		words = slices.Insert(words, 1, cmp.Or(s.base.CuDNNWord, "cudnn"))
	}
	return repository + strings.Join(words, "-")
}
