package solver

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/recipes/internal/versions"
)

// conflict explains why no stack meets the demands.
func (p *problem) conflict(stacks []stack, demands []demand) error {
	if len(stacks) == 0 {
		return fault.Usage("%s, and no known torch or CuPy works with that", p.pythonSource(stack{})).
			At(p.recipe.Where("base.image")).WithFix("choose another base")
	}
	core := smallestConflict(stacks, demands)
	blamed, others := demands[core[len(core)-1]], pick(demands, core[:len(core)-1])
	cause := blamed.text + " cannot be met"
	if len(others) > 0 {
		var texts []string
		for _, d := range others {
			texts = append(texts, d.text)
		}
		cause = fmt.Sprintf("%s does not fit %s", blamed.text, enumerate(texts, "and"))
	}
	return fault.Usage("%s: %s", cause, p.explain(blamed, meeting(stacks, others), len(others) > 0)).
		At(blamed.where).WithFix("%s", p.ways(stacks, demands, core))
}

// smallestConflict finds the positions of demands that exclude each other, none of which can be spared.
func smallestConflict(stacks []stack, demands []demand) []int {
	var core []int
	for i := range demands {
		core = append(core, i)
	}
	for i := len(core) - 1; i >= 0; i-- {
		if without := slices.Delete(slices.Clone(core), i, i+1); len(meeting(stacks, pick(demands, without))) == 0 {
			core = without
		}
	}
	return core
}

func pick(demands []demand, positions []int) (picked []demand) {
	for _, i := range positions {
		picked = append(picked, demands[i])
	}
	return picked
}

// explain states the fact that the blamed demand collides with, given the stacks that the others leave.
func (p *problem) explain(blamed demand, left []stack, narrowed bool) string {
	best := slices.MaxFunc(left, p.compare)
	if blamed.why != nil {
		return blamed.why(best)
	}
	var values []string
	for _, s := range left {
		if value := blamed.value(s); value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	slices.SortStableFunc(values, func(a, b string) int { return versions.Compare(firstVersion(a), firstVersion(b)) })
	fact := fmt.Sprintf("%s can be %s", blamed.subject, summarize(values, blamed.wanted))
	switch {
	case len(values) == 0:
		return fmt.Sprintf("%s is not known for torch %s", blamed.subject, torchBuild(best))
	case blamed.subject == "Python":
		return fact + " (" + p.pythonSource(best) + ")"
	case strings.Contains(blamed.text, "cpu"):
		return "that is a build without CUDA"
	case narrowed && best.cupy != nil && best.torch != nil && best.torch.NumPy1 && blamed.value(best) == best.cupy.Version:
		return fmt.Sprintf("%s (torch %s needs NumPy 1, and later CuPy needs NumPy 2)", fact, best.torch.Version)
	default:
		return fact
	}
}

func (p *problem) pythonSource(s stack) string {
	source := "Python comes from the packages of the base's OS"
	if read := p.given.Base; read != nil {
		source = fmt.Sprintf("%s is %s, which offers Python %s", read.Image, read.OS, enumerate(read.Pythons, "and"))
	}
	if s.torch != nil && !s.torch.assumed {
		source += fmt.Sprintf("; torch %s is built for %s to %s", s.torch.Version, s.torch.PythonMin, s.torch.PythonMax)
	}
	return source
}

// ways suggests changes of one line. Each is taken from a stack that meets all the other demands, so it really solves.
func (p *problem) ways(stacks []stack, demands []demand, core []int) string {
	var ways []string
	for _, i := range slices.Backward(core) {
		d, left := demands[i], meeting(stacks, slices.Delete(slices.Clone(demands), i, i+1))
		if d.value != nil {
			left = slices.DeleteFunc(left, func(s stack) bool { return d.value(s) == "" })
		}
		switch {
		case len(left) == 0:
		case d.rewrite != nil:
			ways = append(ways, "use "+d.rewrite(p.nearest(left, d)))
		case d.why != nil:
			ways = append(ways, "drop "+d.text)
		}
	}
	if len(ways) == 0 {
		return "more than one line must change: remove " + demands[core[len(core)-1]].text + ", and run imgsmith plan to see what is left"
	}
	return strings.Join(ways, ", or ")
}

// nearest is the stack whose value is closest to the one that the demand wanted.
func (p *problem) nearest(stacks []stack, d demand) stack {
	distances := map[string]float64{}
	distance := func(s stack) float64 {
		text := d.rewrite(s)
		if _, known := distances[text]; !known {
			distances[text] = versions.Distance(firstVersion(text), d.wanted)
		}
		return distances[text]
	}
	return slices.MaxFunc(stacks, func(a, b stack) int {
		if order := cmp.Compare(distance(b), distance(a)); order != 0 {
			return order
		}
		return p.compare(a, b)
	})
}

var numbers = regexp.MustCompile(`\d+(\.\d+)+|\d+x?$`)

func firstVersion(text string) string { return numbers.FindString(text) }

// summarize lists the values, or of many the few around the wanted one.
func summarize(values []string, wanted string) string {
	const shown = 6
	if len(values) <= shown+2 {
		return enumerate(values, "or")
	}
	at, _ := slices.BinarySearchFunc(values, wanted, func(value, wanted string) int { return versions.Compare(firstVersion(value), wanted) })
	start := max(0, min(at-shown/2, len(values)-shown))
	return fmt.Sprintf("%s, among others from %s to %s", enumerate(values[start:start+shown], "or"), values[0], values[len(values)-1])
}

func enumerate(words []string, conjunction string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + conjunction + " " + words[len(words)-1]
}
