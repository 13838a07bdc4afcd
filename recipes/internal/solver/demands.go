package solver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/recipes/internal/versions"
)

// demand is one thing that the recipe asks of the stack.
type demand struct {
	text  string // as the recipe says it
	where string
	met   func(stack) bool
	// A demand on a version names its subject, and can say what to write for another stack.
	subject string
	value   func(stack) string
	wanted  string // the version to stay near
	rewrite func(stack) string
	// A demand of a target says instead why a stack fails it.
	why func(stack) string
}

func meeting(stacks []stack, demands []demand) []stack {
	var fitting []stack
	for _, s := range stacks {
		if !slices.ContainsFunc(demands, func(d demand) bool { return !d.met(s) }) {
			fitting = append(fitting, s)
		}
	}
	return fitting
}

// on makes a demand on one value of the stack. There are many stacks and few values, so each is judged once.
func on(subject string, value func(stack) string, allows func(string) bool) demand {
	judged := map[string]bool{}
	return demand{subject: subject, value: value, met: func(s stack) bool {
		v := value(s)
		if _, known := judged[v]; !known {
			judged[v] = allows(v)
		}
		return judged[v]
	}}
}

// stated says where the demand comes from, and how to rewrite it: the prefix and then another value.
func (d demand) stated(where, text, prefix string) demand {
	d.where, d.text, d.wanted = where, text, firstVersion(text)
	d.rewrite = func(s stack) string { return prefix + d.value(s) }
	return d
}

func torchVersion(s stack) string { return s.torch.Version }
func torchBuild(s stack) string   { return s.torch.Version + "+" + s.torch.Variant }
func cupyVersion(s stack) string  { return s.cupy.Version }
func baseMinor(s stack) string    { return versions.Minor(s.base.CUDA) }

// demands lists what the recipe asks for. In a conflict the later demand is the one blamed.
func (p *problem) demands() []demand {
	var all []demand
	key := func(name, subject string, allowed versions.Range, value func(stack) string) {
		if allowed.String() != "" {
			all = append(all, on(subject, value, allowed.Allows).stated(p.recipe.Where(name), name+": "+allowed.String(), name+": "))
		}
	}
	key("torch", "torch", p.torch, torchVersion)
	if p.torch.Local != "" {
		all[0] = on("torch", torchBuild, func(build string) bool {
			version, variant := versions.Split(build)
			return p.torch.Allows(version) && variant == p.torch.Local
		}).stated(all[0].where, all[0].text, "torch: ")
	}
	key("cupy", "CuPy", p.cupy, cupyVersion)
	all = append(all, p.requirementDemands()...)
	all = append(all, p.resolvedDemands()...)
	if strings.Count(p.cuda.String(), ".") > strings.Count(p.cuda.String(), ",")+1 {
		key("cuda", "CUDA", p.cuda, func(s stack) string { return s.base.CUDA })
	} else {
		key("cuda", "CUDA", p.cuda, baseMinor)
	}
	all = append(all, p.baseDemands()...)
	key("python", "Python", p.python, func(s stack) string { return s.python })
	if p.withTorch && p.recipe.NCCL != "" {
		allows := func(nccl string) bool { return nccl == "" || p.nccl.Allows(nccl) }
		d := on("NCCL", func(s stack) string { return s.torch.NCCL }, allows)
		all = append(all, d.stated(p.recipe.Where("nccl"), "nccl: "+p.recipe.NCCL, "nccl: "))
		// A build whose NCCL was not seen cannot be said to fit, unless it is new and the lock will tell.
		all[len(all)-1].met = func(s stack) bool {
			return d.met(s) && (s.torch.NCCL != "" || s.torch.assumed || p.recipe.NCCL == versions.Latest)
		}
	}
	return append(all, p.targetDemands()...)
}

func (p *problem) baseDemands() (all []demand) {
	if os := p.recipe.Base.OS; os != "" {
		d := on("the OS", func(s stack) string { return s.base.OS }, func(other string) bool { return other == os })
		all = append(all, d.stated(p.recipe.Where("base.os"), "base.os: "+os, "base.os: "))
	}
	if p.recipe.Base.CuDNN {
		all = append(all, demand{
			text: "base.cudnn: true", where: p.recipe.Where("base.cudnn"),
			met: func(s stack) bool { return s.base.CuDNNWord != "none" },
			why: func(s stack) string {
				return fmt.Sprintf("nvidia/cuda has no cuDNN tag for %s on %s", s.base.CUDA, s.base.OS)
			},
		})
	}
	return all
}

func (p *problem) targetDemands() (all []demand) {
	targets := p.recipe.Targets
	for _, gpu := range targets.GPUs {
		all = append(all, demand{
			text: describeGPU(gpu), where: p.recipe.Where("targets.gpus." + gpu.Name),
			met: func(s stack) bool { return s.runsOn(gpu.Capability) },
			why: func(s stack) string { return s.whyNotOn(gpu.Capability) },
		})
	}
	if m := machinesOf(targets.GPUs...); targets.Driver != "" {
		all = append(all, demand{
			text: "targets.driver: " + targets.Driver, where: p.recipe.Where("targets.driver"), wanted: targets.Driver,
			met:     func(s stack) bool { return s.runsUnder(targets.Driver, m) },
			why:     func(s stack) string { return s.driverRule(m) },
			rewrite: func(s stack) string { return "targets.driver: " + s.nextDriver(targets.Driver, m) },
		})
	}
	return all
}

func describeGPU(gpu recipes.TargetGPU) string {
	if architecture := architectures([]string{gpu.Capability}); architecture != gpu.Name {
		return fmt.Sprintf("the target %s (%s)", gpu.Name, architecture)
	}
	return "the target " + gpu.Name
}
