package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/verify/internal/probes"
	"github.com/imgsmith/imgsmith/verify/report"
)

const (
	fragmentationCap = 2 * gib
	// notableWaste is where advice begins, and notableGain what makes another setting worth naming.
	notableWaste = 0.25
	notableGain  = 0.05

	expandableSegments = "expandable_segments:True"
)

var (
	fragmentationProbe = alone(probeWith("pytorch.fragmentation", memoryProcess, map[string]any{"cap": fragmentationCap}))
	cupyPoolProbe      = alone(cupyProbe("fragmentation", map[string]any{"cap": fragmentationCap}))

	// allocatorSettings are the values of PYTORCH_CUDA_ALLOC_CONF that the full level compares.
	allocatorSettings = []string{"", "max_split_size_mb:64", expandableSegments, "backend:cudaMallocAsync"}
)

type fragmentationFacts struct {
	Allocator, Setting string
	Traces             []traceFacts
}

type traceFacts struct {
	Name         string
	Refused      int
	PeakInUse    int64 `json:"peak_in_use"`
	PeakReserved int64 `json:"peak_reserved"`
	FreeUnderCap int64 `json:"free_under_cap"`
	LargestBlock int64 `json:"largest_block"`
}

// waste is the share of the reserved memory that was never in use. An allocator without a cache reserves nothing.
func (t traceFacts) waste() float64 {
	return 1 - float64(t.PeakInUse)/float64(max(t.PeakReserved, t.PeakInUse, 1))
}

func (f fragmentationFacts) worst() traceFacts {
	return slices.MaxFunc(f.Traces, func(a, b traceFacts) int { return cmp.Compare(a.waste(), b.waste()) })
}

// weigh makes the figures advice, or a gate when there is a limit.
func (f fragmentationFacts) weigh(limit *float64, advice string) outcome {
	if len(f.Traces) == 0 {
		return nonsense()
	}
	worst := f.worst()
	figures := fmt.Sprintf("waste %.2f with the %s allocator (%s trace); largest block %s of %s free",
		worst.waste(), f.Allocator, worst.Name, size(worst.LargestBlock), size(worst.FreeUnderCap))
	if refused := slices.IndexFunc(f.Traces, func(t traceFacts) bool { return t.Refused > 0 }); refused >= 0 {
		figures += "; " + count(f.Traces[refused].Refused, "allocation") + " refused under the cap"
	}
	switch {
	case limit != nil && worst.waste() > *limit:
		return fail("%s; the recipe allows %g", figures, *limit).withFix("%s", cmp.Or(advice, "raise verify.fragmentation.max_waste"))
	case worst.waste() > notableWaste:
		return pass("%s", figures).withFix("%s", advice)
	}
	return pass("%s", figures)
}

// fragmentationApplies keeps a limit that nothing can be held to from passing unnoticed.
func fragmentationApplies(s *subject) bool {
	return s.hasTorch() || s.promise.Verify.Fragmentation.MaxWaste != nil && !s.hasCuPy()
}

func fragmentationProbes(s *subject) []probes.Request {
	if !s.hasTorch() {
		return nil
	}
	return []probes.Request{fragmentationProbe}
}

func judgeFragmentation(s *subject) outcome {
	if !s.hasTorch() {
		return skip(report.Blocked, "the image has neither torch nor CuPy to measure").withFix("remove verify.fragmentation from the recipe")
	}
	found, _ := facts[fragmentationFacts](s, fragmentationProbe.Name)
	advice := ""
	if found.Allocator == "native" && !older(s.tuple().Torch, "2.1") { // the first with expandable segments
		advice = envAdvice(expandableSegments)
	}
	decided := found.weigh(s.promise.Verify.Fragmentation.MaxWaste, advice)
	if decided.status == report.Pass && found.ignoredSetting() {
		return warn("%s is set, but torch ignores it: %s", expandableSegments, decided.summary).
			withFix("set it in PYTORCH_CUDA_ALLOC_CONF; some versions of torch read no other name")
	}
	return decided
}

func (f fragmentationFacts) ignoredSetting() bool {
	return strings.Contains(f.Setting, expandableSegments) && f.Allocator == "native"
}

func envAdvice(setting string) string {
	return fmt.Sprintf("for less waste, add to the recipe env: {PYTORCH_CUDA_ALLOC_CONF: %q}", setting)
}

// judgeCuPyPool applies max_waste only where CuPy is the sole framework: its pool has no setting that would meet one.
func judgeCuPyPool(s *subject, found fragmentationFacts) outcome {
	if s.hasTorch() {
		return found.weigh(nil, "")
	}
	return found.weigh(s.promise.Verify.Fragmentation.MaxWaste, "")
}

func allocatorName(setting string) string {
	return fragmentationProbe.Name + ":" + cmp.Or(setting, "default")
}

// allocatorProbes have a process each, as torch reads the setting once.
func allocatorProbes(*subject) (requests []probes.Request) {
	for _, setting := range allocatorSettings {
		request := fragmentationProbe
		request.Name, request.Process = allocatorName(setting), allocatorName(setting)
		request.Env = map[string]string{"PYTORCH_CUDA_ALLOC_CONF": setting, "PYTORCH_ALLOC_CONF": setting}
		requests = append(requests, request)
	}
	return requests
}

// judgeAllocators needs only the default to work: an older torch or a virtual GPU lacks some of the others.
func judgeAllocators(s *subject) outcome {
	if failure := s.results[allocatorName("")].Failure; failure != nil {
		return s.blame(failure, fixTorch)
	}
	var figures []string
	best, least := "", 1.0
	for _, setting := range allocatorSettings {
		found, _ := facts[fragmentationFacts](s, allocatorName(setting))
		if len(found.Traces) == 0 || found.ignoredSetting() {
			figures = append(figures, cmp.Or(setting, "default")+" unavailable")
			continue
		}
		waste := found.worst().waste()
		figures = append(figures, fmt.Sprintf("%s %.2f", cmp.Or(setting, "default"), waste))
		if waste < least-notableGain {
			best, least = setting, waste
		}
	}
	decided := pass("waste: %s", strings.Join(figures, ", "))
	if current, _ := facts[fragmentationFacts](s, fragmentationProbe.Name); len(current.Traces) > 0 && least < current.worst().waste()-notableGain {
		return decided.withFix("%s", envAdvice(best))
	}
	return decided
}
