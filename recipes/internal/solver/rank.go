package solver

import (
	"cmp"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/recipes/internal/versions"
)

// compare is positive when a is the better stack. Earlier criteria outweigh later ones.
func (p *problem) compare(a, b stack) int {
	prefer := func(applies bool, good func(stack) bool) int {
		switch {
		case !applies || good(a) == good(b):
			return 0
		case good(a):
			return 1
		default:
			return -1
		}
	}
	newer := func(applies bool, version func(stack) string) int {
		if !applies {
			return 0
		}
		return versions.Compare(version(a), version(b))
	}
	kept, open, own := p.given.Keep, p.recipe.CUDA == "", versions.Minor(p.baseCUDA())
	return cmp.Or(
		prefer(p.withTorch, func(s stack) bool { return s.cuda() == baseMinor(s) }),
		prefer(p.withTorch, func(s stack) bool { return s.torch.Version == kept.Tuple.Torch }),
		prefer(p.withTorch, func(s stack) bool { return s.torch.Version == kept.Tuple.Torch && s.cuda() == kept.Tuple.CUDA }),
		prefer(p.custom(), func(s stack) bool { return versions.Major(s.cuda()) == versions.Major(own) }),
		newer(p.withTorch, torchVersion),
		prefer(p.withTorch && open, func(s stack) bool { return s.torch.OnPyPI }),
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
		cmp.Compare(b.base.rank, a.base.rank),
		newer(true, func(s stack) string { return s.base.CUDA }),
		cmp.Compare(slices.Index(b.base.pythons, b.python), slices.Index(a.base.pythons, a.python)),
	)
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
