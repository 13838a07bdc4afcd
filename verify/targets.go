package verify

import (
	"regexp"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/verify/report"
)

// untested lists the target GPUs and the driver branch that no kernel was run on.
func (s *subject) untested() []string {
	var host report.Host
	if s.hasGPU() {
		host = s.host()
	}
	untested := []string{}
	for _, target := range s.promise.Targets.GPUs {
		if !slices.ContainsFunc(host.GPUs, func(gpu report.GPU) bool { return isModel(gpu, target) }) {
			untested = append(untested, target.Name)
		}
	}
	if branch := firstParts(s.promise.Targets.Driver, 1); branch != "" && branch != firstParts(host.Driver, 1) {
		untested = append(untested, "driver "+branch)
	}
	return untested
}

var word = regexp.MustCompile(`[a-z0-9]+`)

// isModel matches whole words of the driver's name for a GPU, so an A100 is not an A10, nor an L40S an L40.
func isModel(gpu report.GPU, target recipes.TargetGPU) bool {
	if gpu.Capability != target.Capability {
		return false
	}
	if strings.HasPrefix(target.Name, "sm_") {
		return true
	}
	wanted := strings.Join(word.FindAllString(strings.ToLower(target.Name), -1), "")
	words := word.FindAllString(strings.ToLower(gpu.Name), -1)
	for from := range words {
		for to := from; to < len(words); to++ {
			if strings.Join(words[from:to+1], "") == wanted {
				return true
			}
		}
	}
	return false
}

// judgeTargets never fails the image: that this host is not a target is no fault of the image's.
func judgeTargets(s *subject) outcome {
	if untested := s.untested(); len(untested) > 0 {
		return skip(report.Blocked, "the recipe requires targets that this host is not: %s", strings.Join(untested, ", ")).
			withFix("verify on a host that is every target, or remove verify.require_targets")
	}
	return pass("this host is every target")
}
