package solver

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/recipes/facts"
	"github.com/imgsmith/imgsmith/recipes/internal/versions"
)

// gate is a base's NVIDIA_REQUIRE_CUDA: the container runtime refuses to start it under other drivers.
type gate struct {
	branch  string   // this branch and all later ones pass; empty when there is no gate
	older   []string // branches that pass on data-centre and workstation cards
	geforce bool     // they pass on GeForce cards too
}

func gateOf(cuda string) gate {
	toolkit := toolkitOf(cuda)
	for _, image := range facts.BaseImages() {
		if image.Complete && versions.Minor(image.CUDA) == versions.Minor(cuda) {
			return gate{toolkit.Branch, image.OlderBranches, image.OlderOnGeForce}
		}
	}
	// The image's definition was not seen. Locking reads the real gate, so do not refuse what it may well allow.
	return gate{branch: toolkit.Branch, older: []string{versions.Major(toolkit.Floor)}}
}

var (
	requiredCUDA = regexp.MustCompile(`cuda>=(\d+\.\d+)`)
	exception    = regexp.MustCompile(`brand=(\w+),driver>=(\d+)`)
)

func parseGate(require string) (g gate) {
	if parts := requiredCUDA.FindStringSubmatch(require); parts != nil {
		g.branch = toolkitOf(parts[1]).Branch
	}
	for _, parts := range exception.FindAllStringSubmatch(require, -1) {
		g.geforce = g.geforce || parts[1] == "geforce"
		if !slices.Contains(g.older, parts[2]) {
			g.older = append(g.older, parts[2])
		}
	}
	slices.SortFunc(g.older, versions.Compare)
	return g
}

func (g gate) admits(driver string, geforce bool) bool {
	return atLeast(driver, g.branch) || slices.Contains(g.older, versions.Major(driver)) && (g.geforce || !geforce)
}

// atLeast takes a bare branch, such as 525, for its latest release.
func atLeast(driver, floor string) bool {
	if !strings.Contains(driver, ".") {
		floor = versions.Major(floor)
	}
	return versions.Compare(driver, floor) >= 0
}

// covers says whether machine code for one of the capabilities runs on a GPU: it must be of the same major, and no newer.
func covers(capabilities []string, gpu string) bool {
	return slices.ContainsFunc(capabilities, func(built string) bool { return versions.Between(built, versions.Major(gpu), gpu) })
}

// needsPTX says whether the driver must compile torch's kernels for the GPU.
func (s stack) needsPTX(gpu string) bool { return s.torch != nil && !covers(s.torch.Cubins, gpu) }

func (s stack) runsOn(gpu string) bool {
	if s.needsPTX(gpu) && !slices.ContainsFunc(s.torch.PTX, func(ptx string) bool { return versions.Compare(ptx, gpu) <= 0 }) {
		return false
	}
	if s.cupy != nil && versions.Compare(gpu, s.cupy.CapabilityMin) < 0 {
		return false
	}
	return s.torch != nil && s.cupy == nil || covers(s.toolkit().Capabilities, gpu)
}

func (s stack) whyNotOn(gpu string) string {
	switch {
	case s.needsPTX(gpu):
		return fmt.Sprintf("torch %s+%s has kernels for %s", s.torch.Version, s.torch.Variant, architectures(s.torch.Cubins))
	case !covers(s.toolkit().Capabilities, gpu):
		return fmt.Sprintf("CUDA %s compiles for %s", s.cuda(), architectures(s.toolkit().Capabilities))
	default:
		return fmt.Sprintf("CuPy %s needs %s or later", s.cupy.Version, architectures([]string{s.cupy.CapabilityMin}))
	}
}

func architectures(capabilities []string) string {
	var names []string
	for _, capability := range capabilities {
		names = append(names, "sm_"+strings.ReplaceAll(capability, ".", ""))
	}
	return enumerate(names, "and")
}

// machines are the targets, as far as they bear on the driver.
type machines struct {
	capabilities []string
	geforce      bool
}

func machinesOf(gpus ...recipes.TargetGPU) (m machines) {
	for _, target := range gpus {
		gpu, _ := facts.FindGPU(target.Name)
		m.capabilities, m.geforce = append(m.capabilities, target.Capability), m.geforce || gpu.GeForce
	}
	return m
}

// floor is the oldest driver that runs the stack's code, apart from the gate.
func (s stack) floor(m machines) string {
	if slices.ContainsFunc(m.capabilities, s.needsPTX) {
		return s.toolkit().Branch
	}
	return s.toolkit().Floor
}

func (s stack) runsUnder(driver string, m machines) bool {
	return atLeast(driver, s.floor(m)) && s.base.gate.admits(driver, m.geforce)
}

// nextDriver is the oldest driver that runs the stack and is no older than from.
func (s stack) nextDriver(from string, m machines) string {
	for _, driver := range slices.Concat([]string{s.floor(m)}, s.base.gate.older) {
		if atLeast(driver, from) && s.runsUnder(driver, m) {
			return driver
		}
	}
	return cmp.Or(s.base.gate.branch, s.floor(m))
}

// driverRule states what the stack asks of the driver.
func (s stack) driverRule(m machines) string {
	rule := fmt.Sprintf("CUDA %s needs driver %s or newer", s.cuda(), s.floor(m))
	if slices.ContainsFunc(m.capabilities, s.needsPTX) {
		rule += " to compile torch's PTX"
	}
	g := s.base.gate
	if atLeast(s.floor(m), g.branch) {
		return rule
	}
	rule += fmt.Sprintf(", and the base's NVIDIA_REQUIRE_CUDA asks for %s or newer", g.branch)
	older := slices.DeleteFunc(slices.Clone(g.older), func(branch string) bool { return !atLeast(branch, s.floor(m)) })
	if len(older) > 0 {
		rule += ", or for branch " + enumerate(older, "or")
		if !g.geforce {
			rule += " on cards other than GeForce"
		}
	}
	return rule
}
