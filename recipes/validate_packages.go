package recipes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"deps.dev/util/pypi"
)

func validatePackages(packages []Package) error {
	seen := map[string]bool{}
	for _, p := range packages {
		if err := cmp.Or(packageForm.check(p.Name), p.validate()); err != nil {
			return err
		}
		if seen[p.Name] {
			return fmt.Errorf("%s is listed twice", p.Name)
		}
		seen[p.Name] = true
	}
	return nil
}

func (p Package) validate() error {
	if p.Source == nil {
		if project, _, _ := strings.Cut(p.File, "-"); wheelForm.valid(p.File) && pypi.CanonPackageName(project) != p.Name {
			return fmt.Errorf("%s is not a wheel of %s", p.File, p.Name)
		}
		return cmp.Or(versionForm.check(p.Version), wheelForm.check(p.File), sha256Form.check(p.SHA256))
	}
	var pin error
	switch {
	case p.Source.Commit != "":
		pin = commitForm.check(p.Source.Commit)
	case p.Source.Path != "":
		pin = relativeForm.check(p.Source.Path)
	default:
		pin = cmp.Or(archiveForm.check(p.File), sha256Form.check(p.SHA256))
	}
	if slices.ContainsFunc(p.Source.Tools, func(tool Package) bool { return tool.Source != nil }) {
		return fmt.Errorf("a tool that builds %s is not a wheel", p.Name)
	}
	return cmp.Or(pin, versionForm.optional(p.Version), insideForm.optional(p.Source.Subdirectory), lineForm.check(p.Source.Backend), validatePackages(p.Source.Tools))
}

// validateSources checks what an image needs beside wheels: a standalone Python, and a stage to build in.
func (i Image) validateSources() error {
	var problems []error
	if python := i.Python; python != (StandalonePython{}) {
		problems = append(problems, versionForm.check(python.Version, python.Release), archiveForm.check(python.File), sha256Form.check(python.SHA256))
	}
	if stage := i.Build; stage != nil {
		problems = append(problems, imageForm.check(stage.Base.Image), digestForm.check(stage.Base.Digest),
			aptForm.check(stage.Apt...), envForm.check(slices.Sorted(maps.Keys(stage.Env))...))
	} else if slices.ContainsFunc(i.Packages, func(p Package) bool { return p.Source != nil }) {
		problems = append(problems, fmt.Errorf("it has source packages but no %q", "build"))
	}
	return cmp.Or(problems...)
}
