package verify

import (
	"fmt"
	"maps"
	"slices"

	pep440 "github.com/aquasecurity/go-pep440-version"

	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/verify/internal/probes"
	"github.com/imgsmith/imgsmith/verify/report"
)

const imagePython = "image.python"

var (
	pythonProbe       = probe("environment.python", "environment")
	packagesProbe     = probe("environment.packages", "environment")
	requirementsProbe = probe("environment.requirements", "environment")
)

var imageChecks = []check{
	{id: imagePython, layer: "image", foundation: true, essential: true,
		probes: always(pythonProbe, packagesProbe), judge: judgePython, judgesFailures: true},
	{id: "image.lock", layer: "image", applies: standard((*subject).isLocked), needs: []string{imagePython},
		probes: always(packagesProbe), judge: on(packagesProbe.Name, judgeLock)},
	{id: "image.requirements", layer: "image", applies: standard(), needs: []string{imagePython},
		probes: always(requirementsProbe), judge: on(requirementsProbe.Name, judgeRequirements)},
	{id: "image.imports", layer: "image", applies: standard(), needs: []string{imagePython},
		probes: importProbes, judge: judgeImports, judgesFailures: true},
}

type pythonFacts struct {
	Version, Executable, OS string
	HasNCCL                 bool `json:"has_nccl"`
}

type packageFacts struct {
	Versions   map[string]string
	Unrequired []string
}

func judgePython(s *subject) outcome {
	const fix = "check the image's PATH, USER, PYTHONHOME and NVIDIA_* settings, and any --entrypoint"
	for _, request := range []probes.Request{pythonProbe, packagesProbe} {
		switch failure := s.results[request.Name].Failure; {
		case failure == nil:
		case failure.Kind == probes.NoPython && s.promise.Tuple.Python == "":
			return skip(report.Blocked, "%s", failure.Message).withFix("if an entrypoint puts Python on the PATH, name it with --entrypoint")
		case failure.Kind == probes.NoPython || failure.Kind == probes.NoStart:
			return fail("%s", failure.Message).withFix(fix)
		default:
			return s.blame(failure, fix)
		}
	}
	if !s.hasPython() || s.packages().Versions == nil {
		return nonsense()
	}
	if s.damagedLock != nil {
		return fail("cannot use %s: %v", recipes.ImageLockPath, s.damagedLock).withFix("rebuild the image, without a step that changes that file").stillUsable()
	}
	return pass("Python %s at %s", s.python().Version, s.python().Executable)
}

func (s *subject) isLocked() bool { return s.promise.Inputs != "" || len(s.promise.Packages) > 0 }

// seeded are the packages that a new virtual environment starts with.
var seeded = []string{"pip", "setuptools"}

func judgeLock(s *subject, found packageFacts) outcome {
	var changed, added []string
	rest := maps.Clone(found.Versions)
	for _, locked := range s.promise.Packages {
		if version, present := rest[locked.Name]; !present {
			changed = append(changed, fmt.Sprintf("%s %s is missing", locked.Name, locked.Version))
		} else if !sameVersion(version, locked.Version) {
			changed = append(changed, fmt.Sprintf("%s is %s, but %s is locked", locked.Name, version, locked.Version))
		}
		delete(rest, locked.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(rest)) {
		if !slices.Contains(seeded, name) {
			added = append(added, name+" "+rest[name])
		}
	}
	switch {
	case len(changed) > 0:
		return fail("%s", some(changed)).withFix("ask for versions under pip in the recipe; a run step must not replace or remove a locked package")
	case len(added) > 0:
		return warn("installed but not locked: %s", some(added)).withFix("move them from the run step to pip in the recipe, so that they are pinned")
	}
	return pass("%s installed as locked", count(len(s.promise.Packages), "package"))
}

// sameVersion allows for spellings, such as 1.0 and 1.0.0.
func sameVersion(installed, locked string) bool {
	a, errA := pep440.Parse(installed)
	b, errB := pep440.Parse(locked)
	return installed == locked || errA == nil && errB == nil && a.Equal(b)
}

type requirementFacts struct {
	Readable bool
	Count    int
	Unmet    []struct{ Package, Needs, Installed string }
}

func judgeRequirements(_ *subject, found requirementFacts) outcome {
	if !found.Readable {
		return warn("not compared: the image has neither pip nor packaging to read requirements with").withFix("install packaging in the image")
	}
	var unmet []string
	for _, u := range found.Unmet {
		if u.Installed == "" {
			unmet = append(unmet, fmt.Sprintf("%s needs %s, which is not installed", u.Package, u.Needs))
		} else {
			unmet = append(unmet, fmt.Sprintf("%s needs %s, but %s is installed", u.Package, u.Needs, u.Installed))
		}
	}
	if len(unmet) > 0 {
		return fail("%s", some(unmet)).withFix("resolve all the packages together, by naming them under pip in the recipe")
	}
	return pass("%s between packages met", count(found.Count, "requirement"))
}
