package verify

import (
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/verify/internal/probes"
	"github.com/imgsmith/imgsmith/verify/report"
)

// requested lists the installed packages that the recipe names or, without a lock, that nothing else requires.
func (s *subject) requested() (names []string) {
	installed := s.packages()
	if !s.isLocked() {
		return slices.DeleteFunc(installed.Unrequired, func(name string) bool { return slices.Contains(seeded, name) })
	}
	for _, locked := range s.promise.Packages {
		if _, present := installed.Versions[locked.Name]; present && locked.Requested {
			names = append(names, locked.Name)
		}
	}
	return names
}

func importName(name string) string { return "environment.imports:" + name }

func importProbes(s *subject) (requests []probes.Request) {
	for _, name := range s.requested() {
		request := probeWith("environment.imports", "imports", map[string]any{"package": name})
		request.Name, request.Retry = importName(name), true
		// These two are imported there in any case.
		if name == "torch" {
			request.Process = torchProcess
		} else if name == "cupy" || strings.HasPrefix(name, "cupy-cuda") {
			request.Process, request.Env = cupyProcess, cupyEnv
		}
		requests = append(requests, request)
	}
	return requests
}

func judgeImports(s *subject) outcome {
	var broken, deferred []string
	status := report.Error // unless a package has raised an exception
	for _, name := range s.requested() {
		switch failure := s.results[importName(name)].Failure; {
		case failure == nil:
		case s.lacksDriver(failure):
			deferred = append(deferred, name)
		case s.hostFault(failure) != nil:
			return blameHost(s.hostFault(failure))
		default:
			broken = append(broken, name+": "+firstLine(failure.Message))
			if failure.Kind == probes.Exception {
				status = report.Fail
			}
		}
	}
	switch {
	case len(broken) > 0:
		return decide(status, "%s", some(broken)).
			withFix("add a missing system library under apt, and a missing module under pip; the facts in the JSON report hold the traceback")
	case len(deferred) > 0:
		return s.withoutDriver("all import, but for those that load only with a GPU driver: %s", some(deferred))
	}
	return pass("%s imported", count(len(s.requested()), "requested package"))
}
