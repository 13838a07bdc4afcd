package verify

import (
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/verify/report"
)

// findings are all that one check found wrong. Several causes may each need their own fix.
type findings []outcome

func (f *findings) add(found outcome) { *f = append(*f, found) }

// or joins the failures, or else the warnings. With neither it gives the outcome of a healthy image.
func (f findings) or(healthy outcome) outcome {
	for _, status := range []report.Status{report.Fail, report.Warn} {
		var causes, fixes []string
		for _, found := range f {
			if found.status == status && !slices.Contains(causes, found.summary) {
				causes = append(causes, found.summary)
				if !slices.Contains(fixes, found.fix) {
					fixes = append(fixes, found.fix)
				}
			}
		}
		if len(causes) > 0 {
			return decide(status, "%s", some(causes)).withFix("%s", some(fixes))
		}
	}
	return healthy
}

// failIf makes a failure of what is certain to break the image as it is configured, and a warning of the rest.
func failIf(certain bool, format string, args ...any) outcome {
	if certain {
		return fail(format, args...)
	}
	return warn(format, args...)
}

// inPackages shortens the path of a package's file.
func inPackages(path string) string {
	if _, rest, found := strings.Cut(path, "-packages/"); found {
		return rest
	}
	return path
}
